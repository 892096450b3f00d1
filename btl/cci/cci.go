// Package cci carries frames and RDMA between hosts, over TCP (cci-tcp) or over
// reliable UDP (cci-sock). It follows the model of the Common Communication
// Interface, in pure Go and with a wire format of its own: it does not talk to
// the C library. Peers prove that they know the job's secret, but traffic is not
// encrypted. It needs Linux.
package cci

import (
	"cmp"
	"fmt"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/cci/internal/lanes"
	"github.com/rankwire/rankwire/btl/cci/internal/link"
	"github.com/rankwire/rankwire/btl/cci/internal/netif"
)

const (
	defaultEagerLimit = 64 << 10
	defaultKeepalive  = 2 * time.Minute
)

// Options tune a module. Zero values mean the defaults.
type Options struct {
	// Include and Exclude list interfaces by name ("eth0"), subnet ("10.1.0.0/16")
	// or address. An address is used if it matches Include, or that is empty, and
	// does not match Exclude.
	Include, Exclude []string
	// EagerLimit is the largest message that is sent before its receive is
	// posted. The default is 64 KiB.
	EagerLimit int
	// Keepalive is the time within which a silent lane is lost; at least half of
	// it is always allowed. The default is two minutes. The end of a peer's
	// process is noticed without this wait.
	Keepalive time.Duration
}

// OpenTCP opens cci-tcp, which listens on a free TCP port of each address in use.
func OpenTCP(cfg btl.Config, opt Options) (btl.Module, error) {
	return open(lanes.Config{Config: cfg, Name: "cci-tcp", Network: link.NewTCP}, opt)
}

// OpenSock opens cci-sock, which listens on a free UDP port of each address in use.
func OpenSock(cfg btl.Config, opt Options) (btl.Module, error) {
	return open(lanes.Config{Config: cfg, Name: "cci-sock", Network: link.NewUDP, Datagram: true}, opt)
}

func open(cfg lanes.Config, opt Options) (btl.Module, error) {
	switch {
	case opt.EagerLimit < 0:
		return nil, fmt.Errorf("%s: the eager limit, %d, is negative", cfg.Name, opt.EagerLimit)
	case opt.Keepalive < 0:
		return nil, fmt.Errorf("%s: the keepalive time, %v, is negative", cfg.Name, opt.Keepalive)
	}
	cfg.EagerLimit = cmp.Or(opt.EagerLimit, defaultEagerLimit)
	cfg.Keepalive = cmp.Or(opt.Keepalive, defaultKeepalive)
	var err error
	if cfg.Host, err = netif.Discover(opt.Include, opt.Exclude); err != nil {
		return nil, fmt.Errorf("%s: %w", cfg.Name, link.WithRemedy(err))
	}
	m, err := lanes.Open(cfg)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", cfg.Name, link.WithRemedy(err))
	}
	return m, nil
}
