package pml

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// What the program can do with a request that it has started.

var (
	errStale     = fmt.Errorf("%w: the request was released already, by Wait, Test or Free", ErrInvalid)
	errCancelled = fmt.Errorf("the request was cancelled: %w", context.Canceled)
)

// held returns the request that the program holds by h, or nil.
func (e *Engine) held(h Handle) *request {
	if r := e.requests.find(h); r != nil && !r.freed {
		return r
	}
	return nil
}

// Failed returns a request that has ended with err.
func (e *Engine) Failed(err error) Handle {
	e.lock()
	defer e.unlock()
	r := e.requests.get()
	r.state, r.result.Err = ended, err
	return r.handle
}

// Wait waits for a request and releases it. If ctx ends first, the request is cancelled.
func (e *Engine) Wait(ctx context.Context, h Handle) (Status, error) {
	e.lock()
	call := e.enter(h)
	status, err := e.wait(ctx, h)
	call.leave()
	e.unlock()
	return status, err
}

func (e *Engine) wait(ctx context.Context, h Handle) (Status, error) {
	r := e.held(h)
	if r != nil && r.state.active() {
		e.settle(ctx, r)
		r = e.held(h)
	}
	if r == nil {
		return Status{}, errStale
	}
	return e.collect(r)
}

// WaitAll is Wait for each handle in turn, under one lock. It stops at the first
// that fails, and returns its index, or else len(handles).
func (e *Engine) WaitAll(ctx context.Context, handles []Handle) (int, error) {
	e.lock()
	defer e.unlock()
	call := e.enter(handles...)
	for i, h := range handles {
		if r := e.held(h); r != nil && r.state == ended && r.result.Err == nil && call == nil && !r.persistent {
			e.requests.put(r) // no status is asked for
		} else if _, err := e.wait(ctx, h); err != nil {
			call.leave()
			return i, err
		}
	}
	call.leave()
	return len(handles), nil
}

// WaitAny waits until one of the requests has ended, and releases it. It passes over
// stale and inactive ones, and gives -1 if that leaves none or if ctx ends.
func (e *Engine) WaitAny(ctx context.Context, handles []Handle) (int, Status, error) {
	e.lock()
	defer e.unlock()
	call := e.enter(handles...)
	i, status, err := e.waitAny(ctx, handles)
	call.leave()
	return i, status, err
}

func (e *Engine) waitAny(ctx context.Context, handles []Handle) (int, Status, error) {
	w := e.newWaiter()
	defer e.releaseWaiter(w)
	each := func(visit func(*request)) {
		for _, h := range handles {
			if r := e.requests.find(h); r != nil {
				visit(r)
			}
		}
	}
	for {
		if i := slices.IndexFunc(handles, func(h Handle) bool { r := e.held(h); return r != nil && r.state == ended }); i >= 0 {
			status, err := e.collect(e.held(handles[i]))
			return i, status, err
		}
		w.ready = true
		each(func(r *request) {
			if r.state.active() && !r.freed && !slices.Contains(r.waiters, w) {
				r.waiters, w.ready = append(r.waiters, w), false
			}
		})
		if w.ready {
			return -1, Status{}, fmt.Errorf("%w: none of the requests is active", ErrInvalid)
		}
		ready := e.await(ctx, w)
		each(func(r *request) { r.forget(w) })
		if !ready {
			return -1, Status{}, ctx.Err()
		}
	}
}

// Test is Wait if the request has ended, and otherwise reports false. If ctx has
// ended, the request is cancelled.
func (e *Engine) Test(ctx context.Context, h Handle) (status Status, done bool, err error) {
	e.lock()
	call := e.enter(h)
	if r := e.held(h); r != nil && ctx != nil && ctx.Err() != nil {
		e.cancel(r, ctx.Err())
	}
	if r := e.held(h); r == nil || e.glance(r) || r.handle != h {
		status, err = e.wait(ctx, h)
		done = true
	}
	call.leaveIdle(!done)
	e.unlockPolitely(done)
	return status, done, err
}

// Cancel reports whether it stopped the request before its match. For a send whose
// offer has left, that takes the receiver's answer. A collective cannot be cancelled.
func (e *Engine) Cancel(h Handle) bool {
	e.lock()
	defer e.unlock()
	r := e.held(h)
	if r == nil || r.state != queued && r.state != posted && r.state != offered {
		return false
	}
	// The outcome is kept apart, since another goroutine may collect the request first.
	var outcome error
	w := r.watching()
	w.outcomes = append(w.outcomes, &outcome)
	e.cancel(r, errCancelled)
	for r.handle == h && r.state == offered && r.retraction != nil { // a restart clears it
		e.awaitChange(nil, r) //nolint:staticcheck // the answer must be heard
	}
	return errors.Is(outcome, errCancelled)
}

// Free releases a request. If it is active, it runs on.
func (e *Engine) Free(h Handle) error {
	e.lock()
	defer e.unlock()
	switch r := e.held(h); {
	case r == nil:
		return errStale
	case r.state.active():
		r.freed = true
		e.signalWaiters(r)
	default:
		e.requests.put(r)
	}
	return nil
}

// SendInit makes a persistent send, for Start.
func (c *Comm) SendInit(buf *Buffer, to, tag int) Handle {
	c.e.lock()
	defer c.e.unlock()
	return persist(c.newSend(buf, to, tag, false))
}

// RecvInit makes a persistent receive, for Start.
func (c *Comm) RecvInit(buf *Buffer, from, tag int) Handle {
	c.e.lock()
	defer c.e.unlock()
	return persist(c.newRecv(buf, from, tag))
}

func persist(r *request) Handle {
	r.persistent, r.state = true, inactive
	return r.handle
}

// Start runs a persistent request that is not active. A request made by Failed gives its error.
func (e *Engine) Start(h Handle) error {
	e.lock()
	defer e.unlock()
	switch r := e.held(h); {
	case r == nil:
		return errStale
	case !r.persistent && r.comm == nil && r.result.Err != nil:
		return r.result.Err
	case !r.persistent:
		return fmt.Errorf("%w: only a request from SendInit or RecvInit can be started", ErrInvalid)
	case r.state.active():
		return fmt.Errorf("%w: the request is still active", ErrInvalid)
	default:
		r.peer, r.result = nil, Result{}
		if r.watch != nil && r.watch.callback != nil {
			e.watchOver(r)
		}
		call := e.enter()
		r.comm.start(r)
		call.leave()
		e.hurry()
		return nil
	}
}
