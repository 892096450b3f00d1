package btltest

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl"
)

// patience bounds every wait. Only a failing check uses it up.
const patience = 30 * time.Second

// world is the ranks of one check. The check's goroutine polls them all.
type world struct {
	*testing.T
	openModule Open
	job        uint64
	ranks      []*rank
	pinner     runtime.Pinner
}

func newWorld(t *testing.T, open Open) *world {
	w := &world{T: t, openModule: open, job: rand.Uint64()}
	t.Cleanup(w.pinner.Unpin)
	return w
}

func commonSecret(uint64) []byte { return []byte("a secret that all the ranks know") }

func (w *world) open(n int32) *rank { return w.openAs(btl.Name{Job: w.job, Rank: n}, commonSecret) }

func (w *world) openAs(name btl.Name, secret func(uint64) []byte) *rank {
	r := &rank{t: w.T, name: name, woken: make(chan struct{}, 1)}
	r.Module = w.openModule(w.T, btl.Config{Self: name, Secret: secret, Wake: r.wake})
	r.address = bytes.Clone(r.Address())
	w.ranks = append(w.ranks, r)
	// Cleanups run last first, so this precedes any that openModule has registered.
	w.Cleanup(func() { w.close(r) })
	return r
}

// until polls every rank until cond holds.
func (w *world) until(what string, cond func() bool) {
	w.Helper()
	if !w.eventually(cond) {
		w.Fatalf("waited %v for %s", patience, what)
	}
}

func (w *world) eventually(cond func() bool) bool {
	for start, idle := time.Now(), 0; !cond(); idle++ {
		if time.Since(start) > patience {
			return false
		}
		for _, r := range w.ranks {
			if r.step() {
				idle = 0
			}
		}
		switch {
		case idle > 200:
			time.Sleep(100 * time.Microsecond) // leave the CPU to whatever we wait for
		case idle > 0:
			runtime.Gosched()
		}
	}
	return true
}

// close closes modules, all at once, while the other ranks keep polling.
func (w *world) close(ranks ...*rank) {
	var closing sync.WaitGroup
	for _, r := range ranks {
		if !r.closed {
			r.closed = true
			closing.Go(func() {
				r.inside.Store(true)
				defer r.inside.Store(false)
				assert.NoError(w, r.Close())
			})
		}
	}
	finished := make(chan struct{}, 1)
	go func() {
		closing.Wait()
		finished <- struct{}{}
	}()
	w.until("Close to return", func() bool { return len(finished) > 0 })
	<-finished
}

func (w *world) dial(from, to *rank) {
	require.NoError(w, from.Dial(to.name, to.address))
}

// pair opens two ranks and returns the two ends of a lane between them.
func (w *world) pair() (a, b *lane) { return w.connect(w.open(0), w.open(1)) }

func (w *world) connect(from, to *rank) (a, b *lane) {
	w.dial(from, to)
	return w.meet(from, to)
}

// meet waits for a lane, and finds its far end by sending a frame through it.
func (w *world) meet(from, to *rank) (a, b *lane) {
	w.until("Connected", func() bool { return len(from.lanesTo(to.name)) > 0 || len(from.unreachable) > 0 })
	require.Empty(w, from.unreachable)
	a = from.lanesTo(to.name)[0]
	w.send(a, []byte("hello"), btl.Urgent)
	w.until("the first frame", func() bool {
		for _, b = range to.lanesTo(from.name) {
			if len(b.frames) > 0 {
				return true
			}
		}
		return false
	})
	w.expect(b, []byte("hello"))
	return a, b
}

// send commits a frame. It polls only if the endpoint is busy.
func (w *world) send(l *lane, frame []byte, flags btl.Flags) {
	w.Helper()
	for {
		err := l.trySend(frame, flags)
		if !errors.Is(err, btl.ErrBusy) {
			require.NoError(w, err)
			return
		}
		w.until("Writable", func() bool { return !l.busy })
	}
}

// expect waits for the lane's next frames, and consumes them.
func (w *world) expect(l *lane, want ...[]byte) {
	w.Helper()
	w.until("frames", func() bool { return len(l.frames) >= len(want) || l.lost != nil })
	require.GreaterOrEqual(w, len(l.frames), len(want), "frames before Lost(%v)", l.lost)
	for i, frame := range want {
		if !bytes.Equal(frame, l.frames[i]) {
			w.Fatalf("frame %d of %d: sent %d bytes (%.32x), got %d (%.32x)",
				i, len(want), len(frame), frame, len(l.frames[i]), l.frames[i])
		}
	}
	l.frames = l.frames[len(want):]
}

// converse shows that a lane works both ways and carries nothing else. Its round
// trips also give events that should not happen the time to do so.
func (w *world) converse(a, b *lane) {
	w.Helper()
	for i := range 20 {
		frame := noise(i, 40)
		w.send(a, frame, btl.Urgent)
		w.expect(b, frame)
		a, b = b, a
	}
	require.Empty(w, a.frames)
	require.Empty(w, b.frames)
}

// fill sends without polling until the endpoint is busy, and returns the frames.
func (w *world) fill(l *lane) (sent [][]byte) {
	size := min(l.Limits().MaxPayload, 4000)
	for len(sent)*size < 256<<20 {
		frame := noise(len(sent), size)
		if err := l.trySend(frame, 0); err != nil {
			require.ErrorIs(w, err, btl.ErrBusy)
			return sent
		}
		sent = append(sent, frame)
	}
	w.Fatal("the endpoint took 256 MiB that nobody received, and is still not busy")
	return nil
}

// pin makes buf fit for RDMA until the check ends.
func (w *world) pin(buf []byte) []byte {
	if len(buf) > 0 {
		w.pinner.Pin(&buf[0])
	}
	return buf
}

// noise returns n bytes that depend on seed.
func noise(seed, n int) []byte {
	buf := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(buf) // never fails
	return buf
}
