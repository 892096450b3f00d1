package pml

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/rankwire/rankwire/btl"
)

// The background goroutine keeps transfers going while the program computes.
//
// Arming the modules after every call would cost the fast path a cache line, and
// peers a system call whenever they caught us between two calls. So while the program
// keeps calling, a timer looks in now and then; once it finds that the program has
// stopped, it arms the modules, and ticks no more.

const (
	minTick = time.Millisecond
	maxTick = 16 * time.Millisecond
)

type background struct {
	daemon  waiter // stands for the background goroutine as the poller
	ticking bool
	timer   *time.Timer
	period  atomic.Int64
	hurried atomic.Bool // a call has left work behind since the last tick
	bell    chan struct{}
	stop    chan struct{}
	running sync.WaitGroup
}

func (b *background) init() {
	b.bell, b.stop = make(chan struct{}, 1), make(chan struct{})
	b.timer, b.ticking = time.NewTimer(minTick), true
	b.period.Store(int64(minTick))
}

func (e *Engine) runBackground() {
	for {
		select {
		case <-e.stop:
			return
		case <-e.bell:
			e.lock()
			e.attend(false)
		case <-e.timer.C:
			e.tick()
		}
	}
}

// Wake is the btl.Config.Wake of the engine's modules.
func (e *Engine) Wake() {
	select {
	case e.bell <- struct{}{}:
	default:
	}
}

func (e *Engine) tick() {
	period := min(2*time.Duration(e.period.Load()), maxTick)
	if e.hurried.Swap(false) {
		period = minTick
	}
	e.period.Store(int64(period))
	if !e.mu.TryLock() {
		e.timer.Reset(period) // the program is in a call, and best left alone
		return
	}
	e.ticking = false
	e.attend(true)
}

func (e *Engine) keepTicking() {
	if !e.ticking {
		e.ticking = true
		e.timer.Reset(time.Duration(e.period.Load()))
	}
}

// hurry brings the next tick forward, for a call that leaves work behind.
func (e *Engine) hurry() {
	if e.hurried.Load() {
		return
	}
	e.hurried.Store(true)
	if e.period.Swap(int64(minTick)) > int64(minTick) {
		e.ticking = true
		e.timer.Reset(minTick)
	}
}

// attend polls until all is quiet, unless a waiter does, and then releases the lock.
func (e *Engine) attend(tick bool) {
	defer e.mu.Unlock()
	used := e.used
	e.used = used && !tick
	for e.poller == nil && e.phase != closed {
		var patience time.Duration
		if e.moving > 0 && e.watchers > 0 {
			patience = e.cfg.Spin
		}
		e.roused = false
		e.spin(nil, &e.daemon, patience) //nolint:staticcheck // it has no context
		on := btl.OnUrgent
		switch {
		case e.poller != nil:
			continue
		case e.watchers > 0 || e.schedules > 0 && (!used || e.moving > 0):
			// The frame that ends a transfer is not urgent, but a collective's next round waits for it.
			on = btl.OnAny
		case (used || e.roused) && e.moving == 0:
			e.keepTicking()
			return
		}
		if e.arm(on) {
			e.ticking = false
			e.timer.Stop()
			return
		}
	}
	e.keepTicking()
}
