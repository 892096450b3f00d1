package btltest

import (
	"sync"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rankwire/rankwire/btl"
)

// doze waits until the ranks are armed with OnUrgent and have nothing left to do.
func (w *world) doze(ranks ...*rank) {
	for _, r := range ranks {
		r.sleep(btl.OnUrgent)
	}
	w.until("Arm to succeed on an idle module", func() bool {
		for _, r := range ranks {
			if !r.asleep || len(r.woken) > 0 {
				return false
			}
		}
		return true
	})
}

func dialWakes(w *world) {
	from, to := w.open(0), w.open(1)
	to.asleep = true // though it was never armed
	w.dial(from, to)
	w.until("a Wake of the dialled rank", func() bool { return len(to.woken) > 0 })
	// The rest of the handshake must also go on without polls that nobody asked for.
	to.alert, from.alert = btl.OnUrgent, btl.OnUrgent
	w.converse(w.meet(from, to))
}

func urgentWakes(w *world) {
	a, b := w.pair()
	for i := range 20 {
		w.doze(b.rank)
		w.send(a, noise(i, 8), 0)
		w.send(a, noise(i, 9), btl.Urgent|btl.Flags(i)&btl.Batch)
		w.expect(b, noise(i, 8), noise(i, 9))

		// Work that came before Arm counts too.
		b.rank.Disarm()
		w.send(a, noise(i, 10), btl.Urgent)
		b.rank.sleep(btl.OnUrgent)
		w.expect(b, noise(i, 10))
	}
}

// stallWakes arms before the ErrBusy: the promise covers work that later calls cause.
func stallWakes(w *world) {
	a, b := w.pair()
	var sent [][]byte
	for range 4 {
		w.doze(a.rank, b.rank)
		sent = append(sent, w.fill(a)...)
		w.until("Writable", func() bool { return !a.busy })
	}
	b.rank.sleep(btl.OnAny)
	w.expect(b, sent...)
}

// noLostWakeUp has two goroutines bounce a frame, each falling asleep just as the
// other sends.
func noLostWakeUp(w *world) {
	const rounds = 3000
	a, b := w.pair()
	var players sync.WaitGroup
	over := make(chan struct{})
	finish := sync.OnceFunc(func() { close(over) })
	for _, l := range []*lane{a, b} {
		players.Go(func() {
			defer finish()
			r, sent, got := l.rank, 0, 0
			l.onFrame = func([]byte) { got++ }
			r.alert = btl.OnAny
			for start := time.Now(); l == b || got < rounds; {
				if (sent < got || l == a && sent == got) && l.trySend(nil, 0) == nil {
					sent, start = sent+1, time.Now()
				}
				for range sent % 5 { // vary the moment of Arm
					r.poll()
				}
				if sent < got || l == a && sent == got {
					r.poll()
				} else if r.sleep(btl.OnAny); r.asleep {
					select {
					case <-r.woken:
					case <-over:
						return
					case <-time.After(patience):
					}
					r.Disarm()
				}
				if !assert.Less(w, time.Since(start), patience, "%v is stuck after %d frames", r.name, got) {
					return
				}
				r.poll()
			}
		})
	}
	players.Wait()
	for _, r := range w.ranks {
		r.alert, r.asleep = 0, false
	}
}
