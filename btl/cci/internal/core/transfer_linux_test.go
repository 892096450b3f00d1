package core

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

func TestRendezvousWorksAsTheVeryFirstMessage(t *testing.T) {
	onBoth(t, func(w *world) {
		a, b := w.pair()
		source, got := noise(1, 3<<20), make([]byte, 3<<20)
		b.onMessage = func(message []byte) {
			key, err := wire.ParseKey(message)
			require.NoError(w, err)
			require.NoError(w, b.Start(RMA{Local: got, Key: key, Completion: []byte("fetched")}))
		}
		_, key := a.ep.Register(source)
		w.send(a, key.Append(nil))
		w.until("the completion message", func() bool { return len(a.messages) > 0 })
		assert.Equal(w, "fetched", string(a.messages[0]))
		assert.True(w, bytes.Equal(source, got))
	})
}

func TestCompletionMessageFollowsTheDataAndOnlySuccess(t *testing.T) {
	onBoth(t, func(w *world) {
		a, b := w.pair()
		source, window := noise(1, 5<<20), make([]byte, 5<<20)
		_, key := b.ep.Register(window)
		var seen []string
		b.onMessage = func(message []byte) {
			assert.True(w, bytes.Equal(source, window))
			seen = append(seen, string(message))
		}
		outcomes := w.run(a,
			RMA{Write: true, Local: source, Key: key, Offset: 1, Completion: []byte("denied")},
			RMA{Write: true, Local: source, Key: key, Completion: []byte("written")})
		assert.Equal(w, []error{btl.ErrBounds, nil}, outcomes)
		w.until("the completion message", func() bool { return len(seen) > 0 })
		assert.Equal(w, []string{"written"}, seen)
	})
}

func TestFencedWriteWaitsForAnEarlierRead(t *testing.T) {
	onBoth(t, func(w *world) {
		a, b := w.pair()
		const size = 8 << 20
		window, got := noise(1, size), make([]byte, size)
		_, key := b.ep.Register(window)
		w.run(a, RMA{Local: got, Key: key}, RMA{Write: true, Fence: true, Local: []byte("new"), Key: key, Offset: size - 3})
		assert.True(w, bytes.Equal(noise(1, size), got))
		assert.Equal(w, "new", string(window[size-3:]))
	})
}

func TestOnlyALiveKeyOpensARegion(t *testing.T) {
	onBoth(t, func(w *world) {
		a, b := w.pair()
		old, stale := b.ep.Register(make([]byte, 8))
		b.ep.Deregister(old)
		window := []byte("original")
		_, key := b.ep.Register(window)
		b.ep.Deregister(old) // must not end the slot's new registration
		guessed, absent := key, key
		guessed.Token[15]++
		absent.Slot = math.MaxUint32
		for _, op := range []RMA{{Key: stale}, {Key: guessed}, {Key: absent}, {Key: key, Offset: math.MaxInt}} {
			write := op
			op.Local, write.Local, write.Write = make([]byte, 8), []byte("intruder"), true
			assert.Equal(w, []error{btl.ErrBounds, btl.ErrBounds}, w.run(a, op, write))
			assert.Equal(w, make([]byte, 8), op.Local)
		}
		got := make([]byte, 8)
		assert.Equal(w, []error{nil}, w.run(a, RMA{Local: got, Key: key}))
		assert.Equal(w, "original", string(got))
	})
}

func TestMemoryIsNotTouchedAfterDeregister(t *testing.T) {
	onBoth(t, func(w *world) {
		a, b := w.pair()
		const size = 48 << 20 // more than sockets hold
		for _, write := range []bool{false, true} {
			window, local := bytes.Repeat([]byte{1}, size), bytes.Repeat([]byte{2}, size)
			region, key := b.ep.Register(window)
			a.outcomes = nil
			require.NoError(w, a.Start(RMA{Write: write, Local: local, Key: key}))
			w.until("the first bytes", func() bool { return window[0] == local[0] })
			b.ep.Deregister(region)
			clear(window)
			w.until("the outcome", func() bool { return len(a.outcomes) > 0 })
			assert.Equal(w, []error{btl.ErrBounds}, a.outcomes)
			assert.Equal(w, size, bytes.Count(window, []byte{0}))
			assert.Equal(w, -1, bytes.IndexByte(local, 0))
		}
		w.converse(a, b)
	})
}

func TestDataIsNeverScrambled(t *testing.T) {
	onBoth(t, func(w *world) {
		from, to := w.open(), w.open()
		weather, random := rand.New(rand.NewPCG(1, 0)), rand.New(rand.NewPCG(2, 0))
		a, b := w.connect(from, to, w.relay(to.at, func(wire.Kind) int {
			if w.protocol == "tcp" {
				return 1
			}
			return []int{0, 0, 2, 1, 1, 1, 1, 1, 1, 1}[weather.IntN(10)]
		}))
		const rounds, slot = 60, 200 << 10
		source := noise(0, rounds*slot)
		type direction struct {
			from, to                *events
			readable, writable      wire.Key
			read, written, expected []byte
			messages                [][]byte
		}
		directions := []*direction{{from: a, to: b}, {from: b, to: a}}
		for _, d := range directions {
			d.read, d.written, d.expected = make([]byte, len(source)), make([]byte, len(source)), make([]byte, len(source))
			_, d.readable = d.to.ep.Register(source)
			_, d.writable = d.to.ep.Register(d.written)
		}
		for i := range rounds {
			for _, d := range directions {
				at, n := i*slot, random.IntN(slot>>random.IntN(12))
				copy(d.expected[at:], source[at:at+n])
				require.NoError(w, d.from.Start(RMA{Local: d.read[at : at+n], Key: d.readable, Offset: at}))
				require.NoError(w, d.from.Start(RMA{Write: true, Local: source[at : at+n], Key: d.writable, Offset: at}))
				d.messages = append(d.messages, noise(i, n%a.MaxSend()))
				w.send(d.from, d.messages[i])
			}
		}
		for _, d := range directions {
			w.until("everything", func() bool { return len(d.from.outcomes) == 2*rounds && len(d.to.messages) == rounds })
		}
		for _, d := range directions {
			assert.Equal(w, make([]error, 2*rounds), d.from.outcomes)
			assert.True(w, bytes.Equal(d.expected, d.read) && bytes.Equal(d.expected, d.written))
			assert.Equal(w, d.messages, d.to.messages)
		}
	})
}

func TestCloseDeliversThoughTheLastRecordsAreLost(t *testing.T) {
	onBoth(t, func(w *world) {
		from, to := w.open(), w.open()
		losses := map[wire.Kind]int{}
		if w.protocol == "udp" {
			losses = map[wire.Kind]int{wire.KindMessage: 2, wire.KindGoodbye: 2}
		}
		a, b := w.connect(from, to, w.relay(to.at, func(kind wire.Kind) int {
			losses[kind]--
			return min(1, max(0, -losses[kind]))
		}))
		w.send(b, []byte("last words"))
		b.Close()
		w.until("both sides to let go", func() bool { return a.closed > 0 && from.conns.Len()+to.conns.Len() == 0 })
		assert.Equal(w, [][]byte{[]byte("last words")}, a.messages)
		assert.ErrorIs(w, a.cause, btl.ErrClosed)
	})
}
