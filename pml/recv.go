package pml

import (
	"context"
	"slices"
)

// Recv waits for a message.
func (c *Comm) Recv(ctx context.Context, buf *Buffer, from, tag int) (Status, error) {
	e := c.e
	e.lock()
	if p := c.direct(from); p != nil && e.expect(p, key{c.id, int32(from), int32(tag)}, buf) && e.pollFor(p) {
		count := Count(e.awaited.size, buf.Elem)
		e.unlock()
		return Status{from, tag, count}, nil
	}
	call := e.enter()
	r := c.newRecv(buf, from, tag)
	c.start(r)
	status, err := e.finish(ctx, r)
	call.leave()
	e.unlock()
	return status, err
}

// likelyRendezvous is the buffer size from which a receive is worth attending to in the background.
const likelyRendezvous = 8 << 10

// Irecv starts a receive.
func (c *Comm) Irecv(buf *Buffer, from, tag int) Handle {
	e := c.e
	e.lock()
	r := c.newRecv(buf, from, tag)
	if p := c.direct(from); p != nil && p.err == nil && e.unexpected.empty() {
		// This is what start comes to in the usual case.
		r.state, r.peer, r.result.Source, r.result.Tag = posted, p, int(r.rank), int(r.node.key.tag)
		e.active++
		e.posted.add(r)
	} else {
		call := e.enter()
		c.start(r)
		call.leave()
	}
	if len(buf.Data) > likelyRendezvous {
		e.hurry()
	}
	h := r.handle
	e.unlock()
	return h
}

// RecvGrow is Recv, except that a message too large for buf goes to the memory that grow returns.
func (c *Comm) RecvGrow(ctx context.Context, buf *Buffer, from, tag int, grow func(size int) []byte) (Status, error) {
	e := c.e
	e.lock()
	call := e.enter()
	r := c.newRecv(buf, from, tag)
	r.elastic = buf.Elem > 0 // no number of empty elements makes room
	c.start(r)
	e.settle(ctx, r)
	if m := r.claim; m != nil {
		e.unlock()
		data := grow(m.size)
		e.lock()
		r.buf.Data, r.claim = data, nil
		e.deliver(r, m)
	}
	status, err := e.finish(nil, r) //nolint:staticcheck // a matched message is not given up
	call.leave()
	e.unlock()
	return status, err
}

func (c *Comm) newRecv(buf *Buffer, from, tag int) *request {
	r := c.e.requests.get()
	r.role, r.comm, r.rank = receiving, c, int32(from)
	r.buf.set(buf)
	r.node.key = key{c.id, int32(from), int32(tag)}
	return r
}

// postRecv starts a receive or a probe.
func (e *Engine) postRecv(r *request) {
	e.begin(r, posted)
	if r.rank != AnySource {
		// This connects to the peer, so that we hear of it if the message can never come.
		r.peer = r.comm.peer(int(r.rank))
	}
	switch m := e.unexpected.find(r.node.key); {
	case m != nil && r.role == probing:
		e.end(r, r.sight(&m.envelope))
	case m != nil:
		e.unexpected.remove(m)
		e.deliver(r, m)
	case r.peer != nil && r.peer.err != nil:
		e.end(r, r.peer.err)
	case r.peer == nil && len(e.dead) > 0 && r.comm.reportDeath(r):
	case r.role == probing:
		e.probes = append(e.probes, r)
	default:
		e.posted.add(r)
	}
}

// arrive takes an eager message, whose frame is borrowed.
func (p *peer) arrive(frame []byte) {
	e, payload := p.e, frame[eagerSize:]
	env := envelope{size: len(payload)}
	if !readEnvelope(&env, frame) {
		p.lose(errMalformed)
		return
	}
	switch r := e.posted.take(env.key); {
	case r != nil && r.step == nil && r.buf.takesWhole(env.typ, env.size):
		r.describe(&env)
		r.result.Stored = env.size
		copy(r.buf.Data[:len(payload)], payload)
		e.end(r, nil)
		p.repay(charge(env.size))
	case r != nil && !r.outgrownBy(&env):
		e.receiveEager(r, p, &env, payload)
	default:
		m := e.unexpected.newMessage(env, p, env.size)
		m.data = append(m.data, payload...)
		e.place(r, m)
	}
}

