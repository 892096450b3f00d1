//go:build !portable

package shm

import (
	"crypto/hmac"
	"errors"
	"fmt"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/bulk"
)

// A handshake has three messages. Descriptors go only to a peer that has asked for them.
//
//	dialler                                    acceptor
//	greeting                               →
//	                                       ←   offer: a greeting; mailbox, doorbell, segment
//	answer: mailbox, doorbell              →
//
// Either side may send a refusal in place of its next message, and close. After that the
// socket is silent, and its end tells of the peer's. A step that fails can be taken again.

const offerFDs, answerFDs = 3, 2

type side uint8

const (
	dialler side = iota
	acceptor
	sides
)

type stage uint8

const (
	connecting       stage = iota // dialler
	identifying                   // both
	greetingPeer                  // dialler
	awaitingGreeting              // acceptor
	offering                      // acceptor
	awaitingOffer                 // dialler
	answering                     // dialler
	awaitingAnswer                // acceptor
	linked
	ended
)

// handshake is one socket, on its way to an endpoint and then beside it.
type handshake struct {
	c       *connector
	side    side
	stage   stage
	retry   retry
	stalled bool

	socket socket
	id     socketID
	hungUp bool

	peer   btl.Name
	to     *address // nil unless this rank has dialled the peer
	pid    int
	bit    uint32
	theirs greeting

	// The endpoint takes these over.
	segment, mailbox []byte
	doorbell         int
	ep               *endpoint
}

func (c *connector) newHandshake(s side) *handshake {
	return &handshake{c: c, side: s, socket: noSocket, doorbell: -1}
}

func (h *handshake) adopt(s socket) {
	c := h.c
	for c.lastID++; c.lastID == listenerID || c.sockets[c.lastID] != nil; {
		c.lastID++
	}
	h.socket, h.id, h.stage, c.sockets[c.lastID] = s, c.lastID, identifying, h
}

func (h *handshake) window() *window { return &h.c.windows[h.side] }

// invites reports whether the next step needs a place in the window.
func (h *handshake) invites() bool { return h.stage == connecting || h.stage == offering }

// listens reports whether the next step receives.
func (h *handshake) listens() bool {
	return h.stage == awaitingGreeting || h.stage == awaitingOffer || h.stage == awaitingAnswer || h.stage == linked
}

// due returns when a stalled handshake can go on.
func (h *handshake) due() time.Time {
	if h.invites() {
		if opens := h.window().opensAt(); opens.After(h.retry.due) {
			return opens
		}
	}
	return h.retry.due
}

func (h *handshake) step() error {
	switch h.stage {
	case connecting:
		return h.connect()
	case identifying:
		return h.identify()
	case greetingPeer:
		return h.greet()
	case awaitingGreeting:
		return h.takeGreeting()
	case offering:
		return h.offer()
	case awaitingOffer:
		return h.takeOffer()
	case answering:
		return h.answer()
	case awaitingAnswer:
		return h.takeAnswer()
	default:
		return h.takeEnd()
	}
}

func (h *handshake) connect() error {
	s, err := dialSocket(h.to.socket())
	if err == nil {
		h.adopt(s)
		h.window().enter(h)
	}
	return err
}

func (h *handshake) identify() (err error) {
	if h.pid, err = h.socket.peerOf(h.c.user); err != nil {
		return err
	}
	if err := h.c.poller.watch(h.socket, h.id); err != nil {
		return err
	}
	h.stage = [sides]stage{dialler: greetingPeer, acceptor: awaitingGreeting}[h.side]
	return nil
}

func (h *handshake) greet() error {
	err := h.socket.send(h.greeting(h.to.Instance))
	if err == nil {
		h.stage = awaitingOffer
	}
	return err
}

func (h *handshake) takeGreeting() error {
	if h.hungUp {
		return errGone // it must not displace a later dial of the same peer
	}
	body, err := h.socket.receive(h.c.buf[:])
	if err != nil {
		return err
	}
	if err := h.verify(body); err != nil {
		return err
	}
	h.peer, h.stage = h.theirs.From, offering
	return h.c.claim(h)
}

func (h *handshake) offer() error {
	m, size := h.c.m, h.geometry().segmentBytes()
	fd, err := newSegment(size)
	if err != nil {
		return err
	}
	defer closeFDs(fd)
	segment, err := mapSegment(fd, size)
	if err != nil {
		return err
	}
	if err := h.socket.send(h.greeting(h.theirs.Instance), m.mailboxFD, m.doorbellFD, fd); err != nil {
		unmap(segment)
		return err
	}
	h.segment, h.stage = segment, awaitingAnswer
	h.window().enter(h)
	return nil
}

