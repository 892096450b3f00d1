package pml

import (
	"context"
	"slices"

	"github.com/rankwire/rankwire/btl"
)

// The wait that outlasts pollBriefly.

// waiter is a goroutine that waits.
type waiter struct {
	ready   bool
	last    bool // its call returns once it is ready
	parked  bool
	bell    chan struct{}
	next    *waiter // in the spare list
	parking parking
}

func (p *progress) newWaiter(last bool) *waiter {
	w := p.spare
	if w == nil {
		w = &waiter{bell: make(chan struct{}, 1)}
	}
	p.spare, w.ready, w.last = w.next, false, last
	return w
}

func (p *progress) releaseWaiter(w *waiter) { w.next, p.spare = p.spare, w }

// waitFor is wait for the next change in a request.
func (p *progress) waitFor(ctx context.Context, r *request, last bool) bool {
	w := p.newWaiter(last)
	r.waiters = append(r.waiters, w)
	ready := p.wait(ctx, w)
	if !ready {
		r.forget(w)
	}
	p.releaseWaiter(w)
	return ready
}

func (r *request) forget(w *waiter) {
	if i := slices.Index(r.waiters, w); i >= 0 {
		r.waiters = slices.Delete(r.waiters, i, i+1)
	}
}

// wait polls, or sleeps, until w is ready or ctx, which may be nil, ends. It reports which.
func (p *progress) wait(ctx context.Context, w *waiter) bool {
	for !w.ready && (ctx == nil || ctx.Err() == nil) {
		// If others have just given up, a thousand goroutines that start to wait need not each spin.
		outcome := idle
		if !p.spunInVain || p.armed != btl.OnAny {
			outcome = p.spin(ctx, w)
		}
		if outcome == displaced || outcome == idle && p.arm(btl.OnAny) {
			p.park(ctx, w, outcome)
		}
	}
	p.spunInVain = p.spunInVain && !w.ready
	return w.ready
}

// spin polls as w, until there is a reason to stop.
func (p *progress) spin(ctx context.Context, w *waiter) (outcome spinOutcome) {
	if p.armed != 0 {
		p.disarm()
	}
	p.poller = w
	s := spinState{calls: p.calls}
	for outcome == spinning {
		// Where a poll in vain would end the spin or yield the CPU, each one counts.
		impatient := p.impatient || w == &p.daemon
		s.worked = p.poll(impatient)
		s.busy = s.busy || s.worked
		if s.polls++; w.ready {
			outcome = served
		} else if s.polls&p.latest.interval == 0 || impatient && !s.worked || p.woke || p.wanted() {
			outcome = p.backOff(ctx, w, &s)
		}
	}
	if p.poller == w {
		p.poller = nil
	}
	if s.polls == s.answerDue && s.worked {
		p.noteAnswerToYield()
	}
	return outcome
}

// park sleeps until w is woken or ctx ends.
func (p *progress) park(ctx context.Context, w *waiter, why spinOutcome) {
	w.parked = true
	if p.countWatchers(+1); why == displaced {
		p.handOver()
	}
	w.parking.record(p)
	var done <-chan struct{}
	if ctx != nil {
		done = ctx.Done()
	}
	select {
	case <-w.bell:
		p.lock()
	case <-done:
		p.lock()
		p.wake(w)
		<-w.bell
	}
	if p.resuming--; p.resuming == 0 {
		p.woke = false
	}
}

// wake is for a waiter that is not the poller: it is parked, or has stepped aside.
func (p *progress) wake(w *waiter) {
	if p.woke = true; w.parked {
		w.parked = false
		p.countWatchers(-1)
		p.resuming++
		w.bell <- struct{}{}
	}
}

// signalCloser has Drain look at its condition again.
func (p *progress) signalCloser() {
	if p.closer != nil {
		p.signal(p.closer)
	}
}

// countWatchers takes a watcher that comes or goes as a sign that the goroutine which made the last calls may stop.
func (p *progress) countWatchers(more int) {
	p.watchers, p.streak, p.woke = p.watchers+more, 0, p.woke || more < 0
	p.flag()
}
