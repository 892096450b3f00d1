package pml

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/rankwire/rankwire/btl"
)

// One waiting goroutine at a time is the poller; the others park. A poller that
// finds no traffic for Config.Spin arms the modules and parks too, and their Wake
// sets the background goroutine polling.

type waiting struct {
	poller   *waiter
	standby  []*waiter // parked because another was polling, so next in line for the role
	watchers int       // parked goroutines, and requests with a channel or callback
	armed    btl.Alert // what the modules have promised, or 0
	roused   bool      // a goroutine has been made runnable since the poller last yielded
	drowsy   bool      // the last spin was in vain, and nothing has ended since
	neighbours
	spare *waiter
}

// waiter is a goroutine that waits.
type waiter struct {
	ready     bool
	parked    bool
	onStandby bool
	bell      chan struct{}
	next      *waiter // in the spare list
	parking   parking
}

const (
	// After this long the peer may be waiting for our CPU, so the poller offers it.
	yieldAfter = 20 * time.Microsecond
	// On a crowded host time passes while others run, so patience is counted in turns.
	crowdedTurns = 48
)

func (e *Engine) newWaiter() *waiter {
	w := e.spare
	if w == nil {
		return &waiter{bell: make(chan struct{}, 1)}
	}
	e.spare, w.ready = w.next, false
	return w
}

func (e *Engine) releaseWaiter(w *waiter) { w.next, e.spare = e.spare, w }

func (e *Engine) signalWaiters(r *request) {
	for _, w := range r.waiters {
		w.ready = true
		e.rouse(w)
	}
	r.waiters = r.waiters[:0]
}

func (r *request) forget(w *waiter) {
	if i := slices.Index(r.waiters, w); i >= 0 {
		r.waiters = slices.Delete(r.waiters, i, i+1)
	}
}

func (e *Engine) rouse(w *waiter) {
	if w.parked {
		w.parked, e.roused = false, true
		e.watchers--
		w.bell <- struct{}{}
	}
}

// finish waits for a request that only the caller knows, and collects it.
func (e *Engine) finish(ctx context.Context, r *request) (Status, error) {
	e.settle(ctx, r)
	return e.collect(r)
}

// settle waits until r has ended or is claimed. When ctx, which may be nil, ends, r is
// cancelled. Other goroutines may release r meanwhile, if they have its handle.
func (e *Engine) settle(ctx context.Context, r *request) {
	for h := r.handle; r.handle == h && r.state.active() && r.state != claimed && !r.freed; {
		if !e.awaitChange(ctx, r) && r.handle == h {
			e.cancel(r, ctx.Err())
			ctx = nil
		}
	}
}

func (e *Engine) awaitChange(ctx context.Context, r *request) bool {
	w := e.newWaiter()
	r.waiters = append(r.waiters, w)
	ready := e.await(ctx, w)
	if !ready {
		r.forget(w)
	}
	e.releaseWaiter(w)
	return ready
}

// await drives progress, or sleeps, until w is ready or ctx ends. It reports which.
func (e *Engine) await(ctx context.Context, w *waiter) bool {
	for !w.ready && (ctx == nil || ctx.Err() == nil) {
		if e.poller != nil && e.poller != &e.daemon {
			if !w.onStandby {
				w.onStandby = true
				e.standby = append(e.standby, w)
			}
			e.park(ctx, w)
			continue
		}
		patience := e.cfg.Spin
		if e.drowsy {
			patience /= 16
		}
		// If others have just given up, a thousand goroutines that start to wait need not each spin.
		if !e.drowsy || e.armed != btl.OnAny {
			e.drowsy = e.spin(ctx, w, patience)
		}
		if e.drowsy && e.arm(btl.OnAny) {
			for _, other := range e.standby {
				other.onStandby = false
			}
			e.standby = e.standby[:0]
			e.park(ctx, w)
		}
	}
	e.drowsy = e.drowsy && !w.ready
	return w.ready
}