func (h *handshake) takeOffer() error {
	body, fds, err := h.socket.peek(h.c.buf[:])
	if err != nil {
		return err
	}
	defer closeFDs(fds...)
	switch err := h.verify(body); {
	case err != nil:
		return err
	case h.theirs.From != h.peer:
		return fmt.Errorf("the address is that of %v", h.theirs.From)
	case len(fds) != offerFDs:
		return errMalformed
	}
	if h.segment == nil {
		if h.segment, err = mapSegment(fds[2], h.geometry().segmentBytes()); err != nil {
			return err
		}
	}
	if err := h.attach(fds); err != nil {
		return err
	}
	h.stage = answering
	return nil
}

func (h *handshake) answer() error {
	err := h.socket.send(notice(kindAnswer, ""), h.c.m.mailboxFD, h.c.m.doorbellFD)
	if err == nil {
		h.c.link(h)
	}
	return err
}

func (h *handshake) takeAnswer() error {
	body, fds, err := h.socket.peek(h.c.buf[:])
	if err != nil {
		return err
	}
	defer closeFDs(fds...)
	if err := expect(kindAnswer, body); err != nil {
		return err
	}
	if len(fds) != answerFDs {
		return errMalformed
	}
	if err := h.attach(fds); err != nil {
		return err
	}
	h.c.link(h)
	return nil
}

// takeEnd finds a refusal if the acceptor could not take the answer.
func (h *handshake) takeEnd() error {
	body, err := h.socket.receive(h.c.buf[:])
	if err != nil {
		return err
	}
	if err := expect(kindAnswer, body); err != nil {
		return fmt.Errorf("shm: %w", err)
	}
	return errMalformed
}

// attach maps the mailbox and takes the doorbell out of fds, and then drops the message that brought them.
func (h *handshake) attach(fds []int) (err error) {
	if h.mailbox == nil {
		if h.mailbox, err = mapSegment(fds[0], controlBytes); err != nil {
			return err
		}
		h.doorbell, fds[1] = fds[1], -1
	}
	if _, err := h.socket.receive(h.c.buf[:]); err != nil {
		return err
	}
	h.window().leave(h)
	return nil
}

func (h *handshake) greeting(receiver [16]byte) []byte {
	c, m := h.c, h.c.m
	h.bit = c.nextBit % newsGroups
	c.nextBit++
	g := greeting{
		Version: version, Kind: kindGreeting, From: m.cfg.Self, To: h.peer,
		Instance: m.address.Instance, InstanceAt: bulk.Address(m.address.Instance[:]),
		Geometry: m.geometry, EagerLimit: uint32(m.opt.EagerLimit), Bit: h.bit,
	}
	g.Proof = g.proof(m.cfg.Secret(h.peer.Job), receiver)
	return encode(g)
}

// verify sets h.theirs.
func (h *handshake) verify(body []byte) (err error) {
	if err := expect(kindGreeting, body); err != nil {
		return err
	}
	if h.theirs, err = decode[greeting](body); err != nil {
		return err
	}
	g, m := &h.theirs, h.c.m
	secret := m.cfg.Secret(g.From.Job)
	switch proof := g.proof(secret, m.address.Instance); {
	case secret == nil || !hmac.Equal(proof[:], g.Proof[:]) || g.To != m.cfg.Self:
		return errors.New("the ranks do not share the job's secret")
	case !g.Geometry.valid():
		return errors.New("the rings have an impossible size")
	}
	return nil
}

func (h *handshake) geometry() geometry {
	if h.side == dialler {
		return h.c.m.geometry
	}
	return h.theirs.Geometry
}

func (h *handshake) endpoint() *endpoint {
	m, theirs, g := h.c.m, &h.theirs, h.geometry()
	ep := &endpoint{
		m: m, peer: h.peer, pid: h.pid, bit: h.bit,
		peerMailbox: mailboxAt(h.mailbox), peerBit: 1 << (theirs.Bit % newsGroups), peerDoorbell: h.doorbell,
		mappings: [2][]byte{h.segment, h.mailbox}, views: map[lasting][]byte{},
		limits: btl.Limits{
			MaxPayload: g.maxPayload(), EagerLimit: min(m.opt.EagerLimit, int(theirs.EagerLimit)), MaxEager: m.maxEager,
			CPUCopy: true, Fragment: bulk.L1 / 2, Latency: 300 * time.Nanosecond, Bandwidth: 10 << 30,
		},
	}
	ep.out, ep.in = ringsAt(h.segment, g, int(h.side))
	if !m.opt.NoRDMA && canReach(h.pid, theirs.InstanceAt, theirs.Instance) {
		ep.limits.MaxRDMA = maxRDMA
	}
	h.segment, h.mailbox, h.doorbell = nil, nil, -1
	return ep
}

func (h *handshake) close() {
	h.window().leave(h)
	delete(h.c.sockets, h.id)
	h.socket.close()
	unmap(h.segment, h.mailbox)
	closeFDs(h.doorbell)
	h.stage = ended
}
