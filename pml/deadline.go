package pml

import (
	"context"
	"errors"
	"time"
)

// How a send or receive with a deadline ends on time, though its peer does not run.
//
// A rendezvous in which either side is timed takes one more round trip before any data moves
// or a key is used. Until then, either side can give up without an answer.
//
//	sender                      receiver
//	  RTS ─────────────────────▶
//	  ◀───────────────────────── match: the receive is reserved
//	  confirm ─────────────────▶ on as in rendezvous.go
//
// A receive that gives up puts its message back, and one whose message is withdrawn is posted
// again, each in its old place. That could show messages out of order if a later receive has
// overtaken it meanwhile. So an overtaken receive does not give up, and fails if its message is withdrawn.

// patience is how long a peer may leave a question unanswered before it is taken not to run.
const patience = 50 * time.Millisecond

var errWithdrawn = errors.New("the sender gave the message up after a later receive had matched, and another would come out of order")

// announcement is what the receiver keeps of an RTS, until its data moves.
type announcement struct {
	bySender  node[message]
	receive   *request // that is reserved for it, or nil
	attempt   uint64   // tells that reservation from earlier ones
	timed     bool     // its sender may withdraw it
	confirmed bool
	cancelled bool // its sender has asked for it back, too late unless it is put back
}

// silence times a peer's answer.
type silence struct {
	askedSeq uint64 // 1 + the peer's recvSeq at the time
	askedAt  time.Duration
}

// patienceLeft starts again whenever a frame has come.
func (p *peer) patienceLeft() time.Duration {
	now := p.e.cfg.Now()
	if p.askedSeq != p.recvSeq+1 {
		p.silence = silence{p.recvSeq + 1, now}
	}
	return p.askedAt + patience - now
}

func (m *matcher) reserve(r *request, msg *message) {
	m.attempts++
	msg.rts.receive, msg.rts.attempt = r, m.attempts
	r.state, r.claim, r.peer, r.result.Source = reserved, msg, msg.from, int(msg.node.key.source)
	// Receives that wait at the same time are in different goroutines, and so in no order.
	if m.overtake(r, msg.node.key); !r.blocking && r.parent == nil {
		m.reserved.push(&r.node)
		m.stopExpecting()
	}
	msg.from.send(control{kind: kindMatch, sender: msg.sender, offset: m.attempts, length: uint64(msg.envelope.serial())})
	msg.from.patienceLeft()
}

// overtake is called as r matches a message with key k.
func (m *matcher) overtake(r *request, k key) {
	m.reserved.each(func(earlier *request) {
		held := earlier.claim.node.key
		if earlier.order < r.order && (earlier.node.key.matches(k) || held.source == k.source && r.node.key.matches(held)) {
			earlier.overtaken = true
			earlier.node.unlink()
		}
	})
}

// unreserve returns the message that r was reserved for.
func (r *request) unreserve() *message {
	msg := r.claim
	if r.claim, msg.rts.receive = nil, nil; r.node.list != nil {
		r.node.unlink()
	}
	return msg
}

// onMatch takes the end of a reservation too.
func (z *rendezvous) onMatch(p *peer, c *control) {
	r := z.announced(p, c)
	if r == nil {
		return
	}
	if r.transfer.confirmed = c.kind == kindMatch; r.transfer.confirmed {
		p.send(control{kind: kindConfirm, sender: r.handle, offset: c.offset})
	} else if r.canGiveUp() && len(r.waiters) > 0 {
		z.e.progress.changed(r)
	}
}

// announced returns the send whose RTS a frame answers, or nil if that has been withdrawn.
func (z *rendezvous) announced(p *peer, c *control) *request {
	if r := z.named(p, c.sender, sending); r != nil && r.state == announced && uint64(r.serial) == c.length&seqMask {
		return r
	}
	return nil
}

func (z *rendezvous) onConfirm(p *peer, c *control) {
	if msg := z.findRTS(p, c.sender); msg != nil && msg.rts.receive != nil && msg.rts.attempt == c.offset {
		r := msg.rts.receive
		msg.rts.confirmed = true
		z.e.matcher.pair(r, r.unreserve())
	}
}

// cancel asks for an RTS back.
func (z *rendezvous) cancel(r *request, why error) {
	if t := r.transfer; t.cancelled == nil {
		t.cancelled = why
		r.peer.send(control{kind: kindCancel, sender: r.handle})
	}
}

