package pml

import (
	"cmp"
	"context"
	"math"

	"github.com/rankwire/rankwire/btl"
)

// The other calls that send or receive, all made of the steps in p2p.go.

// Isend starts a send.
func (c *Comm) Isend(buf *Buffer, to, tag int, synchronous bool) Handle {
	e := c.e
	call := e.enter()
	var r *request
	if p := c.inUse(to); p != nil && !synchronous && p.writeEager(c.key(tag), buf, btl.Batch, nil) {
		r = e.requests.get()
		r.state, r.buf.Elem = ended, buf.Elem
		r.result.Source, r.result.Tag, r.result.Stored = int(c.rank), tag, buf.size()
		if !p.best.module.cheap {
			e.progress.hurry()
		}
	} else {
		r = c.newSend(buf, to, tag, synchronous)
		r.postSend()
		e.progress.hurry()
	}
	h := r.handle
	e.leave(call)
	return h
}

// likelyRendezvous is the buffer size from which a receive is worth attending to in the background.
const likelyRendezvous = 8 << 10

// Irecv starts a receive.
func (c *Comm) Irecv(buf *Buffer, from, tag int) Handle {
	call := c.e.enter()
	r := c.newRecv(buf, from, tag)
	if c.e.matcher.post(r); r.size > likelyRendezvous {
		c.e.progress.hurry()
	}
	h := r.handle
	c.e.leave(call)
	return h
}

// Sendrecv sends and receives at once. If the send fails, the receive is cancelled.
func (c *Comm) Sendrecv(ctx context.Context, out *Buffer, to, sendTag int, in *Buffer, from, recvTag int) (Status, error) {
	defer c.e.leave(c.e.enter())
	var send *request
	if p := c.inUse(to); p == nil || !p.writeEager(c.key(sendTag), out, 0, nil) {
		send = c.newSend(out, to, sendTag, false)
		send.blocking = true
		send.postSend()
	}
	recv := c.newRecv(in, from, recvTag)
	recv.blocking = true
	c.e.matcher.post(recv)
	var sendErr error
	if send != nil {
		if _, sendErr = send.finish(ctx); sendErr != nil {
			recv.cancel(sendErr)
		}
	}
	status, err := recv.finish(ctx)
	return status, cmp.Or(sendErr, err)
}

// RecvGrow is Recv, except that a message too large for buf goes to the memory that grow returns.
func (c *Comm) RecvGrow(ctx context.Context, buf *Buffer, from, tag int, grow func(size int) []byte) (Status, error) {
	e := c.e
	call := e.enter()
	if c.recvEager(buf, from, tag) {
		count := Count(e.matcher.expected.size, buf.Elem)
		e.leave(call)
		return Status{from, tag, count}, nil
	}
	r := c.newRecv(buf, from, tag)
	r.blocking, r.elastic = true, buf.Elem > 0 // no number of empty elements makes room
	if c.e.matcher.post(r); r.state > claimed && (!e.progress.pollBriefly(r.handle, true) || r.state > claimed) {
		r.await(ctx, true)
	}
	if r.claim != nil {
		r.grow(grow)
	}
	status, err := r.finish(nil) //nolint:staticcheck // a matched message is not given up
	e.leave(call)
	return status, err
}

// grow gives a claimed receive its buffer, which room makes without the lock.
func (r *request) grow(room func(size int) []byte) {
	size := r.claim.size
	r.e.progress.leave()
	data := room(size)
	r.e.progress.lock()
	r.buf.Data = data
	r.takeClaim()
}

func (r *request) takeClaim() {
	m := r.claim
	r.claim, r.elastic, r.size = nil, false, r.buf.size()
	r.e.matcher.pair(r, m)
}

// Discard drops one message, now or when it comes, unless c is closed first. Its send succeeds.
func (c *Comm) Discard(from, tag int) {
	defer c.e.leave(c.e.enter())
	r := c.newRecv(new(Buffer), from, tag)
	r.freed, r.blocking, r.discards, c.discards = true, true, true, true
	c.e.matcher.post(r)
}

// Probe waits for a message, and describes it without receiving it. Only the type of kind counts.
func (c *Comm) Probe(ctx context.Context, kind *Buffer, from, tag int) (Status, error) {
	defer c.e.leave(c.e.enter())
	return c.startProbe(kind, from, tag).finish(ctx)
}

// Iprobe is Probe without the wait. It reports whether there is a result.
func (c *Comm) Iprobe(kind *Buffer, from, tag int) (Status, bool, error) {
	call := c.e.enter()
	r := c.startProbe(kind, from, tag)
	if r.state.active() {
		c.e.progress.poll(true)
	}
	found := !r.state.active()
	if !found {
		r.abort(nil)
	}
	status, err := r.collect()
	c.e.leaveTest(call, found)
	return status, found, err
}

func (c *Comm) startProbe(kind *Buffer, from, tag int) *request {
	r := c.newRecv(kind, from, tag)
	r.role, r.size = probing, math.MaxInt
	c.e.matcher.post(r)
	return r
}

// leaveTest keeps a program that tests in a loop from starving an oversubscribed host.
func (e *Engine) leaveTest(c *call, found bool) {
	if c != nil {
		c.idle = !found
	}
	yield := !found && e.progress.oversubscribed
	if e.leave(c); yield {
		osYield()
	}
}

// SendInit makes a persistent send, for Start.
func (c *Comm) SendInit(buf *Buffer, to, tag int) Handle {
	c.e.progress.lock()
	defer c.e.progress.leave()
	return c.newSend(buf, to, tag, false).persist()
}

// RecvInit makes a persistent receive, for Start.
func (c *Comm) RecvInit(buf *Buffer, from, tag int) Handle {
	c.e.progress.lock()
	defer c.e.progress.leave()
	return c.newRecv(buf, from, tag).persist()
}

func (r *request) persist() Handle {
	r.persistent, r.state = true, inactive
	return r.handle
}
