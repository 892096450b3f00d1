package btltest

import (
	"bytes"
	"math"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/segment"
)

// verb is btl.RDMA.Get or btl.RDMA.Put.
type verb = func(ep btl.RDMA, local, key []byte, offset int, op btl.Op) error

func verbs() []verb { return []verb{btl.RDMA.Get, btl.RDMA.Put} }

// withRDMA runs a check from each end of a lane that offers RDMA.
func withRDMA(check func(w *world, origin, target *lane)) func(*world) {
	return func(w *world) {
		a, b := w.pair()
		for range 2 {
			if a.Limits().MaxRDMA > 0 {
				check(w, a, b)
			}
			w.converse(a, b)
			a, b = b, a
		}
	}
}

// register opens buf to peers, and returns its key and the way to undo that.
func (w *world) register(r *rank, buf []byte) (key []byte, deregister func()) {
	const prefix = "header"
	memory := r.Module.(btl.Memory)
	region, key, err := memory.Register(w.pin(buf), []byte(prefix))
	require.NoError(w, err)
	key, appended := bytes.CutPrefix(key, []byte(prefix))
	require.True(w, appended, "Register must append to its argument")
	require.LessOrEqual(w, len(key), btl.MaxKey)
	return key, func() { memory.Deregister(region) }
}

// start begins an operation on a pinned buffer.
func (l *lane) start(do verb, local, key []byte, offset int) (btl.Op, error) {
	l.lastOp += 1<<56 + 1 // a module must keep all 64 bits
	op, borrowed := l.lastOp, bytes.Clone(key)
	err := do(l.Endpoint.(btl.RDMA), local, borrowed, offset, op)
	clear(borrowed)
	if err == nil {
		l.pending[op] = true
	}
	return op, err
}

// transfer runs an operation to its end.
func (w *world) transfer(l *lane, do verb, local, key []byte, offset int) error {
	op, err := l.start(do, w.pin(local), key, offset)
	if err != nil {
		return err
	}
	w.until("Done", func() bool { return !l.pending[op] })
	return l.results[op]
}

func (w *world) expectBytes(want, got []byte, what string) {
	w.Helper()
	require.True(w, bytes.Equal(want, got), "wrong bytes in %s", what)
}

func getAndPut(w *world, origin, target *lane) {
	const margin = 67
	limit := min(origin.Limits().MaxRDMA, 2<<20+1)
	for i, n := range []int{0, 1, 7, 4096, origin.Limits().MaxPayload + 1, limit} {
		n = min(n, limit)
		for _, offset := range []int{0, 13, margin} {
			remote, local := noise(i, n+3*margin), noise(i+100, n+2*margin)
			wantRemote, wantLocal := bytes.Clone(remote), bytes.Clone(local)
			key, deregister := w.register(target.rank, remote[margin:][:n+margin])

			require.NoError(w, w.transfer(origin, btl.RDMA.Get, local[margin:][:n], key, offset))
			copy(wantLocal[margin:][:n], wantRemote[margin+offset:])
			w.expectBytes(wantLocal, local, "and around the buffer of a Get")

			require.NoError(w, w.transfer(origin, btl.RDMA.Put, local[1:][:n], key, offset))
			copy(wantRemote[margin+offset:][:n], wantLocal[1:])
			w.expectBytes(wantRemote, remote, "and around the region of a Put")
			deregister()
		}
	}
}

// keptMemory ends with a new segment, which may well have the address and descriptor of the old.
func keptMemory(w *world, origin, target *lane) {
	keeper, ok := target.rank.Module.(btl.Keeper)
	if !ok {
		return
	}
	const offset = 4099
	n := min(origin.Limits().MaxRDMA, 300_000)
	for round := range 2 {
		mapped, _, err := segment.New(offset + n)
		s := btl.Segment(mapped)
		require.NoError(w, err)
		both := func(seed int) {
			key, deregister := w.register(target.rank, s.Data[offset:])
			defer deregister()
			require.NoError(w, w.transfer(origin, btl.RDMA.Put, noise(seed, n), key, 0))
			w.expectBytes(noise(seed, n), s.Data[offset:], "a segment")
			copy(s.Data[offset:], noise(seed+10, n))
			got := make([]byte, n)
			require.NoError(w, w.transfer(origin, btl.RDMA.Get, got, key, 0))
			w.expectBytes(noise(seed+10, n), got, "the buffer of a Get from a segment")
		}
		keeper.Forget(s) // which it does not know
		require.NoError(w, keeper.Keep(s))
		both(2 * round)
		keeper.Forget(s)
		both(2*round + 1)
		require.NoError(w, segment.Release(segment.Segment(s)))
	}
}

