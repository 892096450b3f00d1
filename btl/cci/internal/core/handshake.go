package core

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/cci/internal/link"
	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

// The listener sends a greeting, the dialler a request, and the listener an
// answer. Each of the last two is signed together with the nonce of the record
// before it, so neither can be replayed. The dialler signs first, so a stranger
// who calls gets nothing from which to guess the secret.

const (
	// MaxStrangers bounds the incoming links that are not accepted yet. One more
	// drops the oldest, whose dialler, if it is a real one, tries again.
	MaxStrangers = 256
	// usualDialTime and maxGreetTime bound the dialler's and the listener's wait.
	usualDialTime = 30 * time.Second
	maxGreetTime  = 10 * time.Second
	// A timer that is this late shows that the process was stopped.
	stoppedAfter = time.Second
)

// RejectedError is the peer's decision not to connect.
type RejectedError struct{ Reply []byte }

func (e *RejectedError) Error() string { return fmt.Sprintf("rejected: %q", e.Reply) }

type handshake struct {
	nonce           wire.Nonce // ours
	secret, payload []byte     // the dialler's
}

// DialTime is how long a dialler waits. It grows with a long keepalive, which is set for peers that stop in a debugger.
func (e *Endpoint) DialTime() time.Duration {
	return max(min(e.cfg.Keepalive, usualDialTime), e.cfg.Keepalive/4)
}

func (e *Endpoint) terms(payload []byte) wire.Terms {
	return wire.Terms{MaxSend: e.cfg.MaxSend, Keepalive: e.cfg.Keepalive, Payload: payload}
}

// Connect starts to connect to the peer that listens at to. Unless it fails at
// once, h gets Closed in the end, after Connected if the peer accepts.
func (e *Endpoint) Connect(peer btl.Name, from netip.Addr, to netip.AddrPort, payload []byte, h Handler) (*Conn, error) {
	secret := e.cfg.Secret(peer.Job)
	switch {
	case e.closed:
		return nil, btl.ErrClosed
	case len(payload) > wire.MaxConnectPayload:
		return nil, fmt.Errorf("a request of %d bytes, where the most is %d: %w", len(payload), wire.MaxConnectPayload, btl.ErrTooLarge)
	case len(secret) == 0:
		return nil, errors.New("we share no secret with the peer's job")
	}
	l, err := e.network.Dial(from, to)
	if err != nil {
		return nil, err
	}
	if e.cfg.Cipher != nil {
		l = e.cfg.Cipher.Dialled(l, secret)
	}
	c := e.newConn(l, awaitGreeting, e.DialTime())
	c.peer, c.handler = peer, h
	c.handshake.secret, c.handshake.payload = secret, bytes.Clone(payload)
	return c, nil
}

func (e *Endpoint) greet(l link.Link) {
	if len(e.strangers) == MaxStrangers {
		e.strangers[0].release(ErrSilent)
	}
	if e.cfg.Cipher != nil {
		l = e.cfg.Cipher.Accepted(l)
	}
	c := e.newConn(l, awaitRequest, min(e.cfg.Keepalive, maxGreetTime))
	e.strangers = append(e.strangers, c)
	rand.Read(c.handshake.nonce[:])
	c.send(wire.KindGreeting, wire.Greeting{Nonce: c.handshake.nonce}.Append(nil))
}

func (c *Conn) handshakeRecord(kind wire.Kind, body []byte) error {
	switch {
	case c.state == awaitGreeting && kind == wire.KindGreeting:
		return c.greeted(body)
	case c.state == awaitRequest && kind == wire.KindRequest:
		return c.requested(body)
	case c.state == awaitAnswer && kind == wire.KindAnswer:
		return c.answered(body)
	case c.state == awaitAnswer && kind == wire.KindRefusal && len(body) == 1:
		c.linger(wire.Refusal(body[0]))
		return nil
	}
	return wire.ErrMalformed
}

func (c *Conn) greeted(body []byte) error {
	greeting, err := wire.ParseGreeting(body)
	if err != nil {
		return err
	}
	if greeting.Limit != 0 {
		return greeting.Limit.AtPeer()
	}
	h := c.handshake
	rand.Read(h.nonce[:])
	request := wire.Request{From: c.ep.cfg.Self, To: c.peer, Nonce: h.nonce, Terms: c.ep.terms(h.payload)}
	c.send(wire.KindRequest, wire.Sign(request.Append(nil), h.secret, wire.KindRequest, greeting.Nonce))
	c.state = awaitAnswer
	return nil
}

func (c *Conn) requested(body []byte) error {
	request, err := wire.ParseRequest(body)
	if err != nil {
		return err
	}
	e := c.ep
	secret := e.cfg.Secret(request.From.Job)
	switch {
	case request.To != e.cfg.Self:
		c.refuse(wire.WrongRank)
		return nil
	case !wire.Verify(body, secret, wire.KindRequest, c.handshake.nonce):
		c.refuse(wire.WrongSecret)
		return nil
	}
	c.peer = request.From
	h, reply := e.cfg.Request(c.peer, request.Payload)
	answer := wire.Answer{Accepted: h != nil, Terms: e.terms(reply[:min(len(reply), wire.MaxConnectPayload)])}
	c.send(wire.KindAnswer, wire.Sign(answer.Append(nil), secret, wire.KindAnswer, request.Nonce))
	if h == nil {
		c.windDown(btl.ErrClosed)
		return nil
	}
	c.handler = h
	e.forgetStranger(c)
	c.establish(request.Terms)
	return nil
}

func (c *Conn) refuse(why wire.Refusal) {
	c.send(wire.KindRefusal, []byte{byte(why)})
	c.windDown(why)
}

func (c *Conn) answered(body []byte) error {
	answer, err := wire.ParseAnswer(body)
	switch {
	case err != nil:
		return err
	case !wire.Verify(body, c.handshake.secret, wire.KindAnswer, c.handshake.nonce):
		return wire.WrongSecret
	case answer.Accepted:
		c.establish(answer.Terms)
	default:
		c.linger(&RejectedError{Reply: bytes.Clone(answer.Payload)})
	}
	return nil
}

func (c *Conn) establish(theirs wire.Terms) {
	e := c.ep
	c.state, c.handshake, c.deadline = open, nil, 0
	c.maxSend = min(e.cfg.MaxSend, theirs.MaxSend)
	c.beat = max(min(e.cfg.Keepalive, theirs.Keepalive)/beats, time.Millisecond)
	c.nextBeat = e.clock.Now() + c.beat
	c.timer.Schedule(c.nextBeat)
	c.link.Trust()
	c.handler.Connected(c, theirs.Payload)
}
