//go:build !portable

package shm

import (
	"math"
	"math/bits"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rankwire/rankwire/internal/mem/bulk"
)

// A large frame is written either through the writer's cache, or past it to memory. The
// first is about twice as fast if the two CPUs share a cache, and the second if they do not.
// The scheduler, or the host of a virtual machine, can change that at any time. So for each
// power of two of sizes the writer tries both now and then, and both sides time their copies.

const (
	// largeFrame is where the copy starts to take longer than the stamp's way to the reader.
	largeFrame  = 1 << 10
	sizeClasses = 6

	// A probe is a trial of the other way and then one of the current way. The first frame
	// of a trial finds the lines as the last left them, and is not timed.
	trialFrames = 4
	// Probes start often, and end up at under 1% of the frames.
	firstPeriod, lastPeriod = 32, 512
	// Where frames are rarer, so that they cannot be what takes the time, probes go by the clock.
	maxProbeGap = 4 * time.Millisecond
)

// The flags in a stamp's length.
const (
	timedFlag    = 1 << 23
	bypassedFlag = 1 << 22
)

// route is how a frame is written.
type route uint8

const (
	cached route = iota
	bypassed
	routes
)

func sizeClass(n int) int { return min(bits.Len(uint(n/largeFrame)), sizeClasses) - 1 }

// cost is the time of a copy, in nanoseconds for 64 KiB.
type cost = uint32

// timings are the costs of the last trial. Noise only adds, so the least counts.
type timings [trialFrames - 1]cost

func (t *timings) add(took time.Duration, n int) cost {
	copy(t[1:], t[:])
	t[0] = cost(min(max(took<<16/time.Duration(n), 1), math.MaxInt32))
	return t.least()
}

// least is 0 until a trial is complete.
func (t *timings) least() cost { return slices.Min(t[:]) }

// readCosts is what the reader tells the writer.
type readCosts [routes]atomic.Uint32

// router chooses the route for one size class.
type router struct {
	current        route
	frames, period int
	probedAt       time.Duration
	writes         [routes]timings
}

// next returns the route of a frame, and whether to time it.
func (r *router) next(reads *readCosts, now func() time.Duration) (_ route, timed bool) {
	if r.frames++; r.frames >= r.period || r.frames%firstPeriod == 0 && now()-r.probedAt > maxProbeGap {
		r.frames, r.period, r.probedAt = 0, min(max(2*r.period, firstPeriod), lastPeriod), now()
	}
	switch {
	case r.frames < trialFrames:
		return r.current ^ 1, r.frames > 0
	case r.frames < 2*trialFrames:
		return r.current, r.frames > trialFrames
	case r.frames&(r.frames-1) == 0: // again later, since the reader may be far behind
		own, other := r.cost(r.current, reads), r.cost(r.current^1, reads)
		if other > 0 && other < own-own/8 {
			r.current ^= 1
		}
	}
	return r.current, false
}

// cost is 0 if it is not known.
func (r *router) cost(by route, reads *readCosts) cost {
	if write, read := r.writes[by].least(), reads[by].Load(); write > 0 && read > 0 {
		return write + read
	}
	return 0
}

// largeWrite is the state of a module between the Reserve and the Commit of a large frame.
type largeWrite struct {
	staged  []byte // the start of a frame that is to bypass the cache, as the engine writes it
	route   route
	timed   bool
	started time.Duration
}

func (m *module) now() time.Duration { return time.Since(m.opened) }

func (ep *endpoint) reserveLarge(n int) []byte {
	w, l, class := &ep.out, &ep.m.large, sizeClass(n)
	if l.route, l.timed = ep.m.route, false; l.route == routes {
		l.route, l.timed = ep.routers[class].next(&w.readCosts[class], ep.m.now)
	}
	if l.timed {
		l.started = ep.m.now()
	}
	if w.bypassing = l.route == bypassed; !w.bypassing {
		w.claim()
		return w.payload(n)
	}
	l.staged = slices.Grow(l.staged[:0], n)[:n]
	return l.staged
}

// Fill spares a frame that bypasses the cache its way through the stage.
func (ep *endpoint) Fill(dst, src []byte) {
	w, l := &ep.out, &ep.m.large
	head := int(w.cellMask) + 1 - stampSize
	switch header := w.length - len(dst); {
	case len(l.staged) > 0 && header <= head:
		src = src[copy(l.staged[header:head], src):]
		l.staged = l.staged[:head]
		w.bypass(head, src)
	case len(src) >= bulk.Uncached:
		bulk.Copy(dst, src)
	default:
		copy(dst, src)
	}
}

// bypass fills the reserved frame from its second cell on. The rest of its last cell is ours too.
func (w *writer) bypass(head int, src []byte) {
	n := w.length - head
	bulk.Bypass(w.payload(head + (n+int(w.cellMask))&^int(w.cellMask))[head:], src[:n])
}

// finishLarge comes before the frame's commit.
func (ep *endpoint) finishLarge() {
	w, l := &ep.out, &ep.m.large
	if frame, head := w.payload(w.length), int(w.cellMask)+1-stampSize; len(l.staged) > 0 {
		if len(l.staged) > head {
			w.bypass(head, l.staged[head:])
		}
		copy(frame, l.staged[:head])
		l.staged = l.staged[:0]
	}
	if l.timed {
		fence()
		ep.routers[sizeClass(w.length)].writes[l.route].add(ep.m.now()-l.started, w.length)
		w.length |= timedFlag | int(l.route)*bypassedFlag
	}
}

// deliverTimed is for a frame whose length, with its flags, is over the max payload.
func (ep *endpoint) deliverTimed(flagged uint64) (enough bool) {
	n := int(flagged % bypassedFlag)
	if flagged&timedFlag == 0 || n < largeFrame || n > ep.limits.MaxPayload {
		ep.damaged(flagged)
		return true
	}
	class, by, start := sizeClass(n), flagged/bypassedFlag&1, ep.m.now()
	enough = ep.handler.Frame(ep.in.take(n))
	ep.in.readCosts[class][by].Store(ep.reads[class][by].add(ep.m.now()-start, n))
	return enough
}
