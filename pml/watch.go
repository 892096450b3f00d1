package pml

// watch is how a request tells of its end when no goroutine waits for it.
type watch struct {
	done     chan struct{}
	callback func(Status, error)
	outcomes []*error
	counted  bool // in Engine.watchers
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

func (e *Engine) watchOver(r *request) {
	if w := r.watching(); !w.counted {
		w.counted = true
		e.watchers++
	}
}

// Done returns a channel that is closed once Wait would not block.
func (e *Engine) Done(h Handle) <-chan struct{} {
	e.lock()
	defer e.unlock()
	r := e.held(h)
	if r == nil || !r.state.active() {
		if r != nil && r.note != nil {
			r.watching() // the program now knows that its buffer is free
		}
		done := make(chan struct{})
		close(done)
		return done
	}
	e.watchOver(r)
	if r.watch.done == nil {
		r.watch.done = make(chan struct{})
	}
	return r.watch.done
}

// OnComplete has f called whenever the request ends, or soon if it has ended. Callbacks
// run one at a time, in order, on a goroutine of their own and without the lock.
func (e *Engine) OnComplete(h Handle, f func(Status, error)) {
	e.lock()
	defer e.unlock()
	r := e.held(h)
	if r == nil {
		e.callBack(callback{f, Status{}, errStale})
		return
	}
	r.watching().callback = f
	if r.state == ended {
		if r.note != nil && r.carriedMessage() {
			e.observeDelivery(r)
		}
		e.callBack(r.callbackTo(f))
	} else if r.state.active() {
		e.watchOver(r)
	}
}

func (e *Engine) notify(r *request) {
	w := r.watch
	if w.counted {
		e.watchers--
	}
	if w.done != nil {
		close(w.done)
		e.roused = true
	}
	for _, outcome := range w.outcomes {
		*outcome = r.result.Err
	}
	if w.callback != nil {
		e.callBack(r.callbackTo(w.callback))
	}
	*w = watch{callback: w.callback}
}

func (r *request) callbackTo(f func(Status, error)) callback {
	status, err := r.outcome()
	return callback{f, status, err}
}

func (e *Engine) callBack(c callback) {
	e.callbacks.Push(c)
	if !e.callingBack {
		e.callingBack, e.roused = true, true
		go e.runCallbacks()
	}
}

func (e *Engine) runCallbacks() {
	e.lock()
	for e.callbacks.Len() > 0 {
		c := e.callbacks.Pop()
		e.mu.Unlock()
		c.f(c.status, c.err)
		e.lock()
	}
	e.callingBack = false
	e.mu.Unlock()
}
