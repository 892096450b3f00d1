// Package observe is a rank's end of its OOB channel. It tells the job's monitor when the
// rank has stalled and what it waits for, passes on faults, traces and statistics, and
// gives up the peers that the monitor says are lost.
package observe

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/boot"
	"github.com/rankwire/rankwire/internal/boot/oob"
	"github.com/rankwire/rankwire/internal/rank/monitor"
	"github.com/rankwire/rankwire/internal/rank/settings"
	"github.com/rankwire/rankwire/pml"
)

// Config describes a rank.
type Config struct {
	Settings settings.Settings
	// Launcher is nil in a world of one.
	Launcher boot.Launcher
	// Monitor is set if the job's monitor is in this process.
	Monitor *monitor.Monitor
	// Abort ends the job. It is needed where the rank has to be its own monitor.
	Abort func(code int)
}

// Observer watches over one rank. Any goroutine may call it.
type Observer struct {
	Config
	self    btl.Name
	send    func(oob.Message) // may block
	release func() error      // ends the OOB channel
	alone   bool              // there is no monitor of the whole job
	record

	mu     sync.Mutex // taken before the engine's lock
	engine *pml.Engine
	phase  oob.Phase
	losses []oob.Loss // those that came before the engine
	closed bool
	watchdog
}

// Attach connects a rank to its monitor, before it first waits for the other ranks.
func Attach(cfg Config) (*Observer, error) {
	o := &Observer{Config: cfg, record: record{sites: map[stack]oob.Site{}, totals: oob.NewTotals(), sent: oob.NewTotals(), counting: cfg.Settings.Stats}}
	rank, size := 0, 1
	if cfg.Launcher != nil {
		rank, size = cfg.Launcher.Rank(), cfg.Launcher.Size()
	}
	if cfg.Monitor != nil {
		o.join(cfg.Monitor, rank)
		return o, nil
	}
	if cfg.Launcher != nil {
		switch socket, err := cfg.Launcher.OpenOOB(oob.Version); {
		case err != nil:
			return nil, err
		case socket != nil:
			conn := oob.NewConn(socket)
			o.send, o.release = conn.Send, socket.Close
			go conn.Receive(o.handle)
			return o, nil
		}
	}
	return o, o.standAlone(rank, size)
}

// join attaches to a monitor in this process.
func (o *Observer) join(m *monitor.Monitor, rank int) {
	o.send = func(message oob.Message) { m.Handle(rank, message) }
	o.release = func() error {
		m.Detach(rank)
		return nil
	}
	m.Attach(rank, func(message oob.Message) { go o.handle(message) })
}

// NewEngine starts the rank's engine, with the hooks that the settings ask for.
func (o *Observer) NewEngine(cfg pml.Config) *pml.Engine {
	if s := o.Settings; s.Check || s.Stats || o.tracing() {
		cfg.Observe, cfg.Strict = o.enter, s.Check
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.self, o.engine = cfg.Self, pml.New(cfg)
	o.applyLosses()
	return o.engine
}

// Enter records that the rank has come to a new phase.
func (o *Observer) Enter(phase oob.Phase) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.phase = phase; phase == oob.Running {
		o.record.mu.Lock()
		o.since = time.Now()
		o.record.mu.Unlock()
		o.startWatchdog()
	}
}

func (o *Observer) handle(m oob.Message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case o.closed:
	case m.Kind == oob.Query:
		o.Flush() // the job may be about to end
		o.send(oob.Encode(oob.Answer, o.state()))
	case m.Kind == oob.Lost:
		if loss, err := oob.Decode[oob.Loss](m); err == nil {
			o.losses = append(o.losses, loss)
			o.applyLosses()
		}
	}
}

func (o *Observer) applyLosses() {
	if o.engine == nil {
		return
	}
	for _, loss := range o.losses {
		for _, rank := range loss.Ranks {
			o.engine.Lose(btl.Name{Job: cmp.Or(loss.Job, o.self.Job), Rank: int32(rank)}, errors.New("it "+loss.Reason))
		}
	}
	o.losses = nil
}

func (o *Observer) state() oob.State {
	state := oob.State{Phase: o.phase, Strict: o.Settings.Check}
	if o.phase == oob.Running {
		o.describe(o.engine, &state)
		state.Joined = o.engine.Pulse().Joined
	}
	if o.stillStalled() {
		state.Stalled = o.patience
	}
	return state
}

// Close ends the OOB channel in good order. It fails if checking has found a fault on this rank.
func (o *Observer) Close() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return nil
	}
	o.closed = true
	o.stopWatchdog()
	o.Flush()
	o.send(oob.Message{Kind: oob.Bye})
	err := o.release()
	o.record.mu.Lock()
	defer o.record.mu.Unlock()
	if o.faults > 0 {
		err = errors.Join(fmt.Errorf("the check has found faults on this rank (%d)", o.faults), err)
	}
	return err
}
