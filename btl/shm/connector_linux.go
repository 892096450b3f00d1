//go:build !portable

package shm

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/syslimit"
	"golang.org/x/sys/unix"
)

// connector makes and watches a module's connections, and posts their changes for Poll.
// One goroutine does it all, in batches: on a crowded host a wake-up costs more than a handshake.
//
// A peer has at most one handshake in pending, and one in linked. It is in both only when
// it has come back before the end of its old connection was seen.
type connector struct {
	m        *module
	user     int
	patience time.Duration
	poller   *poller
	listener *listener

	sockets         map[socketID]*handshake
	lastID          socketID
	pending, linked map[btl.Name]*handshake
	stalled         []*handshake // they wait for a retry, or for room in a window
	windows         [sides]window
	nextBit         uint32
	events          []event // yet to post
	buf             [maxMessage]byte

	mu       sync.Mutex // guards the rest, which the engine's calls share
	orders   []order
	stopping bool
}

// order asks for a dial, or else for the end of a connection.
type order struct {
	peer   btl.Name
	dial   *address
	hangUp *endpoint
	why    error
}

const listenerID socketID = 0

func newConnector(m *module, patience time.Duration) (c *connector, err error) {
	c = &connector{
		m: m, user: os.Geteuid(), patience: patience,
		sockets: map[socketID]*handshake{}, pending: map[btl.Name]*handshake{}, linked: map[btl.Name]*handshake{},
	}
	for side := range c.windows {
		c.windows[side].size = max(syslimit.OpenFiles()/windowShare, 1)
	}
	if c.poller, err = newPoller(); err != nil {
		return nil, err
	}
	if c.listener, err = listen(m.address.socket()); err != nil {
		c.poller.close()
		return nil, err
	}
	if err := c.poller.watch(c.listener.socket, listenerID); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// ask reports false once the connector has been stopped.
func (c *connector) ask(o order) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopping {
		return false
	}
	if c.orders = append(c.orders, o); len(c.orders) == 1 {
		c.poller.setDeadline(time.Now())
	}
	return true
}

// stop has run close every socket and return. It reports false the second time.
func (c *connector) stop() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopping {
		return false
	}
	c.stopping = true
	c.poller.setDeadline(time.Now())
	return true
}

func (c *connector) run() {
	defer c.close()
	for {
		// Greetings come first, since a peer that has dialled need not be. They take two polls: one to accept.
		if c.poller.poll(c.onEvent) {
			c.poller.poll(c.onEvent)
		}
		c.mu.Lock()
		orders, stopping := c.orders, c.stopping
		c.orders = nil
		c.mu.Unlock()
		for _, o := range orders {
			c.obey(o)
		}
		next := c.resume()
		if len(c.events) > 0 {
			c.m.post(c.events)
			c.events = nil
		}
		if stopping {
			return
		}
		c.sleep(next)
	}
}

func (c *connector) sleep(until time.Time) {
	c.mu.Lock()
	if len(c.orders) == 0 && !c.stopping {
		c.poller.setDeadline(until)
	}
	c.mu.Unlock()
	c.poller.wait(c.onEvent)
}

func (c *connector) onEvent(id socketID, hungUp bool) {
	if h := c.sockets[id]; h != nil {
		if h.hungUp = hungUp; !h.stalled {
			c.advance(h)
		}
	} else if id == listenerID && c.listener.retry.due.IsZero() {
		c.acceptAll()
	}
}

func (c *connector) acceptAll() {
	c.listener.acceptAll(c.patience, func(s socket) {
		h := c.newHandshake(acceptor)
		h.adopt(s)
		c.advance(h)
	})
}

func (c *connector) obey(o order) {
	switch link, h := c.linked[o.peer], c.pending[o.peer]; {
	case o.dial == nil:
		if link != nil && link.ep == o.hangUp {
			c.end(link, o.why)
		}
	case link != nil:
	case h == nil:
		c.dial(o.peer, o.dial, retry{})
	case h.to == nil:
		h.to = o.dial
	}
}

