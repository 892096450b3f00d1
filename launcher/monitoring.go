//go:build unix

package launcher

import (
	"fmt"
	"time"

	"github.com/rankwire/rankwire/internal/boot/oob"
	"github.com/rankwire/rankwire/internal/launch/control"
	"github.com/rankwire/rankwire/internal/rank/monitor"
)

func (r *run) startMonitor() (err error) {
	cfg := monitor.Config{
		Size: len(r.placement.Host),
		Say:  r.say,
		Fail: func(reason string) { r.events.Put(func() { r.checkFailed(reason) }) },
	}
	if r.number > 0 {
		cfg.Say = func(text string) { r.say(fmt.Sprintf("spawned job %d: %s", r.number, text)) }
	}
	if r.spec.Trace != "" {
		hosts := make([]string, cfg.Size)
		for rank := range hosts {
			hosts[rank] = r.hostOf(rank).name
		}
		if r.trace, err = monitor.OpenTrace(r.spec.Trace, hosts, time.Now()); err != nil {
			return err
		}
	}
	cfg.Trace = r.trace
	r.monitor = monitor.New(cfg)
	r.pmi.OnOOB, r.pmi.KeepGoing = r.attach, r.spec.KeepGoing
	return nil
}

// checkFailed leaves a moment for the findings of other ranks. The failures of ranks follow from it.
func (r *run) checkFailed(reason string) {
	r.verdict.decide(1, reason)
	r.settle()
}

// attach reports whether it takes a rank's OOB channel. A rank that is refused watches over itself.
func (r *run) attach(rank, version int) bool {
	if version == oob.Version {
		h := r.hostOf(rank)
		r.monitor.Attach(rank, func(m oob.Message) {
			h.send(control.Frame{Kind: control.OOB, Rank: rank, Value: int(m.Kind), Data: m.Data})
		})
		return true
	}
	text := fmt.Sprintf("rank %d speaks monitoring protocol %d and rankrun %d: build both from one release of Rankwire", rank, version, oob.Version)
	if r.spec.KeepGoing || r.spec.Trace != "" {
		r.fail(1, text)
	} else if !r.mismatched {
		r.say("warning: " + text + " to get reports on the whole job")
	}
	r.mismatched = true
	return false
}

func (r *run) heard(h *host, f control.Frame) {
	m := oob.Message{Kind: oob.Kind(f.Value), Data: f.Data}
	r.monitor.Handle(f.Rank, m)
	if m.Kind == oob.Trace {
		h.send(control.Frame{Kind: control.Credit})
	}
}
