package mpi

import (
	"cmp"
	"errors"

	"github.com/rankwire/rankwire/pml"
)

// Request is an operation that has been started. It is a small value, and may be
// copied. Wait, Test or Free releases it, after which a copy gives ErrInvalid, and
// never the result of another operation. The zero Request has nothing to wait for.
type Request struct {
	c      *Comm
	handle pml.Handle
	name   string // of the call that started it
}

// refused returns a request that has ended with err.
func (c *Comm) refused(name string, err error) Request {
	if c == nil {
		return Request{name: name}
	}
	return Request{c, c.world.Engine.Failed(err), name}
}

// void returns the error of a request without a communicator, unless it is the zero Request.
func (r Request) void() error {
	if r.name == "" {
		return nil
	}
	return r.c.fail(r.name, errNilComm)
}

// Wait waits for the operation to end, and releases the request. If the context of
// its communicator ends first, the operation is cancelled.
func (r Request) Wait() (Status, error) {
	if r.c == nil {
		return Status{}, r.void()
	}
	status, err := r.c.world.Engine.Wait(r.c.ctx, r.handle)
	return r.c.finish(r.name, status, err)
}

// Test is Wait if the operation has ended, and otherwise reports false.
func (r Request) Test() (status Status, done bool, err error) {
	if r.c == nil {
		return Status{}, true, r.void()
	}
	got, done, err := r.c.world.Engine.Test(r.c.ctx, r.handle)
	status, err = r.c.finish(r.name, got, err)
	return status, done, err
}

// Done returns a channel that is closed when the operation ends, with nobody
// polling. Wait then gives the result at once.
func (r Request) Done() <-chan struct{} {
	if r.c == nil {
		done := make(chan struct{})
		close(done)
		return done
	}
	return r.c.world.Engine.Done(r.handle)
}

// Cancel reports whether it stopped the operation before it was matched. Wait then
// gives an error that wraps context.Canceled. A small send that has left, and a
// collective, cannot be cancelled.
func (r Request) Cancel() bool { return r.c != nil && r.c.world.Engine.Cancel(r.handle) }

// Free releases the request without its result. An operation that has not ended runs
// on, and keeps its buffer until it has.
func (r Request) Free() error {
	if r.c == nil {
		return nil
	}
	return r.failed(r.c.world.Engine.Free(r.handle))
}

// Start starts a persistent request, such as one from SendInit or HaloInit, which must not be running.
func (r Request) Start() error {
	if r.c == nil {
		return cmp.Or(r.void(), invalid("mpi: Start of the zero Request"))
	}
	return r.failed(r.c.world.Engine.Start(r.handle))
}

// StartAll starts persistent requests in turn, even if some fail, and returns their errors joined.
func StartAll(reqs ...Request) error {
	var errs []error
	for _, r := range reqs {
		if err := r.Start(); err != nil {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (r Request) failed(err error) error {
	if err == nil {
		return nil
	}
	return r.c.explain(r.name, err)
}

// OnComplete has f called when the operation ends, or soon if it has ended; for a
// persistent request, each time. f may call anything, and may free or restart its own
// request, which stays held until then. A rank's callbacks run one at a time, in
// order, on a goroutine of their own. A nil f panics.
func (r Request) OnComplete(f func(Status, error)) {
	if f == nil {
		r.c.misuse("OnComplete", invalid("the callback is nil"))
	}
	if r.c == nil {
		go f(Status{}, r.void())
		return
	}
	r.c.world.Engine.OnComplete(r.handle, func(status pml.Status, err error) { f(r.c.finish(r.name, status, err)) })
}
