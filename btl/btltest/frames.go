package btltest

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl"
)

func frameSizes(w *world) {
	a, b := w.pair()
	limit := a.Limits().MaxPayload
	sizes := []int{limit, limit - 1, limit}
	for n := range 260 {
		sizes = append(sizes, n)
	}
	for n := 512; n < limit; n *= 2 {
		sizes = append(sizes, n-1, n, n+1)
	}
	for range 2 {
		for i, n := range sizes {
			w.send(a, noise(i, n), 0)
			w.expect(b, noise(i, n))
		}
		a, b = b, a
	}
}

func oversizeFrame(w *world) {
	a, b := w.pair()
	for _, n := range []int{a.Limits().MaxPayload + 1, math.MaxInt} {
		_, err := a.Reserve(n)
		require.ErrorIs(w, err, btl.ErrTooLarge)
		w.converse(a, b)
	}
}

// awkwardFrames returns many frames of mixed sizes, whose bytes a ring might take
// for its own flags, lengths or sequence numbers on a later pass.
func awkwardFrames(seed uint64, limit int) (frames [][]byte) {
	random := rand.New(rand.NewPCG(seed, 0))
	for i, total := 0, 0; i < 10_000 && total < 16<<20; i++ {
		n := random.IntN(130)
		if random.IntN(8) == 0 {
			n = limit >> random.IntN(8)
			n -= random.IntN(n/2 + 1)
		}
		var word [8]byte
		switch small := random.Uint64N(300); random.IntN(6) {
		case 0:
			binary.LittleEndian.PutUint64(word[:], math.MaxUint64)
		case 1:
			binary.LittleEndian.PutUint64(word[:], small)
		case 2:
			binary.LittleEndian.PutUint64(word[:], small<<32|random.Uint64N(300))
		case 3:
			binary.LittleEndian.PutUint64(word[:], uint64(i)+small)
		case 4:
			binary.LittleEndian.PutUint64(word[:], random.Uint64())
		}
		frame := bytes.Repeat(word[:], n/8+1)[:n]
		if n > 0 {
			frame[random.IntN(n)] = byte(i) // tells frames, and their parts, apart
		}
		frames = append(frames, frame)
		total += n
	}
	return frames
}

func longStreams(w *world) {
	a, b := w.pair()
	out, back := awkwardFrames(1, a.Limits().MaxPayload), awkwardFrames(2, a.Limits().MaxPayload)
	n := min(len(out), len(back))
	for i := range n {
		flags := btl.Flags(i/7) & (btl.Urgent | btl.Batch)
		w.send(a, out[i], flags)
		w.send(b, back[i], flags)
		// In the second half the receivers keep up, and so look at stale bytes.
		if i > n/2 {
			a.rank.poll()
			b.rank.poll()
		}
	}
	w.expect(b, out[:n]...)
	w.expect(a, back[:n]...)
	w.converse(a, b)
}

func backPressure(w *world) {
	a, b := w.pair()
	for range 3 {
		sent := w.fill(a)
		_, err := a.Reserve(a.Limits().MaxPayload + 1)
		require.ErrorIs(w, err, btl.ErrTooLarge, "no wait makes room for an oversize frame")
		w.until("Writable", func() bool { return !a.busy })
		largest := noise(0, a.Limits().MaxPayload)
		w.send(a, largest, 0)
		w.expect(b, append(sent, largest)...)
	}
	w.converse(a, b)
}

func batches(w *world) {
	a, b := w.pair()
	frames := [][]byte{noise(1, 10), {}, noise(2, 300)}
	burst := func() {
		for _, frame := range frames {
			w.send(a, frame, btl.Batch)
		}
	}
	burst()
	a.rank.poll()
	a.rank.sleep(btl.OnUrgent)
	w.expect(b, frames...)

	burst()
	w.send(a, []byte("last"), 0)
	w.expect(b, append(frames, []byte("last"))...)

	w.send(a, []byte("lone"), 0)
	w.expect(b, []byte("lone"))
}

func callbacksSend(w *world) {
	a, b := w.pair()
	b.echo()
	frames := awkwardFrames(3, a.Limits().MaxPayload)
	frames = frames[:len(frames)/4]
	for _, frame := range frames {
		w.send(a, frame, 0)
	}
	w.expect(a, frames...)

	third := w.open(2)
	b.onFrame = func([]byte) { assert.NoError(w, b.rank.Dial(third.name, third.address)) }
	b.rank.onConnected = func(l *lane) {
		if l.peer == third.name {
			assert.NoError(w, l.trySend([]byte("from Connected"), 0))
		}
	}
	w.send(a, nil, 0)
	w.until("the dial from inside Frame", func() bool { return len(third.lanes) > 0 })
	w.expect(third.lanes[0], []byte("from Connected"))
}
