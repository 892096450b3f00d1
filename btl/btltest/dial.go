package btltest

import (
	"sync/atomic"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl"
)

func limitsAgree(w *world) {
	a, b := w.pair()
	limits := a.Limits()
	assert.NotEmpty(w, a.rank.Name())
	assert.NotContains(w, string(a.rank.address), string(commonSecret(w.job)))
	assert.GreaterOrEqual(w, limits.MaxPayload, btl.MinPayload)
	assert.Equal(w, limits.MaxPayload, b.Limits().MaxPayload)
	assert.Equal(w, limits.EagerLimit, b.Limits().EagerLimit)
	for _, l := range []*lane{a, b} {
		if l.Limits().MaxRDMA != 0 {
			assert.Implements(w, (*btl.RDMA)(nil), l.Endpoint)
			assert.Implements(w, (*btl.Memory)(nil), l.rank.Module)
		}
	}
	w.converse(a, b)
	assert.Equal(w, limits, a.Limits())
}

// paths returns the number of lanes that one plain dial makes.
func (w *world) paths() int {
	a, b := w.connect(w.open(100), w.open(101))
	// A slower path may connect later than the first.
	for n := 0; ; n = len(a.rank.lanes) {
		for range 8 {
			w.converse(a, b)
		}
		w.until("both sides to have the same lanes", func() bool { return len(a.rank.lanes) == len(b.rank.lanes) })
		if n == len(a.rank.lanes) {
			return n
		}
	}
}

// expectLanes checks that two ranks have had n lanes, and still have them.
func (w *world) expectLanes(a, b *lane, n int) {
	w.until("a lane on each path", func() bool { return len(a.rank.lanes) >= n && len(b.rank.lanes) >= n })
	w.converse(a, b)
	for _, l := range []*lane{a, b} {
		require.Equal(w, [2]int{n, n}, [2]int{len(l.rank.lanes), len(l.rank.lanesTo(l.peer))}, "lanes announced, and alive")
		require.Empty(w, l.rank.unreachable)
	}
}

func repeatedDials(w *world) {
	paths := w.paths()
	from, to := w.open(0), w.open(1)
	w.dial(from, to)
	a, b := w.connect(from, to)
	w.dial(from, to)
	w.dial(to, from)
	w.expectLanes(a, b, paths)
}

func simultaneousDials(w *world) {
	paths := w.paths()
	// The second dial meets the first at each stage of its handshake.
	for round := range int32(12) {
		first, second := w.open(round%2), w.open(1-round%2)
		w.dial(first, second)
		for range round / 2 {
			first.poll()
			second.poll()
		}
		a, b := w.connect(second, first)
		w.expectLanes(a, b, paths)
		w.close(first, second)
		w.job++
	}
}

func allPairs(w *world) {
	ranks := []*rank{w.open(0), w.open(1), w.open(2), w.open(3), w.open(4)}
	eachPair := func(do func(from, to *rank)) {
		for _, from := range ranks {
			for _, to := range ranks {
				if from != to {
					do(from, to)
				}
			}
		}
	}
	eachPair(w.dial)
	var ends [][2]*lane
	eachPair(func(from, to *rank) {
		a, b := w.meet(from, to)
		ends = append(ends, [2]*lane{a, b})
	})
	for i, end := range ends {
		w.send(end[0], noise(i, 100), 0)
	}
	for i, end := range ends {
		w.expect(end[1], noise(i, 100))
	}
}

// expectUnreachable dials, and accepts a refusal at once or later.
func (w *world) expectUnreachable(from *rank, peer btl.Name, address []byte) {
	lanes := len(from.lanes)
	if err := from.Dial(peer, address); err != nil {
		require.ErrorIs(w, err, btl.ErrUnreachable)
		return
	}
	w.until("Unreachable", func() bool { return len(from.unreachable) > 0 || len(from.lanes) > lanes })
	require.Zero(w, len(from.lanes)-lanes, "the dial made endpoints")
	require.Len(w, from.unreachable, 1)
	from.unreachable = nil
}

func malformedAddress(w *world) {
	from, to := w.open(0), w.open(1)
	w.expectUnreachable(from, to.name, nil)
	w.expectUnreachable(from, to.name, []byte{0xff})
	w.converse(w.connect(from, to))
}

func wrongSecret(w *world) {
	member := w.open(0)
	outsider := w.openAs(btl.Name{Job: w.job, Rank: 1}, func(uint64) []byte { return []byte("a secret that only this rank has") })
	w.expectUnreachable(outsider, member.name, member.address)
	w.expectUnreachable(member, outsider.name, outsider.address)
	w.converse(w.connect(w.open(2), member))
	assert.Empty(w, outsider.lanesTo(member.name))
	for _, l := range member.lanes {
		assert.NotEqual(w, outsider.name, l.peer)
	}
}

func unknownJob(w *world) {
	var added atomic.Bool
	host := w.openAs(btl.Name{Job: w.job}, func(job uint64) []byte {
		if job != w.job && !added.Load() {
			return nil
		}
		return commonSecret(job)
	})
	guest := w.openAs(btl.Name{Job: w.job + 1}, commonSecret)
	w.expectUnreachable(guest, host.name, host.address)
	w.expectUnreachable(host, guest.name, guest.address)
	// Two ranks that both have no secret do not thereby share one.
	stranger := w.openAs(btl.Name{Job: w.job + 2}, func(job uint64) []byte {
		if job != w.job+2 {
			return nil
		}
		return commonSecret(job)
	})
	w.expectUnreachable(stranger, host.name, host.address)
	require.Zero(w, len(host.lanes)+len(guest.lanes)+len(stranger.lanes), "endpoints")

	added.Store(true)
	w.converse(w.connect(guest, host))
}
