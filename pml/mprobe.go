package pml

// Mprobe takes a message out of matching, and returns its receive, which Imrecv must give a
// buffer. The Count is in bytes. Without wait, the handle is 0 if there is no message.
func (c *Comm) Mprobe(from, tag int, wait bool) (Handle, Status, error) {
	e := c.e
	call := e.enter()
	r := c.newRecv(&Buffer{Elem: 1}, from, tag)
	r.blocking, r.elastic, r.size = true, true, -1 // so that an empty message claims it too
	if e.matcher.post(r); r.state == posted && !wait {
		e.progress.poll(true)
	}
	if r.state == posted && !wait {
		r.cancel(errCancelled)
		_, _ = r.collect() // it has just been cancelled
		e.leaveTest(call, false)
		return 0, Status{}, nil
	}
	defer e.leave(call)
	if r.await(nil, true); r.state != claimed { //nolint:staticcheck // it has no deadline
		_, err := r.collect()
		return 0, Status{}, err
	}
	return r.handle, Status{r.result.Source, int(r.claim.node.key.tag), r.claim.size}, nil
}

// Imrecv starts the receive that Mprobe has returned.
func (e *Engine) Imrecv(h Handle, buf *Buffer) {
	defer e.leave(e.enter())
	if r := e.requests.held(h); r != nil && r.state == claimed {
		r.buf, r.attendants = *buf, 0
		r.takeClaim()
		e.progress.hurry()
	}
}
