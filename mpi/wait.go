package mpi

import (
	"context"
	"errors"
	"iter"

	"github.com/rankwire/rankwire/pml"
)

// waitBatch is how many requests WaitAll handles under one lock. Each call clears room for them all.
const waitBatch = 16

// WaitAll waits for every request, even if some fail, and returns their errors joined.
func WaitAll(reqs ...Request) error {
	var errs []error
	var handles [waitBatch]pml.Handle
	for len(reqs) > 0 {
		c, n := reqs[0].c, 0
		for ; n < min(len(reqs), waitBatch) && reqs[n].c == c; n++ {
			handles[n] = reqs[n].handle
		}
		if c == nil {
			if n = 1; reqs[0].name != "" {
				errs = append(errs, reqs[0].void())
			}
		} else if i, err := c.world.Engine.WaitAll(c.ctx, handles[:n]); err != nil {
			errs, n = append(errs, reqs[i].failed(err)), i+1
		}
		reqs = reqs[n:]
	}
	return errors.Join(errs...)
}

// WaitAny waits until one of the requests has ended, releases it, and returns its
// index. It passes over those that are released, so it can be called again with the
// same slice, though WaitEach is quicker for that. The index is -1, with an error, if that
// leaves none, or if the context of the first request that has one ends. Nothing is cancelled then.
func WaitAny(reqs ...Request) (int, Status, error) {
	const name = "WaitAny"
	handles, ctx, c, err := gatherHandles(name, reqs, make([]pml.Handle, 0, 4*waitBatch))
	if err == nil && c == nil {
		err = c.fail(name, invalid("there are no requests"))
	}
	if err != nil {
		return -1, Status{}, err
	}
	i, got, err := c.world.Engine.WaitAny(ctx, handles)
	if i < 0 {
		return -1, Status{}, c.fail(name, err)
	}
	status, err := reqs[i].c.finish(reqs[i].name, got, err)
	return i, status, err
}

// gatherHandles also returns the first context, and some communicator, or nil if no request has one.
func gatherHandles(name string, reqs []Request, handles []pml.Handle) (_ []pml.Handle, ctx context.Context, c *Comm, _ error) {
	for i := range reqs {
		r := &reqs[i]
		switch handles = append(handles, r.handle); {
		case r.c == nil && r.name != "":
			return nil, nil, nil, r.void()
		case r.c == nil:
			continue
		case c != nil && c.world != r.c.world:
			return nil, nil, nil, c.fail(name, invalid("request %d belongs to another rank", i))
		}
		if c = r.c; ctx == nil {
			ctx = c.ctx
		}
	}
	return handles, ctx, c, nil
}

// Completion is the result of the request with an Index.
type Completion struct {
	Index int
	Status
}

// WaitEach yields each request as it ends, with its error, and releases it. That takes time in
// proportion to their number. It passes over those that are released. If the context of the first
// request that has one ends, it yields that error with the Index -1, and stops. Neither that nor
// leaving the loop cancels anything.
func WaitEach(reqs ...Request) iter.Seq2[Completion, error] {
	const name = "WaitEach"
	return func(yield func(Completion, error) bool) {
		handles, ctx, c, err := gatherHandles(name, reqs, make([]pml.Handle, 0, len(reqs)))
		if c != nil {
			err = c.fail(name, c.world.Engine.WaitEach(ctx, handles, func(i int, got pml.Status, err error) bool {
				status, err := reqs[i].c.finish(reqs[i].name, got, err)
				return yield(Completion{i, status}, err)
			}))
		}
		if err != nil {
			yield(Completion{Index: -1}, err)
		}
	}
}
