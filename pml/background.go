package pml

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/rankwire/rankwire/btl"
)

// background keeps messages moving while no goroutine polls.
//
// Armed modules ring for a goroutine of the engine's. But arming after every call would
// cost each a cache line or a system call, and peers another whenever they caught us
// between two. So while the program keeps calling, a timer looks in now and then; once it
// finds that the program has stopped, it arms the modules, and ticks no more.
//
// Go runs a timer that is due as soon as a goroutine blocks or ends, and otherwise only
// after a whole millisecond. So a short one costs little while the calls go on, and tells
// at once when their goroutine turns to wait for something else.
type background struct {
	daemon   waiter        // stands for the background as the poller
	streak   int           // calls in quick succession, since a watcher last came or went
	lastCall time.Duration // the latest of them
	short    time.Duration // the period while watchers rely on the ticks
	calls    atomic.Uint64 // that have left by the slow way, as the first after each tick does
	seen     uint64        // the same, at the last tick

	ticking bool
	timer   *time.Timer
	setAt   atomic.Int64
	period  atomic.Int64
	ceiling atomic.Int64 // the least that has been asked for since the last tick
	bell    chan struct{}
	stop    chan struct{}
	running sync.WaitGroup
}

const (
	shortTick, fastTick, slowTick = 100 * time.Microsecond, time.Millisecond, 16 * time.Millisecond
	// busyStreak calls, none more than busyGap after the last, are taken to be followed by more.
	busyStreak, busyGap = 32, 100 * time.Microsecond
	// Calls that never wait poll once in callsPerPoll until longStreak, and from then on once in a tick.
	callsPerPoll, longStreak = 16, 256
	// callGap is how long an early tick waits for another call.
	callGap = 2 * time.Microsecond
)

func (p *progress) init(e *Engine) {
	p.e, p.state, p.latest = e, flagged, newModule(e, noModule{})
	p.setOversubscribed(e.cfg.Crowded != nil)
	p.released, p.bell, p.stop = make(chan struct{}, 1), make(chan struct{}, 1), make(chan struct{})
	p.timer, p.short, p.recheck = time.NewTimer(fastTick), shortTick, time.NewTimer(lockRecheck)
	p.ceiling.Store(int64(slowTick))
	p.tickAfter(fastTick)
}

// noModule is the latest until there has been traffic.
type noModule struct{ btl.Module }

func (noModule) Name() string       { return "" }
func (noModule) Poll(btl.Sink) bool { return false }

func (p *progress) startBackground() {
	p.running.Go(func() {
		for {
			select {
			case <-p.stop:
				return
			case <-p.bell:
				p.lock()
				p.attend(p.calls.Load() != p.seen)
			case <-p.timer.C:
				p.tick()
			}
		}
	})
}

// stopBackground releases the lock.
func (p *progress) stopBackground() {
	for p.deferred.Len() > 0 {
		p.nextTurn()
	}
	p.modules, p.latest = nil, newModule(p.e, noModule{})
	p.timer.Stop()
	close(p.stop)
	p.unlock()
	p.running.Wait()
}

func (p *progress) ring() {
	select {
	case p.bell <- struct{}{}:
	default:
	}
}

// handOver makes sure that somebody attends to the watchers, and that a rank which
// is making calls again does not have its doorbell rung.
func (p *progress) handOver() {
	switch {
	case p.poller != nil || p.e.phase == closed:
	case p.watchers == 0 && p.deferred.Len() == 0:
		p.disarm()
	case p.streak < busyStreak && p.deferred.Len() == 0 && p.armAfterCall():
	default:
		p.disarm()
		p.tickWithin(p.short)
		if p.streak = max(p.streak, busyStreak) + 1; p.streak%callsPerPoll == 0 && p.e.matcher.isEmpty() || p.streak > longStreak {
			p.poll(true)
		}
	}
}

// armAfterCall reports false if so many frames are coming that more calls are sure to follow.
func (p *progress) armAfterCall() bool {
	now := p.e.cfg.Now()
	if p.streak++; now-p.lastCall > busyGap {
		p.streak = 1
	}
	switch p.lastCall = now; {
	case p.resuming > 0 || p.arm(btl.OnAny):
		return true
	case p.e.requests.moving > 0 || p.e.scheduler.running > 0:
		p.ring()
		return true
	}
	p.poll(true)
	return p.watchers == 0 || p.resuming > 0 || p.arm(btl.OnAny)
}

