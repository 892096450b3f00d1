package comm

import (
	"context"
	"sync/atomic"

	"github.com/rankwire/rankwire/internal/mem/bulk"
	"github.com/rankwire/rankwire/internal/rank/coll"
)

// Building the schedule of a small collective takes as long as its messages, and programs
// repeat a few shapes. So a communicator keeps those schedules. Each works on buffers of its
// own, and so serves whichever the program passes, and holds on to none of them.

const (
	// maxCached is the most bytes that are quicker to copy in and out than to build a schedule for.
	maxCached = 2 << 10
	cacheWays = 8
)

type cache struct {
	busy    uint32
	entries [cacheWays]*cached
	last    uint // the entry that was last used
	victim  uint
}

type cached struct {
	Shape
	op       *coll.Op
	builder  *coll.Builder
	dst, src []byte
}

func (e *cached) fits(k *Collective) bool {
	return e.Kind == k.Kind && e.Bytes == k.Bytes && e.Root == k.Root && e.Element == k.Element && e.op == k.Op
}

// RunOn is Run with the buffers apart from k. If k has none, they need not be on the heap.
func (c *Comm) RunOn(ctx context.Context, k *Collective, dst, src []byte) (err error) {
	if len(k.Dst)+len(k.Src) > maxCached || k.Irregular != nil {
		return c.run(ctx, k, c.build(k))
	}
	t := &c.cache
	if atomic.SwapUint32(&t.busy, 1) != 0 {
		t = new(cache) // another goroutine is in a collective
	}
	e := t.entries[t.last%cacheWays]
	if e == nil || !e.fits(k) {
		e = c.lookUp(t, k, len(dst), len(src))
	}
	if ctx != nil || e.builder.Timed || c.World.Settings.Check {
		err = c.admit(ctx, k, e.builder, nil)
	}
	if len(src) > 0 {
		copy(e.src, src)
	}
	if err == nil {
		err = c.PML.Run(ctx, &e.builder.Schedule)
	}
	if err == nil && len(dst) > 0 {
		copy(dst, e.dst)
	}
	if bulk.StoresInOrder {
		t.busy = 0 // as for the engine's lock, an atomic store would show in the latency
	} else {
		atomic.StoreUint32(&t.busy, 0)
	}
	return err
}

func (c *Comm) lookUp(t *cache, k *Collective, dstBytes, srcBytes int) *cached {
	for i, e := range &t.entries {
		if e != nil && e.fits(k) {
			t.last = uint(i)
			return e
		}
	}
	t.last, t.victim = t.victim, (t.victim+1)%cacheWays
	e := t.entries[t.last]
	if e == nil {
		e = new(cached)
		t.entries[t.last] = e
	} else {
		c.World.builders.Put(e.builder)
	}
	b := c.builder(k.Element)
	*e = cached{k.Shape, k.Op, b, b.Take(dstBytes), b.Take(srcBytes)}
	c.addSteps(b, k.Shape, k.Op, e.dst, e.src)
	b.Trim()
	return e
}
