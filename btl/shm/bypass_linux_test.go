//go:build !portable

package shm

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func stopped() time.Duration { return 0 }

// share sends frames whose copies take the given times, and returns how many of 1 went by a route.
func share(r *router, reads *readCosts, by route, write, read [routes]time.Duration) float64 {
	const frames, size = 20_000, 4096
	var timings [routes]timings
	count := 0
	for i := range frames {
		used, timed := r.next(reads, stopped)
		if used == by {
			count++
		}
		if timed {
			noise := time.Duration(i % 3 / 2 * 50_000) // an interrupt in every third
			r.writes[used].add(write[used]+noise, size)
			reads[used].Store(timings[used].add(read[used], size))
		}
	}
	return float64(count) / frames
}

func TestRouterFollowsTheSumOfBothCopiesAsCPUsMove(t *testing.T) {
	var r router
	var reads readCosts
	assert.Greater(t, share(&r, &reads, cached, [routes]time.Duration{200, 400}, [routes]time.Duration{200, 400}), 0.985)
	assert.Greater(t, share(&r, &reads, bypassed, [routes]time.Duration{200, 400}, [routes]time.Duration{900, 400}), 0.95)
	assert.Greater(t, share(&r, &reads, cached, [routes]time.Duration{100, 900}, [routes]time.Duration{500, 400}), 0.95)
}

func TestRouterStaysWhileTheReaderHasNotAnswered(t *testing.T) {
	var r router
	var reads readCosts
	for range 1000 {
		if by, timed := r.next(&reads, stopped); timed {
			r.writes[by].add(time.Duration(2-by)*1000, 4096)
		}
	}
	assert.Equal(t, cached, r.current)
}

func TestRouterProbesSoonAfterAPause(t *testing.T) {
	r := router{frames: 2 * trialFrames, period: lastPeriod}
	var used []route
	for range firstPeriod {
		by, _ := r.next(new(readCosts), func() time.Duration { return time.Second })
		used = append(used, by)
	}
	assert.Contains(t, used, bypassed)
}

type lastFrame struct {
	btl.Handler
	frame []byte
}

func (l *lastFrame) Frame(frame []byte) bool { l.frame = bytes.Clone(frame); return false }

func TestLargeFramesArriveWholeByEitherRoute(t *testing.T) {
	for _, fixed := range []route{cached, bypassed, routes} {
		w, r, g := heapRing()
		got, random := new(lastFrame), rand.NewChaCha8([32]byte{})
		ep := &endpoint{
			out: *w, in: *r, handler: got, limits: btl.Limits{MaxPayload: g.maxPayload()},
			m: &module{route: fixed, opened: time.Now()}, peerMailbox: new(mailbox),
		}
		for i := range 3000 {
			want := make([]byte, 200+random.Uint64()%uint64(g.maxPayload()-199))
			_, _ = random.Read(want)
			frame, err := ep.Reserve(len(want))
			require.NoError(t, err)
			header := []int{0, 24, 56, 57, 200, len(want)}[i%6]
			copy(frame, want[:header])
			ep.Fill(frame[header:], append(want[header:len(want):len(want)], "more"...))
			ep.Commit(0)
			ep.deliver(ep.in.peek())
			require.True(t, bytes.Equal(want, got.frame), "frame %d, of %d bytes, by route %d", i, len(want), fixed)
			require.True(t, ep.in.empty())
		}
		assert.Equal(t, fixed == routes, ep.routers[2].cost(bypassed, &ep.out.readCosts[2]) > 0, "both copies are timed, unless the route is fixed")
	}
}
