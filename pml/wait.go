package pml

import (
	"context"
	"slices"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/fifo"
)

// The wait that outlasts pollBriefly.

// waiter is a goroutine that waits.
type waiter struct {
	ready   bool
	last    bool // its call returns once it is ready
	sends   bool // it waits for room in a lane
	parked  bool
	bell    chan struct{}
	next    *waiter // in the spare list
	below   int     // how many follow it there
	parking parking
	changes *fifo.Ring[Handle] // if not nil, gets each request that makes it ready
}

func (p *progress) newWaiter(last bool) *waiter {
	w := p.spare
	if w == nil {
		w = &waiter{bell: make(chan struct{}, 1)}
	}
	p.spare, w.ready, w.last, w.sends = w.next, false, last, false
	return w
}

func (p *progress) releaseWaiter(w *waiter) {
	if w.next, w.below = p.spare, 0; w.next != nil {
		w.below = w.next.below + 1
	}
	if w.below < minShrink {
		p.spare = w
	}
}

// waitFor is wait for the next change in a request.
func (p *progress) waitFor(ctx context.Context, r *request, last bool) bool {
	w := p.newWaiter(last)
	if w.sends = r.role == sending && r.state == queued; w.sends {
		p.blockedSenders++
	}
	r.waiters = append(r.waiters, w)
	ready := p.wait(ctx, w)
	if !ready {
		if r.forget(w); w.sends {
			p.blockedSenders--
		}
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
	p.disarm()
	p.poller, p.buffered, p.piling = w, 0, false
	s := spinState{calls: p.calls.Load()}
	for outcome == spinning {
		// Where a poll in vain would end the spin or yield the CPU, each one counts.
		impatient := p.impatient || w == &p.daemon
		s.worked = p.poll(impatient)
		s.busy = s.busy || s.worked
		if s.polls++; w.ready {
			outcome = served
		} else if s.polls&p.latest.interval == 0 || impatient && !s.worked || p.woke || p.piling || p.wanted() {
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
	case <-done:
		p.lock()
		p.wake(w)
		p.unlock()
		<-w.bell
	}
	p.resume()
}

// wake is for a waiter that is not the poller: it is parked, or has stepped aside.
func (p *progress) wake(w *waiter) {
	if !w.parked {
		p.woke = true
		return
	}
	w.parked = false
	if w.sends && w.ready && p.e.phase != closed && (p.resuming > 0 || p.poller != nil && p.poller.sends || p.brief != 0) {
		p.watchers--
		p.enqueue(w)
		return
	}
	p.countWatchers(-1)
	p.resuming++
	w.bell <- struct{}{}
}

// resume takes the lock for a goroutine that has been woken.
func (p *progress) resume() {
	p.lock()
	if p.resuming--; p.resuming == 0 {
		p.woke = false
	}
}

// noteUnexpected keeps a poller from piling up messages that another goroutine would take if it could run.
func (p *progress) noteUnexpected() {
	const yieldEvery = 64
	p.offerTurn(true)
	if p.buffered++; p.resuming > 0 || p.wanted() || p.buffered%yieldEvery == 0 {
		p.enough, p.piling = true, true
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
	p.watchers, p.streak, p.short, p.woke = p.watchers+more, 0, shortTick, p.woke || more < 0
	p.flag()
}
