// Package core is the model of the Common Communication Interface: an endpoint
// with connections, which carry messages and access registered memory. It is
// the same over both transports, since each is a stream of records on a link.
//
// One goroutine at a time may use an endpoint and its connections. Handlers are
// called only from Poll and Close, and may call anything but those, Arm and Disarm.
package core

import (
	"net/netip"
	"slices"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/cci/internal/link"
	"github.com/rankwire/rankwire/btl/cci/internal/sendq"
	"github.com/rankwire/rankwire/btl/cci/internal/shrink"
)

const (
	// MaxSend is the most that Config.MaxSend may be.
	MaxSend = 257 << 10
	// closeTime bounds Endpoint.Close.
	closeTime = 10 * time.Second
	// trimInterval is how long spare memory must have been unused to be given up.
	trimInterval = 2 * time.Second
)

// Config is what an endpoint is opened with.
type Config struct {
	btl.Config
	// Network is link.NewTCP or link.NewUDP.
	Network func(*link.Clock) (link.Network, error)
	// Cipher is nil for links in the clear.
	Cipher link.Cipher
	// MaxSend is the largest message that this side sends or takes.
	MaxSend int
	// Keepalive is the time within which a silent peer is given up.
	Keepalive time.Duration
	// Request decides on a peer that has proved itself. A nil handler rejects it.
	// Either way the peer gets the reply, cut to wire.MaxConnectPayload.
	Request func(peer btl.Name, payload []byte) (h Handler, reply []byte)
}

// Handler receives the events of one connection. Slices are borrowed for the call.
type Handler interface {
	// Connected comes first, if at all, with the peer's request or reply.
	Connected(c *Conn, payload []byte)
	Message(message []byte)
	// Completed ends an RMA operation. Each ends exactly once.
	Completed(id uint64, err error)
	// Writable follows btl.ErrBusy.
	Writable()
	// Closed comes last, exactly once, also for a connection that was never made.
	Closed(err error)
}

// Endpoint is a rank's presence on one transport.
type Endpoint struct {
	cfg     Config
	clock   *link.Clock
	network link.Network
	pool    sendq.Pool
	regions regions
	trimmer *link.Timer // calls trim

	conns     shrink.Set[*Conn] // all that have a link
	strangers []*Conn           // incoming and not accepted, oldest first
	due       []*Conn           // to be attended to at the end of Poll
	spare     []*Conn           // the other buffer of due
	polls     uint64            // tells a burst of sends from a lone one
	polling   bool
	closed    bool
}

// Open returns an endpoint that does not listen yet.
func Open(cfg Config) (*Endpoint, error) {
	clock := link.NewClock(cfg.Wake)
	network, err := cfg.Network(clock)
	if err != nil {
		return nil, err
	}
	e := &Endpoint{cfg: cfg, clock: clock, network: network, polls: 1}
	e.trimmer, e.pool.OnSpare = clock.NewTimer(e.trim), e.trimLater
	return e, nil
}

func (e *Endpoint) trimLater() { e.trimmer.Schedule(e.clock.Now() + trimInterval) }

// trim gives up what a burst has left behind.
func (e *Endpoint) trim(time.Duration) {
	e.due, e.spare = append([]*Conn(nil), e.due...), nil
	if e.pool.Trim() {
		e.trimLater()
	}
}

// Listen opens a port at addr.
func (e *Endpoint) Listen(addr netip.Addr) (netip.AddrPort, error) {
	return e.network.Listen(addr, e.greet)
}

// After has a later Poll call do.
func (e *Endpoint) After(delay time.Duration, do func()) { e.clock.After(delay, do) }

// Poll does a bounded amount of work, and reports whether there was any.
func (e *Endpoint) Poll() bool {
	if e.closed {
		return false
	}
	return e.poll()
}

func (e *Endpoint) poll() bool {
	e.polls++
	e.polling = true
	busy := e.attend() // what was held back goes out before time is spent on reading
	timers := e.clock.Due()
	busy = e.network.Poll() || busy
	if timers {
		e.clock.Expire()
	}
	busy = e.attend() || busy
	e.polling = false
	if len(e.due) > 0 {
		e.clock.Kick()
	}
	return busy
}

func (e *Endpoint) attend() bool {
	if len(e.due) == 0 {
		return false
	}
	due := e.due
	e.due = e.spare
	for _, c := range due {
		c.isDue = false
		c.attend()
	}
	clear(due)
	e.spare = due[:0]
	return true
}

// Arm promises a Wake when Poll has work. It returns false if there is some already.
func (e *Endpoint) Arm() bool {
	if e.closed {
		return true
	}
	if len(e.due) > 0 || e.clock.Due() || !e.network.Arm() {
		return false
	}
	e.clock.Arm()
	return true
}

// Disarm withdraws the need for a Wake.
func (e *Endpoint) Disarm() {
	e.network.Disarm()
	e.clock.Disarm()
}

// Close closes every connection, waits a bounded time for the peers to get what
// was sent, and releases everything.
func (e *Endpoint) Close() error {
	if e.closed {
		return nil
	}
	e.closed = true
	e.Disarm()
	e.network.StopListening()
	for c := range e.conns.All() {
		c.Close()
	}
	start := e.clock.Now()
	for e.conns.Len() > 0 || len(e.due) > 0 {
		busy := e.poll()
		waited := e.clock.Now() - start
		if busy && waited <= closeTime {
			continue // a visit to every connection is only worth idle time
		}
		for c := range e.conns.All() {
			if waited > closeTime || c.state == closing && c.link.Undelivered() == 0 {
				c.release(btl.ErrClosed)
			}
		}
		if !busy && e.conns.Len() > 0 {
			time.Sleep(min(waited/4+20*time.Microsecond, 5*time.Millisecond))
		}
	}
	return e.network.Close()
}

func (e *Endpoint) forgetStranger(c *Conn) {
	if i := slices.Index(e.strangers, c); i >= 0 {
		e.strangers = slices.Delete(e.strangers, i, i+1)
	}
}
