package observe

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"time"

	"github.com/rankwire/rankwire/internal/rank/monitor"
)

// standAlone gives a rank a monitor of its own, where the launcher has none.
func (o *Observer) standAlone(rank, size int) error {
	say := func(text string) { fmt.Fprintf(os.Stderr, "rankwire: %s\n", text) }
	cfg := monitor.Config{Size: size, Alone: true, Say: say, Fail: func(reason string) {
		say(reason)
		go o.Abort(1)
	}}
	path := o.Settings.Trace
	if path != "" && size > 1 {
		path += "." + strconv.Itoa(rank)
	}
	m, err := NewMonitor(cfg, path, "this rank")
	if err != nil {
		return err
	}
	o.alone = true
	o.join(m.Monitor, rank)
	detach := o.release
	o.release = func() error { return errors.Join(detach(), m.Close()) }
	return nil
}

// Monitor is one that runs in a rank.
type Monitor struct {
	*monitor.Monitor
	stop func()
}

// NewMonitor writes a trace, unless its path is empty, and reports on its subject at SIGUSR1.
func NewMonitor(cfg monitor.Config, trace, subject string) (_ *Monitor, err error) {
	if trace != "" {
		// The files of ranks that trace alone line up, unless they were started on either side of midnight.
		if cfg.Trace, err = monitor.OpenTrace(trace, make([]string, cfg.Size), time.Now().Truncate(24*time.Hour)); err != nil {
			return nil, err
		}
		cfg.Trace.Begin()
	}
	m, demands := monitor.New(cfg), make(chan os.Signal, 1)
	notifyOfDemands(demands)
	go func() {
		for range demands {
			m.Report(subject+" at SIGUSR1", func() {})
		}
	}()
	return &Monitor{m, sync.OnceFunc(func() {
		signal.Stop(demands)
		close(demands)
	})}, nil
}

// Close may be called again.
func (m *Monitor) Close() error {
	m.stop()
	return m.Monitor.Close()
}
