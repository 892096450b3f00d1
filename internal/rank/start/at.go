package start

import (
	"context"
	"net"
	"os"
	"time"

	"github.com/rankwire/rankwire/internal/boot/coordinator"
	"github.com/rankwire/rankwire/internal/boot/meet"
	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/monitor"
	"github.com/rankwire/rankwire/internal/rank/observe"
	"github.com/rankwire/rankwire/internal/rank/wireup"
)

// Place is a rank's place in a job that has no launcher.
type Place struct {
	Address, Secret string
	Rank, Size      int
}

const (
	maxRanks = 1 << 20
	// leastSilence is that of rankrun's hosts.
	leastSilence = 8 * time.Second
)

func (p Place) check() error {
	_, service, err := net.SplitHostPort(p.Address)
	port := 0
	if err == nil {
		port, err = net.LookupPort("tcp", service)
	}
	switch {
	case err != nil:
		return comm.Invalid("the coordinator's address must be HOST:PORT: %v", err)
	case p.Size < 1 || p.Size > maxRanks:
		return comm.Invalid("the size is %d, and must be from 1 to %d", p.Size, maxRanks)
	case p.Rank < 0 || p.Rank >= p.Size:
		return comm.Invalid("rank %d is not in a job of size %d, whose ranks are 0 to %d", p.Rank, p.Size, p.Size-1)
	case port == 0 && p.Size > 1:
		return comm.Invalid("the coordinator's address %q needs a port that all ranks know, and not 0", p.Address)
	}
	if err := meet.Check(p.Secret, ""); err != nil {
		return comm.Invalid("%v", err)
	}
	return nil
}

// At starts a rank through the coordinator, which is rank 0.
func At(ctx context.Context, p Place) (*wireup.Rank, error) {
	opt, err := options()
	if err != nil {
		return nil, err
	}
	return at(ctx, opt, p)
}

func at(ctx context.Context, opt wireup.Options, p Place) (r *wireup.Rank, err error) {
	if err := p.check(); err != nil {
		return nil, err
	}
	cfg := coordinator.Config{
		Address: p.Address, Secret: p.Secret, Rank: p.Rank, Size: p.Size, Silence: leastSilence, Say: say, Exit: opt.Exit,
		NewMonitor: func(fail func(string)) (coordinator.Monitor, error) {
			return observe.NewMonitor(monitor.Config{Size: p.Size, Say: say, Fail: fail}, opt.Settings.Trace, "the ranks")
		},
	}
	if opt.Settings.Stall > 0 {
		cfg.Notice = max(opt.Settings.Stall, 10*time.Second)
	}
	if os.Getenv("RANKWIRE_KEEPALIVE") != "" {
		cfg.Silence = max(leastSilence, opt.Settings.Keepalive)
	}
	err = coordinator.Join(ctx, cfg, func(c *coordinator.Client) (err error) {
		opt.Launcher = c
		r, err = wireup.Start(opt)
		return err
	})
	return r, err
}