// dial leaves the first step to resume, behind the dials that already wait.
func (c *connector) dial(peer btl.Name, to *address, when retry) {
	h := c.newHandshake(dialler)
	h.peer, h.to, h.retry, c.pending[peer] = peer, to, when, h
	c.stall(h)
}

func (c *connector) stall(h *handshake) { h.stalled, c.stalled = true, append(c.stalled, h) }

// resume tries again what is due, and returns when more will be, or the zero time.
func (c *connector) resume() (next time.Time) {
	now := time.Now()
	if due := c.listener.retry.due; !due.IsZero() && !due.After(now) {
		c.acceptAll()
	}
	stalled := c.stalled
	c.stalled = nil
	for _, h := range stalled {
		if h.stalled = false; h.stage != ended && h.due().After(now) {
			c.stall(h)
		} else {
			c.advance(h)
		}
	}
	next = c.listener.retry.due
	for _, h := range c.stalled {
		due := h.due()
		if due.IsZero() {
			return now // a later handshake has made room
		}
		if next.IsZero() || due.Before(next) {
			next = due
		}
	}
	return next
}

// advance takes a handshake as far as it goes without waiting.
func (c *connector) advance(h *handshake) {
	for h.stage != ended {
		if h.invites() && !h.window().opensAt().IsZero() {
			c.stall(h)
			return
		}
		switch err := h.step(); {
		case err == nil:
			// What the peer sends next brings an event, unless it has already hung up.
			if h.retry = (retry{}); h.listens() && !h.hungUp {
				return
			}
		case errors.Is(err, unix.EAGAIN) && h.listens():
			return
		case errors.Is(err, unix.EAGAIN): // a full backlog lasts for as long as the peer is stopped
			h.retry.postpone()
			c.stall(h)
			return
		case syslimit.MayPass(err) && h.retry.outlasts(c.patience):
			c.stall(h)
			return
		default:
			c.end(h, syslimit.Name(err))
		}
	}
}

// claim makes h, which has a greeting, the handshake with its peer, unless another wins.
func (c *connector) claim(h *handshake) error {
	link, rival := c.linked[h.peer], c.pending[h.peer]
	if link != nil && link.theirs.Instance == h.theirs.Instance ||
		rival != nil && rival.side == dialler && rival.stage >= awaitingOffer && c.m.cfg.Self.Less(h.peer) {
		return errCrossed
	}
	if rival != nil {
		h.to = rival.to
		rival.close()
	}
	c.pending[h.peer] = h
	return nil
}

// link makes h the peer's connection, in place of any that a rank of the same name left behind.
func (c *connector) link(h *handshake) {
	if old := c.linked[h.peer]; old != nil {
		c.end(old, errGone)
	}
	delete(c.pending, h.peer)
	h.stage, h.ep, c.linked[h.peer] = linked, h.endpoint(), h
	c.events = append(c.events, event{peer: h.peer, ep: h.ep})
}

// end closes a handshake or a connection, and tells whoever waits for it.
func (c *connector) end(h *handshake, why error) {
	switch crossed := errors.Is(why, errCrossed); {
	case h.socket == noSocket || h.hungUp || h.stage == linked:
	case crossed:
		_ = h.socket.send(notice(kindCrossed, "")) // or the peer finds the socket closed
	default:
		_ = h.socket.send(notice(kindRefusal, why.Error()))
	}
	h.close()
	switch h {
	case c.linked[h.peer]:
		delete(c.linked, h.peer)
		c.events = append(c.events, event{h.peer, h.ep, why})
	case c.pending[h.peer]:
		delete(c.pending, h.peer)
		switch {
		case h.to == nil:
		case errors.Is(why, errCrossed), h.side == acceptor && errors.Is(why, errGone):
			// The peer's dial was to serve both, but it may never be completed.
			c.dial(h.peer, h.to, retry{due: time.Now().Add(lastPause)})
		default:
			c.events = append(c.events, event{peer: h.peer, err: fmt.Errorf("%w: shm: %w", btl.ErrUnreachable, why)})
		}
	}
}

func (c *connector) close() {
	c.listener.close()
	for _, h := range c.sockets {
		h.close()
	}
	c.poller.close()
}
