//go:build !portable

package shm

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

// heapRing is on the Go heap, where the race detector sees it.
func heapRing() (*writer, *reader, geometry) {
	g := geometry{Cell: 64, Ring: minRing}
	segment := make([]byte, g.segmentBytes())
	w, _ := ringsAt(segment, g, 0)
	_, r := ringsAt(segment, g, 1)
	return &w, &r, g
}

func TestRingCarriesFramesBetweenGoroutines(t *testing.T) {
	w, r, g := heapRing()
	const frames = 3000
	sizes := func() func() int {
		random := rand.New(rand.NewPCG(1, 2))
		return func() int { return random.IntN(g.maxPayload()+1) >> random.IntN(10) }
	}
	go func() {
		next := sizes()
		for i := range frames {
			n := next()
			for !w.fits(n) {
				runtime.Gosched()
			}
			copy(w.payload(n), bytes.Repeat([]byte{byte(i)}, n))
			w.commit()
		}
	}()
	next := sizes()
	for i := range frames {
		for r.empty() {
			runtime.Gosched()
		}
		require.Equal(t, bytes.Repeat([]byte{byte(i)}, next()), r.take(int(r.peek())))
		if r.pos >= r.returnAt {
			r.giveBack()
		}
	}
}

func TestOldPayloadNeverPassesForAStamp(t *testing.T) {
	w, r, g := heapRing()
	pass := func(n int, fill func(payload []byte)) {
		require.True(t, w.fits(n))
		fill(w.payload(n))
		w.commit()
		require.EqualValues(t, n, r.peek())
		if r.take(n); r.pos >= r.returnAt {
			r.giveBack()
		}
		require.True(t, r.empty(), "a frame from nowhere at %d", r.pos)
	}
	for w.pos < w.size() {
		pass(g.maxPayload(), func(payload []byte) {
			for at := int(g.Cell); at < len(payload); at += int(g.Cell) {
				binary.NativeEndian.PutUint64(payload[at-stampSize:], mark(w.pos+uint64(at)+w.size()))
			}
		})
	}
	for w.pos < 2*w.size() {
		pass(1, func([]byte) {})
	}
}
