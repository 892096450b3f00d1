package pml

import (
	"fmt"

	"github.com/rankwire/rankwire/btl"
)

// What the simulator needs. It runs inside a module's Poll, so under the lock.

// NewUnattended returns an engine with no goroutine of its own.
func NewUnattended(cfg Config) *Engine { return newEngine(cfg) }

// ComputeBy has later run what would take a goroutine, from inside a Poll.
func (e *Engine) ComputeBy(later func(func())) {
	e.scheduler.spawn = func(r *request) {
		h := r.handle
		later(func() {
			if r.handle == h && r.state == stepping && r.run.delegated != nil && r.attendants == 0 {
				r.run.work(r.run.delegated, r.run.delegated.size()-r.run.computed)
				r.run.delegated = nil
				e.scheduler.runnable.push(&r.node)
			}
		})
	}
}

func (e *Engine) ConnectLocked(name btl.Name, routes []Route) { e.peers.get(name).connect(routes) }

func (e *Engine) LoseLocked(name btl.Name, why error) { e.peers.get(name).lose(why) }

// Expire does to a request what the end of its context does, and with impatient what a silent peer then leads to.
func (e *Engine) Expire(h Handle, impatient bool) {
	e.progress.lock()
	defer e.progress.leave()
	r := e.requests.held(h)
	if r.expire(errCancelled); impatient && r.canGiveUp() {
		r.giveUp()
	}
}

// ErrWithdrawn ends an overtaken receive.
var ErrWithdrawn = errWithdrawn

func (e *Engine) PollOnce() {
	e.progress.lock()
	defer e.progress.leave()
	e.progress.poll(true)
}

// Leaks describes what a drained engine still holds.
func (e *Engine) Leaks() error {
	held, queued, unmatched := 0, 0, e.matcher.receives.size
	e.requests.each(func(r *request) {
		if r.state != unused || r.node.list != nil {
			held++
		}
	})
	lent := 0
	for _, p := range e.peers.all {
		queued += p.streams.Len() + p.incoming + len(p.early)
		lent += p.loan
	}
	e.matcher.eachMessage(func(*message) { unmatched++ })
	counts := [...]int{
		held, e.requests.active, e.requests.moving, e.scheduler.running, e.progress.watchers, unmatched, queued,
		e.rendezvous.announcements.size, len(e.comms.known), len(e.comms.relays), e.cfg.Loans - lent - e.peers.unlent, e.rendezvous.unseen,
	}
	if counts != [len(counts)]int{} {
		return fmt.Errorf("requests held, active, moving, schedules, watchers, unmatched, queued, RTSs, communicators, relays, loans, unseen bytes: %v", counts)
	}
	return nil
}

// Abandon readies the engine of a dead rank for the collector, which objects to pins.
func (e *Engine) Abandon() {
	e.requests.each(func(r *request) {
		if r.transfer != nil {
			r.transfer.own.pinner.Unpin()
		}
		if r.run != nil {
			for _, kept := range r.run.registered {
				kept.pinner.Unpin()
			}
		}
	})
}

// Attend gives an unattended engine its goroutines.
func (e *Engine) Attend() { e.progress.startBackground() }

// Armed does not count as a call of the program.
func (e *Engine) Armed() bool {
	e.progress.lock()
	defer e.progress.unlock()
	return e.progress.armed != 0
}

// NeedsPolls reports whether the engine has something to do although no more comes.
func (e *Engine) NeedsPolls() bool {
	return e.progress.batched || e.scheduler.runnable.first != nil || len(e.rendezvous.backlog) > 0 || e.matcher.expected.state == posted
}
