package pml

import (
	"context"

	"github.com/rankwire/rankwire/internal/mem/fifo"
)

// WaitEach releases the requests as they end, and calls yield for each without the lock, until that
// returns false. It passes over stale and inactive ones. Its error is that of ctx, and nothing is cancelled then.
func (e *Engine) WaitEach(ctx context.Context, handles []Handle, yield func(i int, status Status, err error) bool) error {
	t, left := &e.requests, make(map[Handle]int, len(handles))
	w := &waiter{bell: make(chan struct{}, 1), last: true, changes: new(fifo.Ring[Handle])}
	e.progress.lock()
	for i, h := range handles {
		if _, twice := left[h]; !twice {
			left[h] = i
			w.changes.Push(h)
		}
	}
	e.progress.leave()
	defer func() {
		e.progress.lock()
		defer e.progress.leave()
		for h := range left {
			if r := t.find(h); r != nil {
				r.forget(w)
			}
		}
	}()
	for {
		call := e.enterFor()
		r := t.nextToEnd(ctx, w, left)
		if r == nil {
			if e.leave(call); len(left) > 0 {
				return ctx.Err()
			}
			return nil
		}
		i := left[r.handle]
		if delete(left, r.handle); r.note != nil && call != nil {
			r.note.collector = call
		}
		status, err := r.collect()
		if e.leave(call); !yield(i, status, err) {
			return nil
		}
	}
}

// nextToEnd returns nil if none is left, or ctx has ended.
func (t *requests) nextToEnd(ctx context.Context, w *waiter, left map[Handle]int) *request {
	for len(left) > 0 {
		if w.ready = false; w.changes.Len() == 0 && !t.e.progress.wait(ctx, w) {
			break
		}
		h := w.changes.Pop()
		switch r := t.held(h); {
		case r != nil && r.state.active():
			r.waiters = append(r.waiters, w)
		case r != nil && r.state == ended:
			return r
		default:
			delete(left, h)
		}
	}
	return nil
}
