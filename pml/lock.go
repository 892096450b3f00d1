package pml

import (
	"sync"
	"sync/atomic"
	"time"
)

// The engine's lock. Unlike a sync.Mutex it shows a poller that it is wanted, and its
// word also says whether a call has more to do than to take and release it.

// The bits of progress.state.
const (
	held    = 1       // alone in its byte, which leave may clear with a plain store
	wanted  = 1 << 8  // by the first contender, whom no newcomer may pass
	asleep  = 1 << 9  // that contender waits for contention.released
	flagged = 1 << 10 // the next call takes the slow way in and out
)

// contention is the state of the goroutines that find the lock held.
type contention struct {
	queue    sync.Mutex // held by the first of them
	released chan struct{}
	recheck  *time.Timer
}

const (
	// lockSpins outlast a call, and the way of its last store to memory.
	lockSpins = 2048
	// A holder that is preempted just before that store does not see a contender fall asleep, so that one looks again.
	lockRecheck = time.Millisecond
)

func (p *progress) tryLock() bool {
	s := atomic.LoadUint32(&p.state)
	return s&(held|wanted) == 0 && atomic.CompareAndSwapUint32(&p.state, s, s|held)
}

func (p *progress) wanted() bool { return atomic.LoadUint32(&p.state)&wanted != 0 }

func (p *progress) flag() { atomic.OrUint32(&p.state, flagged) }

func (p *progress) lock() {
	if p.tryLock() {
		return
	}
	p.queue.Lock()
	defer p.queue.Unlock()
	atomic.OrUint32(&p.state, wanted)
	for spins := 0; ; spins++ {
		switch s := atomic.LoadUint32(&p.state); {
		case s&held == 0:
			if atomic.CompareAndSwapUint32(&p.state, s, s&^(wanted|asleep)|held) {
				return
			}
		case spins > lockSpins && atomic.CompareAndSwapUint32(&p.state, s, s|asleep):
			p.recheck.Reset(lockRecheck)
			select {
			case <-p.released:
				p.recheck.Stop()
			case <-p.recheck.C:
			}
		}
	}
}

// unlock is not the end of a call.
func (p *progress) unlock() {
	if p.e.requests.slack < 0 {
		p.e.requests.shrink()
	}
	bits := uint32(held | asleep | flagged)
	if p.e.cfg.Observe != nil || p.poller != nil || p.needsCalls() {
		p.flag()
		bits &^= flagged
	}
	if atomic.AndUint32(&p.state, ^bits)&asleep != 0 {
		select {
		case p.released <- struct{}{}:
		default: // one that the contender has not needed is still there
		}
	}
}

// leave is Engine.leave, after lock.
func (p *progress) leave() { p.e.leave(nil) }

func (e *Engine) enterSlowly() *call {
	if e.progress.admit(); e.cfg.Observe == nil {
		return nil
	}
	e.current = &call{Call: e.cfg.Observe()}
	return e.current
}

func (e *Engine) leaveSlowly(c *call) {
	p := &e.progress
	if c != nil {
		c.left = true
		c.Leave(c.idle)
	}
	p.calls.Add(1)
	p.handOver()
	p.unlock()
}
