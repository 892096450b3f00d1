package pml

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// mutex costs one locked instruction where a sync.Mutex costs two, which is a tenth of
// a small message. The price is that a release wakes nobody. So one contender keeps
// trying, and the others queue behind it. Holders never block, and pollers step aside.
type mutex struct {
	// Plain words keep Engine.lock small enough to be inlined.
	held uint32
	// gate is what newcomers expect in held: 0, or shut once the first contender has waited long.
	gate       uint32
	contenders atomic.Int32
	queue      sync.Mutex
}

const (
	shut = 2

	busyTries   = 200
	politeTries = busyTries + 200
	longWait    = 20 * time.Microsecond
)

func (m *mutex) TryLock() bool {
	return atomic.CompareAndSwapUint32(&m.held, atomic.LoadUint32(&m.gate), 1)
}

func (m *mutex) contend() {
	m.contenders.Add(1)
	m.queue.Lock()
	for tries := 0; atomic.LoadUint32(&m.held) != 0 || !atomic.CompareAndSwapUint32(&m.held, 0, 1); tries++ {
		switch {
		case tries == busyTries:
			atomic.StoreUint32(&m.gate, shut)
		case tries > politeTries:
			time.Sleep(longWait)
		case tries > busyTries:
			runtime.Gosched()
		}
	}
	atomic.StoreUint32(&m.gate, 0)
	m.queue.Unlock()
	m.contenders.Add(-1)
}

func (m *mutex) contended() bool { return m.contenders.Load() != 0 }
