package pml

import "github.com/rankwire/rankwire/internal/mem/fifo"

// watch is how a request tells of its end when no goroutine waits for it.
type watch struct {
	done     chan struct{}
	callback func(Status, error)
	outcomes []*error
	counted  bool // in progress.watchers
}

// callbacks are those that are due. One goroutine runs them, while there are any.
type callbacks struct {
	due     fifo.Ring[callback]
	calling bool
}

type callback struct {
	f      func(Status, error)
	status Status
	err    error
}

func (r *request) watching() *watch {
	if r.watch == nil {
		r.watch = new(watch)
	}
	return r.watch
}

func (r *request) countAsWatcher() {
	if w := r.watching(); !w.counted {
		w.counted = true
		r.e.progress.countWatchers(+1)
	}
}

// Done returns a channel that is closed once Wait would not block.
func (e *Engine) Done(h Handle) <-chan struct{} {
	e.progress.lock()
	defer e.progress.leave()
	r := e.requests.held(h)
	if r == nil || !r.state.active() {
		if r != nil && r.note != nil {
			r.watching() // the program now knows that its buffer is free
		}
		done := make(chan struct{})
		close(done)
		return done
	}
	if r.countAsWatcher(); r.watch.done == nil {
		r.watch.done = make(chan struct{})
	}
	return r.watch.done
}

// OnComplete has f called whenever the request ends, or soon if it has ended. Callbacks
// run one at a time, in order, on a goroutine of their own and without the lock.
func (e *Engine) OnComplete(h Handle, f func(Status, error)) {
	e.progress.lock()
	defer e.progress.leave()
	r := e.requests.held(h)
	if r == nil {
		e.requests.callBack(f, Status{}, errStale)
		return
	}
	if r.watching().callback = f; r.state == ended {
		if r.note != nil && r.carriedMessage() {
			r.observeDelivery()
		}
		e.requests.callBack(f, r.status(), r.failure())
	} else if r.state.active() {
		r.countAsWatcher()
	}
}

func (t *requests) notify(r *request) {
	w := r.watch
	if w.counted {
		t.e.progress.countWatchers(-1)
	}
	if w.done != nil {
		close(w.done)
	}
	for _, outcome := range w.outcomes {
		*outcome = r.result.Err
	}
	if w.callback != nil {
		t.callBack(w.callback, r.status(), r.failure())
	}
	*w = watch{callback: w.callback}
}

func (t *requests) callBack(f func(Status, error), status Status, err error) {
	if t.due.Push(callback{f, status, err}); !t.calling {
		t.calling = true
		go t.runCallbacks()
	}
}

func (t *requests) runCallbacks() {
	p := &t.e.progress
	for p.lock(); t.due.Len() > 0; p.lock() {
		c := t.due.Pop()
		p.unlock()
		c.f(c.status, c.err)
	}
	t.calling = false
	p.unlock()
}