// spin polls as w. It reports whether it gave up for want of traffic.
func (e *Engine) spin(ctx context.Context, w *waiter, patience time.Duration) (idle bool) {
	if e.armed != 0 {
		e.disarm()
	}
	e.poller = w
	var since time.Duration
	polls, breaths, yields, answerDue := 0, 0, 0, 0
	for e.poller == w && !idle {
		crowded := e.crowded
		worked := e.progress(crowded || w == &e.daemon)
		if polls++; worked {
			if breaths, yields = 0, 0; polls == answerDue {
				e.noteAnswerToYield(e.cfg.Now())
			}
		}
		if w.ready || w == &e.daemon && e.roused {
			break
		}
		if polls&(e.pollsPerBreath()-1) != 0 && (worked || !crowded && patience > 0) && !e.mu.contended() && !e.roused {
			continue
		}
		if ctx != nil && ctx.Err() != nil {
			break
		}
		now := e.cfg.Now()
		if breaths++; breaths == 1 {
			since = now
		}
		idle = !worked && now-since >= patience && (!crowded || patience == 0 || e.drowsy || breaths > crowdedTurns)
		if !idle {
			yield := !worked && (crowded || now-since > yieldAfter)
			if e.breathe(yield); yield {
				if yields++; yields == 1 && !crowded {
					answerDue = polls + 1
				}
				e.noteYield()
			}
		}
	}
	if e.poller == w {
		e.poller = nil
		return idle
	}
	return false
}

// pollsPerBreath is a power of two that takes a few microseconds.
func (e *Engine) pollsPerBreath() int {
	if e.latest != nil && !e.latest.quick {
		return 8
	}
	return 64
}

// breathe lets other goroutines have the lock and, if asked, other processes the CPU.
func (e *Engine) breathe(yieldCPU bool) {
	roused := e.roused
	e.roused = false
	e.mu.Unlock()
	if roused {
		runtime.Gosched()
	} else if yieldCPU {
		osYield()
	}
	// A mutex favours whoever is running, which would starve the others.
	for i := 0; e.mu.contended() && i < 1000; i++ {
		if i >= 100 {
			runtime.Gosched()
		}
	}
	e.lock()
}

func (e *Engine) park(ctx context.Context, w *waiter) {
	w.parked = true
	e.watchers++
	w.parking.unlockAndRecord(e)
	var done <-chan struct{}
	if ctx != nil {
		done = ctx.Done()
	}
	select {
	case <-w.bell:
		e.lock()
	case <-done:
		e.lock()
		e.rouse(w)
		<-w.bell
	}
}

// handOver makes sure that somebody attends to the watchers, and that a rank which
// is making calls again does not have its doorbell rung.
func (e *Engine) handOver() {
	switch {
	case e.poller != nil || e.phase == closed:
		return
	case e.watchers == 0:
		e.disarm()
		return
	}
	for len(e.standby) > 0 {
		w := e.standby[len(e.standby)-1]
		e.standby, w.onStandby = e.standby[:len(e.standby)-1], false
		if w.parked {
			e.rouse(w)
			return
		}
	}
	if !e.arm(btl.OnAny) {
		e.Wake()
	}
}

// arm reports whether all modules will call Wake. If not, there is work to do.
func (e *Engine) arm(on btl.Alert) bool {
	ok := e.backlogged.Len() == 0 && e.runnable.Len() == 0
	for _, m := range e.modules {
		if ok && !m.Arm(on) {
			e.latest, ok = m, false
		}
	}
	if !ok {
		e.disarm()
		return false
	}
	e.armed = on
	return true
}

func (e *Engine) disarm() {
	for _, m := range e.modules {
		m.Disarm()
	}
	e.armed = 0
	e.keepTicking()
}

// glance polls once unless r has ended, and reports whether it has. It never drops r.
func (e *Engine) glance(r *request) bool {
	if r.state.active() {
		e.progress(true)
	}
	return !r.state.active()
}

// unlockPolitely keeps a program that tests in a loop from starving a crowded host.
func (e *Engine) unlockPolitely(found bool) {
	yield := !found && e.crowded
	if e.unlock(); yield {
		osYield()
	}
}
