package core

import (
	"errors"
	"fmt"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/cci/internal/link"
	"github.com/rankwire/rankwire/btl/cci/internal/sendq"
	"github.com/rankwire/rankwire/btl/cci/internal/shrink"
	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

const (
	// queueLimit is how much may wait for the link before Reserve is refused.
	queueLimit = 1 << 20
	// A burst is held back until it has batchCount messages, within these bounds in
	// bytes. More would save little, and keep the receiver idle.
	batchCount         = 8
	minBatch, maxBatch = 32 << 10, 128 << 10
	// lingerTime is how long the receiver of a last record goes on acknowledging it.
	lingerTime = 500 * time.Millisecond
	// beats is the number of keepalive ticks in the shorter side's keepalive time.
	beats = 8
)

// ErrSilent ends a connection whose peer has sent nothing for too long.
var ErrSilent = errors.New("no answer")

type state uint8

const (
	awaitGreeting state = iota // dialler
	awaitRequest               // listener
	awaitAnswer                // dialler
	open
	closing   // our last record is on its way
	lingering // the peer's last record has come
	released  // the link is closed
)

// Conn is a reliable, ordered connection to one peer.
type Conn struct {
	ep      *Endpoint
	link    link.Link
	handler Handler // nil until a request is accepted, and after Closed
	state   state
	err     error // why it is past open
	peer    btl.Name
	maxSend int

	out       *sendq.Queue
	in        inbound
	rma       transfers
	granted   shrink.Set[*region] // those that list it as a user
	handshake *handshake

	isDue    bool   // in ep.due
	starved  bool   // owes a Writable
	batch    int    // how much may be held back with the latest message
	lastPoll uint64 // ep.polls at the latest flush by Commit

	timer    *link.Timer   // calls tick
	deadline time.Duration // of the handshake or the lingering; 0 if neither
	closedAt time.Duration
	beat     time.Duration // between keepalive ticks
	nextBeat time.Duration
	silence  time.Duration
	heard    bool  // since the last beat
	sentThen int64 // out.Sent at the last beat
}

func (e *Endpoint) newConn(l link.Link, s state, limit time.Duration) *Conn {
	c := &Conn{ep: e, link: l, state: s, out: sendq.New(&e.pool), handshake: new(handshake)}
	c.timer = e.clock.NewTimer(c.tick)
	c.setDeadline(limit)
	e.conns.Put(c, struct{}{})
	l.Start(c.out, (*receiver)(c))
	return c
}

func (c *Conn) setDeadline(after time.Duration) {
	c.deadline = c.ep.clock.Now() + after
	c.timer.Schedule(c.deadline)
}

// MaxSend is the largest message: the smaller of the two sides' limits.
func (c *Conn) MaxSend() int { return c.maxSend }

// Reserve returns n bytes for the caller to fill. Commit must be the next call.
func (c *Conn) Reserve(n int) ([]byte, error) {
	switch {
	case c.state != open:
		return nil, btl.ErrClosed
	case n < 0 || n > c.maxSend:
		return nil, c.tooLarge(n)
	case c.out.Copied() >= queueLimit:
		c.starved = true
		return nil, btl.ErrBusy
	}
	c.batch = min(max(batchCount*n, minBatch), maxBatch)
	return c.record(wire.KindMessage, n), nil
}

func (c *Conn) tooLarge(n int) error {
	return fmt.Errorf("a message of %d bytes, where the most is %d: %w", n, c.maxSend, btl.ErrTooLarge)
}

// Commit sends the reserved message. With batch, all but the first since the
// last Poll may wait for the next one.
func (c *Conn) Commit(batch bool) {
	e := c.ep
	if (e.polling || batch && c.lastPoll == e.polls) && c.out.Unsent() < c.batch {
		c.hold()
		return
	}
	c.lastPoll = e.polls
	c.flush()
}

// record queues a record, and returns its body to be filled.
func (c *Conn) record(kind wire.Kind, n int) []byte {
	b := c.out.Reserve(wire.HeaderSize + n)
	wire.PutHeader(b, kind, n)
	return b[wire.HeaderSize:]
}

// send queues a record for the end of this Poll, or for the next.
func (c *Conn) send(kind wire.Kind, body []byte) {
	copy(c.record(kind, len(body)), body)
	c.needPoll()
}

// hold leaves the connection's work to a Poll that is known to be coming.
func (c *Conn) hold() {
	if !c.isDue {
		c.isDue = true
		c.ep.due = append(c.ep.due, c)
	}
}

// needPoll leaves the connection's work to a Poll, and sees that one comes.
func (c *Conn) needPoll() {
	c.hold()
	if !c.ep.polling {
		c.ep.clock.Kick()
	}
}

func (c *Conn) flush() {
	more := c.rma.active() && c.pump()
	c.link.Flush()
	// A link with unsent bytes calls Drained later. One without does not.
	if more && c.out.Unsent() == 0 || c.hasRoomAgain() {
		c.needPoll()
	}
}

func (c *Conn) hasRoomAgain() bool { return c.starved && c.out.Copied() < queueLimit }

// attend does what had to wait for the end of a Poll.
func (c *Conn) attend() {
	if c.state < lingering {
		c.flush()
	}
	switch {
	case c.state > open:
		c.finish()
	case c.hasRoomAgain():
		c.starved = false
		c.handler.Writable()
	}
}

// finish gives the handler its last events, once no callback can be in progress.
func (c *Conn) finish() {
	c.in.dropBlock(&c.ep.pool)
	h := c.handler
	if h == nil {
		return
	}
	c.handler = nil
	for c.rma.ops.Len() > 0 {
		h.Completed(c.rma.ops.Pop().ID, c.err)
	}
	h.Closed(c.err)
}

// Close ends the connection. The peer gets the committed messages first. The
// handler gets its last events in a later Poll.
func (c *Conn) Close() {
	switch {
	case c.state < open:
		c.release(btl.ErrClosed)
	case c.state == open:
		c.record(wire.KindGoodbye, 0)
		c.windDown(btl.ErrClosed)
	}
}

// stop leaves the states in which the user's memory is touched.
func (c *Conn) stop(s state, err error) {
	if c.state <= open {
		c.err = err
	}
	c.state, c.starved = s, false
	c.in.space = nil
	c.rma.stop()
	c.needPoll()
}

// windDown keeps the link until the peer has what was queued.
func (c *Conn) windDown(err error) {
	c.stop(closing, err)
	c.out.GiveAllBack()
	c.link.Flush()
	c.closedAt = c.ep.clock.Now()
	c.timer.Schedule(c.closedAt + time.Millisecond)
}

// linger keeps the link a little, in case the peer missed our acknowledgement.
func (c *Conn) linger(err error) {
	c.stop(lingering, err)
	c.link.Shutdown()
	c.out.Discard()
	c.setDeadline(lingerTime)
}

// release closes the link at once.
func (c *Conn) release(err error) {
	if c.state == released {
		return
	}
	c.stop(released, err)
	c.timer.Close()
	c.link.Close()
	c.out.Discard()
	for r := range c.granted.All() {
		c.disuse(r)
	}
	c.ep.conns.Delete(c)
	c.ep.trimLater()
	c.ep.forgetStranger(c)
}

func (c *Conn) tick(now time.Duration) {
	switch {
	case c.state == closing && c.link.Undelivered() == 0:
		c.release(c.err)
		return
	case c.state == closing:
		// Nothing announces that TCP has delivered, so look again, ever less often.
		c.timer.Schedule(now + time.Millisecond + (now-c.closedAt)/2)
	}
	switch {
	case c.deadline == 0:
		c.keepalive(now)
	case now < c.deadline:
		c.timer.Schedule(c.deadline)
	case c.handshake != nil && now > c.deadline+stoppedAfter:
		c.setDeadline(stoppedAfter) // the peer may have been waiting for us
	default:
		c.release(fmt.Errorf("%w within %v", ErrSilent, c.ep.DialTime()))
	}
}

// keepalive counts at most two beats of silence a tick, so that time for which
// this process was itself stopped is not held against the peer.
func (c *Conn) keepalive(now time.Duration) {
	if now >= c.nextBeat {
		next := now + c.beat - now%(c.beat/4) // on a grid, so that connections share wake-ups
		c.silence += min(next-c.nextBeat, 2*c.beat)
		c.nextBeat = next
		if c.heard {
			c.heard, c.silence = false, 0
		}
		// The silence began up to a beat before it was counted, and one more is
		// left spare, so that the loss comes within the keepalive time.
		if c.silence >= max(c.ep.cfg.Keepalive-2*c.beat, c.beat) {
			c.release(fmt.Errorf("%w within %v, the keepalive time", ErrSilent, c.ep.cfg.Keepalive))
			return
		}
		if c.state == open && c.out.Unsent() == 0 && c.out.Sent() == c.sentThen {
			c.out.Trim()
			c.rma.trim()
			c.send(wire.KindKeepalive, nil)
		}
		c.sentThen = c.out.Sent() + int64(c.out.Unsent())
	}
	c.timer.Schedule(c.nextBeat)
}
