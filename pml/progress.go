package pml

import (
	"sync/atomic"
	"unsafe"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/bulk"
)

// progress holds the engine's lock, and decides who polls the modules.
//
// The goroutine that last began to wait is the poller. It keeps the lock while it polls,
// and steps aside for any other that wants it. A waiter parks once it is displaced, has
// seen others make the calls, or has found no traffic for Config.Spin; whoever ends its
// request wakes it.
//
// While there are watchers, one of these holds whenever the lock is free: there is a
// poller, a woken waiter is on its way to the lock, the modules are armed, or calls are
// so frequent that they and the ticks of background.go do the polling.
//
// Nothing inside poll releases the lock, and the program's code never runs under it.
type progress struct {
	state uint32 // the lock: see lock.go. A plain word keeps enter and leave small enough to be inlined
	polls uint32
	e     *Engine

	modules []*module
	latest  *module   // the last to carry traffic
	batched bool      // a module may be holding frames back
	armed   btl.Alert // what the modules have promised, or 0

	brief    Handle // the request that pollBriefly is for, until it changes
	last     bool   // the call then returns
	enough   bool   // the poller would rather return than take more frames
	woke     bool   // a goroutine has been made runnable since the poller last yielded
	buffered int    // unexpected messages that the poller has kept
	piling   bool   // it is time to let others have them
	poller   *waiter
	closer   *waiter // of Drain
	watchers int     // parked goroutines, and requests with a channel or a callback
	resuming int     // waiters that have been woken, and have yet to get the lock
	spare    *waiter

	contention
	turns
	backoff
	background
}

// enter takes the lock for a call of the program, and tells the observer, if there is one.
func (e *Engine) enter() *call {
	if atomic.CompareAndSwapUint32(&e.progress.state, 0, held) {
		return nil
	}
	return e.enterSlowly()
}

// leave ends what enter began, and sees to it that progress goes on without the caller.
func (e *Engine) leave(c *call) {
	if bulk.StoresInOrder && e.progress.state == held {
		// An atomic instruction would wait for the lines of the frame just written, which
		// could then not travel beside those of the next.
		*(*uint8)(unsafe.Pointer(&e.progress.state)) = 0
	} else if bulk.StoresInOrder || !atomic.CompareAndSwapUint32(&e.progress.state, held, 0) {
		e.leaveSlowly(c)
	}
}

// poll polls once, and reports whether anything happened. Unless all is set, it mostly
// passes over quiet modules that are costly to poll, so that they do not slow the others.
func (p *progress) poll(all bool) (worked bool) {
	p.polls++
	p.enough = false
	all = all || p.polls&p.latest.interval == 0
	for _, m := range p.modules {
		if (m == p.latest || all || m.cheap) && m.Poll(m) {
			p.latest, worked = m, true
		}
	}
	if p.batched = p.batched && !all; len(p.e.rendezvous.backlog) > 0 {
		p.e.rendezvous.resume()
		worked = true
	}
	if p.e.scheduler.runnable.first != nil {
		p.e.scheduler.resume()
		worked = true
	}
	return worked
}

// pollBriefly is the start of a wait, in which most messages come. It never releases the
// lock, so nobody has to know of it. It reports whether the request has changed.
func (p *progress) pollBriefly(h Handle, last bool) bool {
	most := p.latest.interval
	if p.armed != 0 || p.impatient && !p.mayTry() {
		return false
	} else if p.impatient {
		most /= 2
	}
	p.brief, p.last, p.enough, p.piling = h, last, false, false
	for polls := most; polls > 0 && atomic.LoadUint32(&p.state)&wanted == 0 && !p.piling; polls-- {
		if m := p.latest; !m.cheap || (p.polls+1)%otherModulesEvery == 0 || len(p.e.rendezvous.backlog) > 0 || p.e.scheduler.runnable.first != nil {
			p.poll(false)
		} else {
			p.polls++
			m.Poll(m)
		}
		if p.brief == 0 {
			if p.skips > 0 && polls < most-2 {
				p.skips /= 2
			}
			return true
		}
	}
	if p.brief = 0; p.impatient {
		p.skips = min(2*p.skips+1, maxSkips)
		p.skipsLeft = p.skips
	}
	return false
}

// otherModulesEvery is how often pollBriefly looks past the latest module.
const otherModulesEvery = 8

// changed tells those who wait for r.
func (p *progress) changed(r *request) {
	if p.brief == r.handle {
		p.brief, p.enough = 0, p.last
	}
	for _, w := range r.waiters {
		if w.changes != nil {
			w.changes.Push(r.handle)
		}
		p.signal(w)
	}
	r.waiters = r.waiters[:0]
}

func (p *progress) signal(w *waiter) {
	if w.sends {
		p.blockedSenders--
	}
	if w.ready = true; w == p.poller {
		p.enough = w.last
	} else {
		p.wake(w)
	}
}