// onCancel takes a withdrawal too.
func (z *rendezvous) onCancel(p *peer, c *control) {
	m, msg := &z.e.matcher, z.findRTS(p, c.sender)
	switch {
	case msg == nil:
	case msg.isUnexpected():
		m.drop(msg, rejectCancelled, 0)
	case c.kind == kindCancel || msg.rts.receive == nil:
		msg.rts.cancelled = true
	default:
		r := msg.rts.receive
		m.recycle(r.unreserve())
		m.repost(r)
	}
}

// repost is for a receive whose message has been withdrawn.
func (m *matcher) repost(r *request) {
	why, revoked := r.comm.revocation(r.node.key.context)
	switch {
	case revoked:
		r.end(why.err())
		return
	case r.transfer != nil && r.transfer.cancelled != nil:
		r.end(r.transfer.cancelled)
		return
	case r.overtaken:
		r.end(errWithdrawn)
		return
	case r.rank == AnySource:
		r.peer, r.result.Source = nil, AnySource
	}
	if r.state = posted; !m.settle(r) {
		for m.posted.first != nil {
			m.receives.add(m.posted.pop())
		}
		m.receives.putBack(r)
		m.stopExpecting()
	}
}

// putBack ends a reserved receive, and leaves its message for another.
func (m *matcher) putBack(r *request, why error) {
	msg := r.unreserve()
	msg.from.send(control{kind: kindUnmatch, sender: msg.sender, length: uint64(msg.envelope.serial())})
	r.result.Source = int(r.rank)
	r.end(why)
	if msg.rts.cancelled {
		m.drop(msg, rejectCancelled, 0)
		return
	}
	if m.arrive(msg); m.unexpected.last == &msg.node {
		for msg.node.unlink(); m.unexpected.first != nil; {
			m.messages.add(m.unexpected.pop())
		}
		m.messages.putBack(msg)
	}
}

// expire is cancel for the end of a context. A match stands if the peer confirms it in time.
func (r *request) expire(why error) {
	if r.state == reserved {
		r.e.rendezvous.transferFor(r).cancelled = why
	} else {
		r.cancel(why)
	}
}

// canGiveUp reports whether r is cancelled, and waits only for an answer that it can do without.
func (r *request) canGiveUp() bool {
	t := r.transfer
	return t != nil && t.cancelled != nil && (r.state == announced && r.buf.Timed && !t.confirmed || r.state == reserved && !r.overtaken)
}

func (r *request) giveUp() {
	if why := r.transfer.cancelled; r.state == reserved {
		r.e.matcher.putBack(r, why)
	} else {
		r.peer.send(control{kind: kindWithdraw, sender: r.handle})
		r.end(why)
	}
}

// giveUpIfSilent returns how much longer the peer has, or 0 if r no longer waits for it.
func (r *request) giveUpIfSilent() time.Duration {
	h := r.handle
	// It may be this rank that has not run.
	if r.e.progress.poll(true); r.handle != h || !r.canGiveUp() {
		return 0
	}
	left := r.peer.patienceLeft()
	if left <= 0 {
		r.giveUp()
	}
	return max(left, 0)
}

func (r *request) awaitAnswer(last bool) {
	if left := r.giveUpIfSilent(); left > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), left)
		defer cancel()
		r.e.progress.waitFor(ctx, r, last)
	}
}

// finishFromCopy ends an eager send of which only a part has fitted the lane. The rest follows from a copy.
func (r *request) finishFromCopy() {
	e, rest := r.e, r.e.requests.get()
	rest.operation = operation{
		role: sending, freed: true, rank: r.rank, comm: r.comm, peer: r.peer, size: r.size,
		buf: Buffer{Data: make([]byte, r.size)}, drained: r.drained,
	}
	if r.buf.Layout != nil {
		new(cursor).Pack(r.buf.layout(), rest.buf.Data, r.buf.Data)
	} else {
		copy(rest.buf.Data, r.buf.Data)
	}
	e.rendezvous.transferFor(rest).written = r.transfer.written
	e.requests.active++
	rest.startMoving()
	rest.node.key, r.drained = r.node.key, false
	r.peer.sends.insertBefore(&rest.node, &r.node)
	r.node.unlink()
	r.end(nil)
}
