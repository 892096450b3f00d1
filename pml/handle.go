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

// enterFor is enter for a call that asks for the results of some requests. The program may
// compute for long once it has them, so frames that a module holds back leave now.
func (e *Engine) enterFor(handles ...Handle) *call {
	c := e.enter()
	for i := 0; c != nil && i < len(handles); i++ {
		if r := e.requests.held(handles[i]); r != nil && r.note != nil {
			r.note.collector = c
		}
	}
	if p := &e.progress; p.batched {
		p.poll(true)
	}
	return c
}

// Failed returns a request that has ended with err.
func (e *Engine) Failed(err error) Handle {
	e.progress.lock()
	defer e.progress.leave()
	r := e.requests.get()
	r.state, r.result.Err = ended, err
	return r.handle
}

// Wait waits for a request and releases it. If ctx ends first, the request is cancelled.
func (e *Engine) Wait(ctx context.Context, h Handle) (Status, error) {
	call := e.enterFor(h)
	status, err := e.requests.wait(ctx, h, true)
	e.leave(call)
	return status, err
}

func (t *requests) wait(ctx context.Context, h Handle, last bool) (Status, error) {
	r := t.held(h)
	if r != nil && r.state.active() && !r.endsSoon(last) {
		r.await(ctx, last)
		r = t.held(h)
	}
	if r == nil {
		return Status{}, errStale
	}
	return r.collect()
}

// WaitAll is Wait for each handle in turn, under one lock. It stops at the first
// that fails, and returns its index, or else len(handles).
func (e *Engine) WaitAll(ctx context.Context, handles []Handle) (i int, err error) {
	t, call, last := &e.requests, e.enterFor(handles...), len(handles)-1
	for ; i < len(handles); i++ {
		if r := t.held(handles[i]); r != nil && r.state == ended && r.result.Err == nil && call == nil && !r.persistent {
			t.put(r) // no status is asked for
			continue
		}
		for last > i && !t.isActive(handles[last]) {
			last--
		}
		if _, err = t.wait(ctx, handles[i], i >= last); err != nil {
			break
		}
	}
	e.leave(call)
	return i, err
}

func (t *requests) isActive(h Handle) bool {
	r := t.held(h)
	return r != nil && r.state.active()
}

// WaitAny waits until one of the requests has ended, and releases it. It passes over
// stale and inactive ones, and gives -1 if that leaves none or if ctx ends.
func (e *Engine) WaitAny(ctx context.Context, handles []Handle) (int, Status, error) {
	defer e.leave(e.enterFor(handles...))
	t, w := &e.requests, e.progress.newWaiter(true)
	defer e.progress.releaseWaiter(w)
	for {
		if i := slices.IndexFunc(handles, func(h Handle) bool { r := t.held(h); return r != nil && r.state == ended }); i >= 0 {
			status, err := t.held(handles[i]).collect()
			return i, status, err
		}
		w.ready = true
		for _, h := range handles {
			if r := t.held(h); r != nil && r.state.active() && !slices.Contains(r.waiters, w) {
				r.waiters, w.ready = append(r.waiters, w), false
			}
		}
		if w.ready {
			return -1, Status{}, fmt.Errorf("%w: none of the requests is active", ErrInvalid)
		}
		ready := e.progress.wait(ctx, w)
		for _, h := range handles {
			if r := t.find(h); r != nil {
				r.forget(w)
			}
		}
		if !ready {
			return -1, Status{}, ctx.Err()
		}
	}
}

// Test is Wait if the request has ended, and otherwise reports false. If ctx has
// ended, the request is cancelled.
func (e *Engine) Test(ctx context.Context, h Handle) (status Status, done bool, err error) {
	t, call := &e.requests, e.enterFor(h)
	if r := t.held(h); r != nil && ctx != nil && ctx.Err() != nil {
		r.expire(ctx.Err())
	}
	if r := t.held(h); r != nil && r.canGiveUp() {
		r.giveUpIfSilent()
	} else if t.isActive(h) {
		e.progress.poll(true)
	}
	if done = !t.isActive(h); done {
		status, err = t.wait(ctx, h, true)
	}
	e.leaveTest(call, done)
	return status, done, err
}

// Cancel reports whether it stopped the request before its match. For a send whose
// RTS has left, that takes the receiver's answer. A collective cannot be cancelled.
func (e *Engine) Cancel(h Handle) bool {
	e.progress.lock()
	defer e.progress.leave()
	r := e.requests.held(h)
	if r == nil || r.state != queued && r.state != posted && r.state != announced && (r.state != reserved || r.overtaken) {
		return false
	}
	// The outcome is kept apart, since another goroutine may collect the request first.
	var outcome error
	w := r.watching()
	w.outcomes = append(w.outcomes, &outcome)
	r.cancel(errCancelled)
	for r.handle == h && r.state == announced && r.transfer.cancelled != nil { // a restart clears it
		e.progress.waitFor(nil, r, true) //nolint:staticcheck // the answer must be heard
	}
	return errors.Is(outcome, errCancelled)
}

// Free releases a request. If it is active, it runs on.
func (e *Engine) Free(h Handle) error {
	e.progress.lock()
	defer e.progress.leave()
	switch r := e.requests.held(h); {
	case r == nil:
		return errStale
	case r.state.active():
		r.freed = true
		e.progress.changed(r)
	default:
		e.requests.release(r)
	}
	return nil
}

// Start runs a persistent request that is not active. A request made by Failed gives its error.
func (e *Engine) Start(h Handle) error {
	defer e.leave(e.enter())
	switch r := e.requests.held(h); {
	case r == nil:
		return errStale
	case r.comm == nil && r.result.Err != nil:
		return r.result.Err
	case !r.persistent:
		return fmt.Errorf("%w: only a persistent request, such as one from SendInit, can be started", ErrInvalid)
	case r.state.active():
		return fmt.Errorf("%w: the request is still active", ErrInvalid)
	default:
		r.peer, r.overtaken, r.result = nil, false, Result{Source: int(r.node.key.source), Tag: int(r.node.key.tag)}
		if r.watch != nil && r.watch.callback != nil {
			r.countAsWatcher()
		}
		switch r.role {
		case sending:
			r.postSend()
		case scheduling:
			e.scheduler.restart(r)
		default:
			e.matcher.post(r)
		}
		e.progress.hurry()
		return nil
	}
}