// place gives a message to the receive that it matched, or else keeps it.
func (e *Engine) place(r *request, m *message) {
	switch why, revoked := e.revocation(m.key); {
	case r != nil:
		e.deliver(r, m)
	case revoked:
		e.discard(m, declineRevoked, why)
	case e.phase != running:
		e.discard(m, declineClosed, 0)
	default:
		e.unexpected.add(m)
		e.awaited.yieldTo(m)
		for i := len(e.probes) - 1; i >= 0; i-- {
			if probe := e.probes[i]; m.key.as(probe.node.key.pattern()) == probe.node.key {
				e.abort(probe, probe.sight(&m.envelope))
			}
		}
	}
}

func (e *Engine) deliver(r *request, m *message) {
	switch {
	case r.outgrownBy(&m.envelope):
		r.state, r.claim, r.peer = claimed, m, m.from
		e.signalWaiters(r)
		return
	case m.sender != 0:
		e.accept(r, m)
	default:
		e.receiveEager(r, m.from, &m.envelope, m.data)
	}
	e.unexpected.recycle(m)
}

// discard drops a message that will never be received.
func (e *Engine) discard(m *message, reason uint16, why cause) {
	if m.sender != 0 {
		m.from.send(control{kind: kindDecline, flag: reason, sender: m.sender, length: uint64(why)})
	} else {
		m.from.repay(charge(m.size))
	}
	e.unexpected.recycle(m)
}

func (e *Engine) receiveEager(r *request, p *peer, env *envelope, payload []byte) {
	r.store(payload[:r.admit(env)], 0)
	e.end(r, nil)
	p.repay(charge(env.size))
}

func (r *request) outgrownBy(env *envelope) bool {
	return r.elastic && env.size > len(r.buf.Data) && r.buf.accepts(env)
}

func (r *request) describe(env *envelope) {
	r.result.Source, r.result.Tag = int(env.key.source), int(env.key.tag)
	r.result.Size, r.result.Type, r.serial = env.size, env.typ, env.serial
}

// sight records what a probe has found.
func (r *request) sight(env *envelope) error {
	r.describe(env)
	if !r.buf.accepts(env) {
		return ErrTypeMismatch
	}
	r.result.Stored = env.size
	return nil
}

// admit records a match, and returns how many of the message's bytes to store.
func (r *request) admit(env *envelope) int {
	r.describe(env)
	switch room := r.buf.size(); {
	case !r.buf.accepts(env):
		r.result.Err = ErrTypeMismatch
	case env.size > room:
		r.result.Stored, r.result.Err = room, ErrTruncate
	default:
		r.result.Stored = env.size
	}
	return r.result.Stored
}

// store puts part of a message where it belongs.
func (r *request) store(part []byte, offset int) {
	if r.combines() {
		r.parent.run.schedule.combineInto(r.step, part, offset)
	} else {
		r.buf.unpack(part, offset)
	}
}

// Probe waits for a message, and describes it without receiving it. Only the type of kind counts.
func (c *Comm) Probe(ctx context.Context, kind *Buffer, from, tag int) (Status, error) {
	c.e.lock()
	defer c.e.unlock()
	call := c.e.enter()
	status, err := c.e.finish(ctx, c.startProbe(kind, from, tag))
	call.leave()
	return status, err
}

// Iprobe is Probe without the wait. It reports whether there is a result.
func (c *Comm) Iprobe(kind *Buffer, from, tag int) (Status, bool, error) {
	e := c.e
	e.lock()
	call := e.enter()
	r := c.startProbe(kind, from, tag)
	found := e.glance(r)
	if !found {
		e.abort(r, nil)
	}
	status, err := e.collect(r)
	call.leaveIdle(!found)
	e.unlockPolitely(found)
	return status, found, err
}

func (c *Comm) startProbe(kind *Buffer, from, tag int) *request {
	r := c.newRecv(kind, from, tag)
	r.role = probing
	c.start(r)
	return r
}

func (e *Engine) removeProbe(r *request) {
	i := slices.Index(e.probes, r)
	e.probes = slices.Delete(e.probes, i, i+1)
}