// needsCalls reports whether handOver, or the next tick, must hear of the next call.
func (p *progress) needsCalls() bool {
	return p.armed != 0 || p.calls.Load() == p.seen || p.watchers > 0 && p.streak < longStreak
}

// arm reports whether all modules will call Wake. If not, there is work to do.
func (p *progress) arm(on btl.Alert) bool {
	ok := len(p.e.rendezvous.backlog) == 0 && p.e.scheduler.runnable.first == nil
	for _, m := range p.modules {
		if ok && !m.Arm(on) {
			p.latest, ok = m, false
		}
	}
	if p.armed = on; !ok {
		p.disarm()
	}
	return ok
}

func (p *progress) disarm() {
	if p.armed == 0 {
		return
	}
	for _, m := range p.modules {
		m.Disarm()
	}
	if p.armed = 0; !p.ticking {
		p.tickAfter(max(time.Duration(p.period.Load()), fastTick))
	}
}

// hurry is for a call that leaves work behind.
func (p *progress) hurry() {
	p.batched = p.batched || !p.latest.cheap
	p.tickWithin(fastTick)
}

func (p *progress) tickWithin(most time.Duration) {
	if time.Duration(p.ceiling.Load()) > most || !p.ticking {
		if p.ceiling.Store(int64(most)); time.Duration(p.period.Load()) > most || !p.ticking {
			p.tickAfter(most)
		}
	}
}

func (p *progress) tickAfter(period time.Duration) {
	p.ticking = true
	p.period.Store(int64(period))
	p.setTimer()
}

func (p *progress) setTimer() {
	p.setAt.Store(int64(p.e.cfg.Now()))
	p.timer.Reset(time.Duration(p.period.Load()))
}

func (p *progress) tick() {
	period := p.period.Load()
	p.period.CompareAndSwap(period, min(2*period, p.ceiling.Swap(int64(slowTick)))) // unless a call has just set it
	early := p.e.cfg.Now()-time.Duration(p.setAt.Load()) < fastTick
	stopped := early && !p.callComes()
	if !p.tryLock() {
		p.flag() // the program is in a call, and is best left to poll by itself
		p.setTimer()
		return
	}
	called := !stopped && p.calls.Load() != p.seen
	if p.seen, p.ticking = p.calls.Load(), false; !called {
		p.streak = 0
		p.offerTurn(p.blockedSenders == 0)
	} else if early {
		p.short = min(2*p.short, fastTick) // other goroutines keep the scheduler busy
	}
	p.attend(called)
}

// callComes watches for a moment, without the lock.
func (p *progress) callComes() bool {
	calls, start := p.calls.Load(), p.e.cfg.Now()
	for p.flag(); p.calls.Load() == calls && p.e.cfg.Now()-start < callGap; {
		osYield() // this thread may have taken the caller's CPU
	}
	return p.calls.Load() != calls
}

// attend polls until all is quiet, unless a waiter does, and then releases the lock.
// Called says that the program is still making calls.
func (p *progress) attend(called bool) {
	defer p.unlock()
	for p.poller == nil && p.e.phase != closed {
		if p.woke = false; called && p.streak > busyStreak && p.watchers > 0 && p.e.requests.moving == 0 {
			break // the next call polls
		}
		called = p.spin(nil, &p.daemon) == displaced || called //nolint:staticcheck // it has no context
		if on := p.alertNeeded(called); on == 0 {
			break
		} else if !p.arm(on) {
			continue
		}
		if p.deferred.Len() == 0 {
			p.ticking = false
			p.timer.Stop()
			return
		}
		break
	}
	if p.deferred.Len() > 0 || p.watchers > 0 && p.armed == 0 && p.poller == nil {
		p.tickWithin(p.short)
	} else if !p.ticking {
		p.tickAfter(time.Duration(p.period.Load()))
	}
}

// alertNeeded returns what the modules are to be armed for, or 0 if others will poll.
func (p *progress) alertNeeded(called bool) btl.Alert {
	switch moving := p.e.requests.moving > 0; {
	case p.poller != nil || p.resuming > 0 || p.watchers > 0 && p.streak > busyStreak && called:
		return 0
	case p.watchers > 0 || p.e.scheduler.running > 0 && (!called || moving):
		// The frame that ends a transfer is not urgent, but a collective's next round waits for it.
		return btl.OnAny
	case (called || p.woke) && !moving:
		return 0
	}
	return btl.OnUrgent
}
