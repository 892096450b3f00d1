package btltest

import (
	"errors"
	"runtime"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl"
)

// inFlightSize is the size of the regions that startOperations works on.
const inFlightSize = 256 << 10

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// expose returns the key of a new region of the lane's rank, or nil without RDMA.
func (w *world) expose(l *lane) []byte {
	if _, ok := l.rank.Module.(btl.Memory); !ok || l.Limits().MaxRDMA == 0 {
		return nil
	}
	key, _ := w.register(l.rank, make([]byte, inFlightSize))
	return key
}

// startOperations puts Gets and Puts in flight, if the lane has RDMA.
func (w *world) startOperations(l *lane, key []byte) {
	n := min(l.Limits().MaxRDMA, inFlightSize/8)
	for i := 0; i < 8 && n > 0 && len(key) > 0; i++ {
		_, err := l.start(verbs()[i%2], w.pin(make([]byte, n)), key, i*n)
		require.NoError(w, err)
	}
}

// expectLost waits for Lost, and checks that the endpoint then refuses work.
func (w *world) expectLost(l *lane) {
	w.Helper()
	w.until("Lost", func() bool { return l.lost != nil })
	_, err := l.Reserve(1)
	assert.ErrorIs(w, err, btl.ErrClosed)
	if l.Limits().MaxRDMA > 0 {
		for _, do := range verbs() {
			_, err := l.start(do, w.pin(make([]byte, 1)), w.expose(l), 0)
			assert.ErrorIs(w, err, btl.ErrClosed)
		}
	}
	l.Close() // harmless by now
}

// sendLast leaves as much unsent as a lane can hold, and returns the frames.
func (w *world) sendLast(l *lane) [][]byte {
	frames := w.fill(l)
	if l.trySend([]byte("held"), btl.Batch) == nil {
		frames = append(frames, []byte("held"))
	}
	return frames
}

func (w *world) expectFinishedOrClosed(l *lane) {
	assert.Empty(w, l.pending, "operations without Done")
	for _, err := range l.results {
		assert.True(w, isAny(err, nil, btl.ErrClosed), "Done(%v)", err)
	}
}

func moduleClose(w *world) {
	a, b := w.pair()
	w.startOperations(a, w.expose(b))
	frames := w.sendLast(a)
	w.send(b, []byte("never read"), 0) // makes a careless TCP close discard what it sent
	b.rank.sleep(btl.OnUrgent)
	w.close(a.rank)
	w.expectFinishedOrClosed(a)
	w.expectLost(b)
	w.expect(b, frames...)
	assert.Empty(w, b.frames)
}

func endpointClose(w *world) {
	a, b := w.pair()
	c, d := w.connect(a.rank, w.open(2))
	w.startOperations(a, w.expose(b))
	frames := w.sendLast(a)
	w.send(b, []byte("never read"), 0)
	a.Close()
	a.rank.sleep(btl.OnUrgent)
	b.rank.sleep(btl.OnUrgent)
	w.expectLost(a)
	w.expectFinishedOrClosed(a)
	w.expectLost(b)
	w.expect(b, frames...)
	w.converse(c, d)

	for _, l := range a.rank.lanesTo(a.peer) {
		l.Close()
	}
	w.until("the other lanes to be lost", func() bool { return len(a.rank.lanesTo(a.peer))+len(b.rank.lanesTo(b.peer)) == 0 })
	w.converse(w.connect(a.rank, b.rank))
}

func callbackCloses(w *world) {
	a, b := w.pair()
	b.onFrame = func([]byte) {
		b.onFrame = func([]byte) {}
		assert.NoError(w, b.trySend([]byte("goodbye"), btl.Batch))
		b.Close()
	}
	w.fill(a)
	w.expectLost(b)
	w.expectLost(a)
	w.expect(a, []byte("goodbye"))
}

func peerClose(w *world) {
	a, b := w.pair()
	w.startOperations(a, w.expose(b))
	w.fill(a)
	w.close(b.rank)
	w.expectLost(a) // lane.Lost checks that every operation has ended
}

func bothClose(w *world) {
	a, b := w.pair()
	a.Close()
	b.Close()
	w.expectLost(a)
	w.expectLost(b)

	a, b = w.connect(w.open(2), w.open(3))
	w.startOperations(a, w.expose(b))
	w.startOperations(b, w.expose(a))
	w.fill(a)
	w.fill(b)
	w.close(a.rank, b.rank)
	assert.Empty(w, a.pending, "operations without Done")
	assert.Empty(w, b.pending, "operations without Done")
}

func closedPeer(w *world) {
	from, gone := w.open(0), w.open(1)
	w.close(gone)
	from.alert = btl.OnUrgent
	w.expectUnreachable(from, gone.name, gone.address)
}

func comeBack(w *world) {
	stayer := w.open(1)
	for round := range 4 {
		visitor := w.open(int32(round / 2 * 2)) // with a lower name, and a higher
		var near, far *lane
		if round%2 == 0 {
			near, far = w.connect(stayer, visitor)
		} else {
			far, near = w.connect(visitor, stayer)
		}
		w.converse(near, far)
		w.send(near, []byte("not for the successor"), 0)
		w.close(visitor)
		w.until("Lost on every lane", func() bool { return len(stayer.lanesTo(visitor.name)) == 0 })
	}
}

func noLeaks(w *world) {
	cycle := func() {
		a, b := w.pair()
		w.converse(a, b)
		w.startOperations(a, w.expose(b))
		c, _ := w.connect(a.rank, w.open(2))
		c.Close()
		w.dial(w.open(3), b.rank) // closed in mid-handshake
		w.close(w.ranks...)
		w.job++
	}
	cycle() // the runtime and libraries keep some of what they first use
	goroutines, files := runtime.NumGoroutine(), descriptors(w.T)
	for range 5 {
		cycle()
	}
	if !w.eventually(func() bool { return runtime.NumGoroutine() <= goroutines && descriptors(w.T) <= files }) {
		w.Errorf("goroutines went from %d to %d, descriptors from %d to %d",
			goroutines, runtime.NumGoroutine(), files, descriptors(w.T))
	}
}
