package pml

import (
	"maps"
	"slices"
	"weak"
)

// Handle names a request by index and generation, so a stale one names nothing. It is never 0.
type Handle uint64

// Generations are odd, so that they wrap round past 0.
const generation, nextGeneration = 1 << 32, 2 << 32

// requests is the table of all requests.
//
// One that has begun ends exactly once, and only when no module or peer can touch its
// buffer. Pending work has no index by peer or communicator: a loss or a revocation
// scans the table, which keeps that cost off every message. So the table shrinks after a burst.
type requests struct {
	e      *Engine
	all    []*request
	free   *request // a list of our own, since the collector empties a sync.Pool
	slack  int      // how many more may be released, net, before the table shrinks
	active int      // have begun and not ended
	moving int      // those of them that are past their match

	beyond   map[uint32]*request      // those that were in use when the table shrank past them
	shrinkAt int                      // the number in use at which slack is 0
	newest   Handle                   // no dropped request has had a later generation
	dropped  weak.Pointer[[]*request] // for the next burst, unless the collector comes first
	callbacks
}

// A table of more than minShrink requests shrinks when no more than one in shrinkRatio is in use.
const minShrink, shrinkRatio = 4096, 16

func (t *requests) get() (r *request) {
	t.slack++
	if r = t.free; r == nil {
		return t.grow()
	}
	t.free = r.nextFree
	return
}

func (t *requests) put(r *request) {
	r.operation = operation{}
	r.handle += nextGeneration
	r.nextFree, t.free = t.free, r
	if t.slack--; t.slack < 0 {
		t.e.progress.flag() // the call shrinks the table as it leaves
	}
}

func (t *requests) grow() (r *request) {
	for next := uint32(len(t.all)); t.beyond[next] != nil; next++ {
		t.all = append(t.all, t.beyond[next])
		delete(t.beyond, next)
	}
	if spare := t.dropped.Value(); spare != nil && len(*spare) > 0 {
		last := len(*spare) - 1
		r, *spare = (*spare)[last], (*spare)[:last]
	} else {
		r = &request{e: t.e}
		r.node.owner = r
	}
	r.handle = (t.newest + nextGeneration) | generation | Handle(len(t.all))
	t.all = append(t.all, r)
	t.planShrink()
	return r
}

func (t *requests) planShrink() {
	used, size := t.slack+t.shrinkAt, len(t.all)+len(t.beyond)
	if t.shrinkAt = 0; size > minShrink {
		t.shrinkAt = size / shrinkRatio
	}
	t.slack = used - t.shrinkAt
}

func (t *requests) shrink() {
	keep, beyond, spare := min(2*(t.slack+t.shrinkAt)+minShrink/4, len(t.all)), map[uint32]*request{}, t.dropped.Value()
	if spare == nil {
		spare = new([]*request)
		t.dropped = weak.Make(spare)
	}
	t.free = nil
	t.each(func(r *request) {
		r.nextFree = nil
		switch i, free := uint32(r.handle), r.state == unused && r.comm == nil; {
		case int(i) >= keep && free:
			t.newest, *spare = max(t.newest, r.handle&^(generation-1)), append(*spare, r)
		case int(i) >= keep:
			beyond[i] = r
		case free:
			r.nextFree, t.free = t.free, r
		}
	})
	t.all, t.beyond = slices.Clone(t.all[:keep]), beyond
	t.planShrink()
}

func (t *requests) find(h Handle) (r *request) {
	if i := uint32(h); int(i) < len(t.all) {
		r = t.all[i]
	} else if r = t.beyond[i]; r == nil {
		return nil
	}
	if r.handle != h || r.state == unused {
		return nil
	}
	return r
}

// held returns the request that the program holds by h, or nil.
func (t *requests) held(h Handle) *request {
	if r := t.find(h); r != nil && !r.freed {
		return r
	}
	return nil
}

func (t *requests) each(visit func(*request)) {
	for _, part := range [...][]*request{t.all, slices.Collect(maps.Values(t.beyond))} {
		for _, r := range part {
			visit(r)
		}
	}
}

func (t *requests) eachActive(visit func(*request)) {
	t.each(func(r *request) {
		if r.state.active() {
			visit(r)
		}
	})
}
