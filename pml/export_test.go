package pml

import (
	"fmt"

	"github.com/rankwire/rankwire/btl"
)

// What the simulator needs. It runs inside a module's Poll, so under the lock.

// NewUnattended returns an engine with no goroutine of its own.
func NewUnattended(cfg Config) *Engine { return newEngine(cfg) }

func (e *Engine) ConnectLocked(name btl.Name, routes []Route) { e.connect(name, routes) }

func (e *Engine) LoseLocked(name btl.Name, why error) { e.peer(name).lose(why) }

func (e *Engine) PollOnce() {
	e.lock()
	defer e.unlock()
	e.progress(true)
}

// Leaks describes what a drained engine still holds.
func (e *Engine) Leaks() error {
	held := 0
	for _, r := range e.requests.all {
		if r.state != unused || r.pinned {
			held++
		}
	}
	queued := 0
	for _, p := range e.peers {
		queued += p.streams.Len() + p.incoming + len(p.early)
	}
	counts := [...]int{held, e.active, e.moving, e.schedules, e.watchers, e.posted.table.size, e.unexpected.tables[exact].size, queued}
	if counts != [len(counts)]int{} {
		return fmt.Errorf("requests held, active, moving, schedules, watchers, posted, unexpected, queued: %v", counts)
	}
	return nil
}

// Abandon readies the engine of a dead rank for the collector, which objects to pins.
func (e *Engine) Abandon() {
	for _, r := range e.requests.all {
		r.pinner.Unpin()
	}
}

// Attend gives an unattended engine its goroutine.
func (e *Engine) Attend() { e.running.Go(e.runBackground) }

// Armed does not count as a call of the program.
func (e *Engine) Armed() bool {
	e.lock()
	defer e.mu.Unlock()
	return e.armed != 0
}
