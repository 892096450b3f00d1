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
type background struct {
	daemon    waiter // stands for the background as the poller
	streak    int    // calls that have left watchers behind, since a goroutine last parked or was woken
	calls     uint64 // that have left by the slow way
	tickCalls uint64 // the same, at the last tick
	ticking   bool
	timer     *time.Timer
	period    atomic.Int64
	hurried   atomic.Bool // a call has left work or watchers behind since the last tick
	bell      chan struct{}
	stop      chan struct{}
	running   sync.WaitGroup
}

const (
	// The ticks slow down from firstTick when watchers start to rely on them, and go on to
	// slowTick if nothing does.
	firstTick, fastTick, slowTick = 125 * time.Microsecond, time.Millisecond, 16 * time.Millisecond
	// busyStreak calls in a row are taken to be followed by more.
	busyStreak = 8
	// callsPerPoll is for calls that never wait, until the first tick. From then on one call in a tick polls.
	callsPerPoll = 16
)

func (p *progress) init(e *Engine) {
	p.e, p.state, p.latest = e, flagged, newModule(e, noModule{})
	p.released = make(chan struct{}, 1)
	p.setOversubscribed(e.cfg.Crowded != nil)
	p.bell, p.stop = make(chan struct{}, 1), make(chan struct{})
	p.timer, p.ticking = time.NewTimer(fastTick), true
	p.period.Store(int64(fastTick))
}

// noModule is the latest until there has been traffic.
type noModule struct{ btl.Module }

func (noModule) Name() string       { return "" }
func (noModule) Poll(btl.Sink) bool { return false }

func (p *progress) add(m *module) { p.modules = append(p.modules, m) }

func (p *progress) startBackground() {
	p.running.Go(func() {
		repeat(p.bell, p.stop, func() {
			p.lock()
			p.attend(false)
		})
	})
	p.running.Go(func() { repeat(p.timer.C, p.stop, p.tick) })
}

// stopBackground releases the lock.
func (p *progress) stopBackground() {
	p.timer.Stop()
	close(p.stop)
	p.unlock()
	p.running.Wait()
}

func repeat[T any](events <-chan T, stop <-chan struct{}, handle func()) {
	for {
		select {
		case <-stop:
			return
		case <-events:
			handle()
		}
	}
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
	case p.poller != nil || p.resuming > 0 || p.e.phase == closed:
	case p.watchers == 0:
		if p.armed != 0 {
			p.disarm()
		}
	case p.streak < busyStreak:
		if p.streak++; !p.arm(btl.OnAny) {
			p.ring()
		}
	case p.streak == busyStreak || p.armed != 0:
		p.streak++
		p.disarm()
		p.tickCalls = p.calls
		p.tickAfter(firstTick)
	default:
		if p.hurry(); p.calls%callsPerPoll == 0 || !p.beforeFirstTick() {
			p.poll(true)
		}
	}
}

func (p *progress) beforeFirstTick() bool { return time.Duration(p.period.Load()) == firstTick }

// needsCalls reports whether handOver, or the next tick, must hear of the next call.
func (p *progress) needsCalls() bool {
	return p.armed != 0 || p.calls == p.tickCalls || p.watchers > 0 && (p.streak <= busyStreak || p.beforeFirstTick())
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
	for _, m := range p.modules {
		m.Disarm()
	}
	p.armed = 0
	p.keepTicking()
}

func (p *progress) keepTicking() {
	if !p.ticking {
		p.tickAfter(max(time.Duration(p.period.Load()), fastTick))
	}
}

func (p *progress) tickAfter(period time.Duration) {
	p.ticking = true
	p.period.Store(int64(period))
	p.setTimer(period)
}

// setTimer leaves a short period to tick's own sleep, since Go's timers round it up to a millisecond.
func (p *progress) setTimer(period time.Duration) {
	if period < fastTick {
		period = 0
	}
	p.timer.Reset(period)
}

// hurry brings the next tick forward, for a call that leaves work behind.
func (p *progress) hurry() {
	if !p.hurried.Load() {
		if p.hurried.Store(true); time.Duration(p.period.Load()) > fastTick {
			p.tickAfter(fastTick)
		}
	}
}

func (p *progress) tick() {
	period, slowest := time.Duration(p.period.Load()), slowTick
	if period < fastTick {
		osSleep(period)
	}
	if p.hurried.Swap(false) {
		slowest = fastTick
	}
	next := min(2*period, slowest)
	if !p.period.CompareAndSwap(int64(period), int64(next)) {
		return // a call has set the timer
	}
	if !p.tryLock() {
		p.flag() // the program is in a call, and is best left to poll by itself
		p.setTimer(next)
		return
	}
	p.ticking = false
	p.attend(true)
}

// attend polls until all is quiet, unless a waiter does, and then releases the lock.
func (p *progress) attend(tick bool) {
	defer p.unlock()
	called := p.calls != p.tickCalls
	if tick {
		if p.tickCalls = p.calls; !called {
			p.streak = 0
		}
	}
	for p.poller == nil && p.e.phase != closed {
		p.woke = false
		outcome := p.spin(nil, &p.daemon) //nolint:staticcheck // it has no context
		on, moving := btl.OnUrgent, p.e.requests.moving > 0
		switch {
		case p.poller != nil || p.resuming > 0 || p.watchers > 0 && p.streak > busyStreak && (called || outcome == displaced):
			on = 0
		case p.watchers > 0 || p.e.scheduler.running > 0 && (!called || moving):
			// The frame that ends a transfer is not urgent, but a collective's next round waits for it.
			on = btl.OnAny
		case (called || p.woke || outcome == displaced) && !moving:
			on = 0
		}
		if on == 0 {
			break
		}
		if p.arm(on) {
			p.ticking = false
			p.timer.Stop()
			return
		}
	}
	if !p.ticking && p.e.phase != closed {
		p.ticking = true
		p.setTimer(time.Duration(p.period.Load()))
	}
}