// manyOperations also shows that RDMA is never busy, even when frames are.
func manyOperations(w *world, origin, target *lane) {
	const count = 1000
	n := min(origin.Limits().MaxRDMA, 1500)
	source, fetched, stored := noise(1, count*n), w.pin(make([]byte, count*n)), make([]byte, count*n)
	sourceKey, deregisterSource := w.register(target.rank, source)
	storedKey, deregisterStored := w.register(target.rank, stored)
	frames := w.fill(origin)
	for at := 0; at < count*n; at += n {
		_, err := origin.start(btl.RDMA.Get, fetched[at:at+n], sourceKey, at)
		require.NoError(w, err)
		_, err = origin.start(btl.RDMA.Put, source[at:at+n], storedKey, at)
		require.NoError(w, err)
	}
	w.until("Done for every operation", func() bool { return len(origin.pending) == 0 })
	for _, err := range origin.results {
		require.NoError(w, err)
	}
	w.expectBytes(source, fetched, "the buffers of the Gets")
	w.expectBytes(source, stored, "the region of the Puts")
	w.expect(target, frames...)
	deregisterSource()
	deregisterStored()
}

func outOfBounds(w *world, origin, target *lane) {
	const size = 100
	remote := noise(1, 3*size)
	key, deregister := w.register(target.rank, remote[size:2*size])
	for _, do := range verbs() {
		for _, c := range []struct{ offset, n int }{
			{0, size + 1}, {1, size}, {size, 1}, {-1, 1}, {1 << 30, 1}, {math.MaxInt, 2}, {math.MinInt, 2},
		} {
			if c.n <= origin.Limits().MaxRDMA {
				local := noise(2, c.n)
				require.ErrorIs(w, w.transfer(origin, do, local, key, c.offset), btl.ErrBounds, "%d bytes at %d", c.n, c.offset)
				w.expectBytes(noise(2, c.n), local, "the buffer of a failed operation")
			}
		}
	}
	w.expectBytes(noise(1, 3*size), remote, "and around the region")
	require.NoError(w, w.transfer(origin, btl.RDMA.Get, make([]byte, 1), key, size-1))
	deregister()
}

func overMaxRDMA(w *world, origin, target *lane) {
	limit := origin.Limits().MaxRDMA
	if int64(limit) >= 1<<36 {
		return // no buffer is over such a limit
	}
	// The region is as large as the buffer if that is cheap. If not, both errors apply.
	local, remote := untouched(w.T, limit+1), make([]byte, min(limit+1, 1<<20))
	key, deregister := w.register(target.rank, remote)
	for _, do := range verbs() {
		_, err := origin.start(do, local, key, 0)
		if len(remote) < len(local) {
			require.True(w, isAny(err, btl.ErrTooLarge, btl.ErrBounds), "got %v", err)
		} else {
			require.ErrorIs(w, err, btl.ErrTooLarge)
		}
	}
	require.NoError(w, w.transfer(origin, btl.RDMA.Get, make([]byte, 1), key, 0))
	deregister()
}

// rdmaWakes arms before the Get or Put, whose Done is then work that needs a Wake.
func rdmaWakes(w *world, origin, target *lane) {
	n := min(origin.Limits().MaxRDMA, 4<<20)
	key, deregister := w.register(target.rank, noise(1, n))
	for _, do := range verbs() {
		w.doze(origin.rank, target.rank)
		local := noise(1, n)
		require.NoError(w, w.transfer(origin, do, local, key, 0))
		w.expectBytes(noise(1, n), local, "the local buffer")
	}
	deregister()
}

// callbacksTransfer plays a rendezvous, each step from the callback of the last.
func callbacksTransfer(w *world, origin, target *lane) {
	n := min(origin.Limits().MaxRDMA, 100_000)
	remote, local := w.pin(noise(1, n)), w.pin(make([]byte, n))
	memory := target.rank.Module.(btl.Memory)
	finished := false
	target.onFrame = func([]byte) {
		region, key, err := memory.Register(remote, nil)
		assert.NoError(w, err)
		assert.NoError(w, target.trySend(key, 0))
		target.onFrame = func([]byte) {
			memory.Deregister(region)
			finished = true
		}
	}
	origin.onFrame = func(key []byte) {
		key = bytes.Clone(key)
		_, err := origin.start(btl.RDMA.Get, local, key, 0)
		assert.NoError(w, err)
		origin.onDone = func() {
			slices.Reverse(local)
			_, err := origin.start(btl.RDMA.Put, local, key, 0)
			assert.NoError(w, err)
			origin.onDone = func() { assert.NoError(w, origin.trySend(nil, 0)) }
		}
	}
	w.send(origin, nil, 0)
	w.until("the rendezvous", func() bool { return finished })
	slices.Reverse(remote)
	w.expectBytes(noise(1, n), remote, "the region")
	origin.onFrame, origin.onDone, target.onFrame = nil, nil, nil
}
