package pml

import (
	"cmp"
	"context"

	"github.com/rankwire/rankwire/btl"
)

// Send returns once buf may be reused and, if synchronous, the message is matched.
func (c *Comm) Send(ctx context.Context, buf *Buffer, to, tag int, synchronous bool) error {
	e := c.e
	e.lock()
	if p := c.direct(to); p != nil && !synchronous && p.writeInline(c.key(tag), buf, 0) {
		e.unlock()
		return nil
	}
	call := e.enter()
	r := c.newSend(buf, to, tag, synchronous)
	r.blocking = true
	c.start(r)
	_, err := e.finish(ctx, r)
	call.leave()
	e.unlock()
	return err
}

// Isend starts a send.
func (c *Comm) Isend(buf *Buffer, to, tag int, synchronous bool) Handle {
	e := c.e
	e.lock()
	var r *request
	if p := c.direct(to); p != nil && !synchronous && p.writeInline(c.key(tag), buf, btl.Batch) {
		r = e.requests.get()
		r.state, r.buf.Elem = ended, buf.Elem
		r.result.Source, r.result.Tag, r.result.Stored = int(c.rank), tag, len(buf.Data)
		if !p.best.module.cheap {
			e.hurry()
		}
	} else {
		call := e.enter()
		r = c.newSend(buf, to, tag, synchronous)
		c.start(r)
		e.hurry()
		call.leave()
	}
	h := r.handle
	e.unlock()
	return h
}

// Sendrecv sends and receives at once. If the send fails, the receive is cancelled.
func (c *Comm) Sendrecv(ctx context.Context, out *Buffer, to, sendTag int, in *Buffer, from, recvTag int) (Status, error) {
	e := c.e
	e.lock()
	if p := c.direct(to); p != nil && p.writeInline(c.key(sendTag), out, 0) {
		e.unlock()
		return c.Recv(ctx, in, from, recvTag)
	}
	defer e.unlock()
	call := e.enter()
	send, recv := c.newSend(out, to, sendTag, false), c.newRecv(in, from, recvTag)
	send.blocking = true
	c.start(send)
	c.start(recv)
	_, sendErr := e.finish(ctx, send)
	if sendErr != nil {
		e.cancel(recv, sendErr)
	}
	status, err := e.finish(ctx, recv)
	call.leave()
	return status, cmp.Or(sendErr, err)
}

func (c *Comm) newSend(buf *Buffer, to, tag int, synchronous bool) *request {
	r := c.e.requests.get()
	r.role, r.comm, r.rank, r.synchronous = sending, c, int32(to), synchronous
	r.buf.set(buf)
	r.node.key = c.key(tag)
	return r
}

// start begins a send or receive for the program.
func (c *Comm) start(r *request) {
	r.result.Source, r.result.Tag = int(r.node.key.source), int(r.node.key.tag)
	switch {
	case c.err != nil || r.rank == ProcNull:
		if c.e.begin(r, queued); r.rank == ProcNull {
			r.result.Source, r.result.Tag = ProcNull, AnyTag
		}
		c.e.end(r, c.err)
	case r.role == sending:
		c.e.postSend(r)
	default:
		c.e.postRecv(r)
	}
}

// key is that of the messages which this rank sends with a tag.
func (c *Comm) key(tag int) key { return key{c.id, c.rank, int32(tag)} }

// writeInline is the fast path: one frame, now, and no request. It reports whether that was possible.
func (p *peer) writeInline(k key, buf *Buffer, flags btl.Flags) bool {
	n := len(buf.Data)
	if n > p.inline || chargeAtMost(n) > p.credit || buf.Layout != nil || p.sends.Len() > 0 {
		return false
	}
	frame, err := p.best.ep.Reserve(eagerSize + n)
	if err != nil {
		return false
	}
	p.number(frame, kindEager)
	putEnvelope(frame, k, buf.Type)
	copy(frame[eagerSize:], buf.Data)
	if p.keeping {
		p.keep(frame)
	}
	p.best.ep.Commit(flags)
	p.credit -= charge(len(buf.Data))
	p.e.latest = p.best.module
	return true
}

func (e *Engine) postSend(r *request) {
	p := r.comm.peer(int(r.rank))
	e.begin(r, queued)
	r.peer, r.inQueue, r.result.Stored = p, true, r.buf.size()
	if p.lost {
		e.end(r, p.err)
		return
	}
	p.sends.Push(r.handle)
	if p.greeted && p.credit < charge(r.result.Stored) && r.result.Stored <= p.best.EagerLimit {
		// A rank that only sends has not seen the credit that came back.
		p.best.module.Poll(p.best.module)
	}
	p.flush()
}

// writeSend writes the next frames of the send at the head of the queue, and
// reports whether that was all. Sequence numbers thus follow the posting order.
func (p *peer) writeSend(r *request) bool {
	size := r.result.Stored
	p.e.latest = p.best.module
	if r.state == queued {
		r.serial = uint32(p.sendSeq) & seqMask
	}
	switch {
	case r.state == moving:
		return p.writeLong(r)
	case r.synchronous || size > p.best.EagerLimit || charge(size) > p.credit:
		return p.writeOffer(r)
	case size > p.inline:
		return p.writeLong(r)
	}
	frame := p.reserve(kindEager, eagerSize+size)
	if frame == nil {
		return false
	}
	putEnvelope(frame, r.node.key, r.buf.Type)
	r.buf.pack(frame[eagerSize:], 0)
	p.commit(frame, r.commitFlags())
	p.credit -= charge(size)
	p.e.end(r, nil)
	return true
}

func (r *request) commitFlags() btl.Flags {
	if r.blocking {
		return 0
	}
	return btl.Batch
}
