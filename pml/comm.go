package pml

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/rankwire/rankwire/btl"
)

// collectiveBit gives a communicator's collectives a context of their own.
const collectiveBit = 1

var (
	errCommClosed  = fmt.Errorf("%w: the communicator is closed", ErrInvalid)
	errClosedThere = fmt.Errorf("%w: it has closed the communicator", ErrPeerLost)
)

// comms holds the communicators.
//
// One is known from Expect or NewComm until it is closed and its collectives have ended.
// A frame for any other is late, so nothing has to be remembered of the closed ones.
type comms struct {
	e         *Engine
	known     map[uint64]*Comm
	latest    *Comm // the last that was looked up, or nil
	expecting bool  // Expect has been called. Until then any id may be yet to come
	relays    map[uint64]*relay
	agreeing  []*Agreement // those that this rank has started, and not finished
	// troubled is set at the first death or revocation, and is read without the lock.
	troubled atomic.Bool
}

// Comm is a group of ranks with a context of its own.
type Comm struct {
	e           *Engine
	id          uint64
	rank        int32
	members     []btl.Name // nil while it is only expected
	peers       []*peer    // filled on first use
	err         error      // why no operation can start
	broken      error      // why no collective can start
	collectives uint32     // how many have started
	persistents uint32     // how many persistent ones have been made
	discards    bool       // Discard has been called
	running     int        // collectives and agreements that have not ended

	closed, revoked, lingers bool

	leader *Comm        // whose Revoke revokes this one too, or nil
	early  []earlyFrame // for which the members are needed
	agreements
	deaths
}

// earlyFrame is a control frame that came while its communicator was only expected.
type earlyFrame struct {
	from *peer
	control
}

// Expect has messages for a communicator kept until NewComm makes it, or else until done
// is called. From the first call on, those for one that is neither open nor expected are dropped.
func (e *Engine) Expect(id uint64) (done func()) {
	e.progress.lock()
	defer e.progress.leave()
	c := e.comms.add(id)
	e.comms.expecting = true
	return func() {
		e.progress.lock()
		defer e.progress.leave()
		if c.members == nil && !c.closed {
			c.close()
			c.takeEarlyFrames()
		}
	}
}

func (t *comms) add(id uint64) *Comm {
	c := t.known[id]
	if c == nil {
		c = &Comm{e: t.e, id: id}
		t.known[id] = c
	}
	return c
}

// find returns the known communicator of a context, or nil.
func (t *comms) find(context uint64) *Comm {
	switch id := context &^ collectiveBit; {
	case t.latest != nil && t.latest.id == id:
	case t.expecting:
		t.latest = t.known[id]
	default:
		t.latest = t.add(id)
	}
	return t.latest
}

// NewComm makes this rank's side of a communicator. The id is even, the same on all
// members, and never used again. Messages may arrive for it before it is made: see Expect.
func (e *Engine) NewComm(id uint64, rank int, members []btl.Name) *Comm {
	e.progress.lock()
	defer e.progress.leave()
	c := e.comms.add(id)
	c.rank, c.members, c.peers = int32(rank), members, make([]*peer, len(members))
	if e.phase != running {
		c.close()
	}
	if e.comms.troubled.Load() {
		c.findDead()
	}
	if why, ended := c.revocation(collectiveBit); ended {
		c.spread(why)
	}
	c.takeEarlyFrames()
	return c
}

func (c *Comm) keepEarly(from *peer, frame control) {
	frame.key = slices.Clone(frame.key)
	c.early = append(c.early, earlyFrame{from, frame})
}

func (c *Comm) takeEarlyFrames() {
	early := c.early
	c.early = nil
	for _, f := range early {
		if !f.from.lost && !f.from.onControl(&f.control) {
			f.from.lose(errMalformed)
		}
	}
}

// Linger keeps sends and receives on c working after Drain, on this rank and with peers
// that have drained, until Engine.Close. It is for a service that other ranks rely on.
func (c *Comm) Linger() {
	c.e.progress.lock()
	defer c.e.progress.leave()
	c.lingers = true
}

// Close refuses new operations on c. Those that have started run on. Any other message,
// now or later, is dropped, and its send fails if it is still waiting.
func (c *Comm) Close() error {
	c.e.progress.lock()
	defer c.e.progress.leave()
	if c.closed {
		return errCommClosed
	}
	c.close()
	return nil
}

func (c *Comm) close() {
	c.closed, c.err = true, errCommClosed
	if c.discards {
		c.e.requests.eachActive(func(r *request) {
			if r.comm == c && r.discards {
				r.cancel(errCommClosed)
			}
		})
	}
	c.dropUnwanted()
	c.refuseEarlyAgreements()
	c.retire()
}

// retire forgets c once nothing here can want its frames.
func (c *Comm) retire() {
	if t := &c.e.comms; c.closed && c.running == 0 && t.expecting {
		c.dropUnwanted()
		delete(t.known, c.id)
		t.latest = nil
	}
}

func (c *Comm) dropUnwanted() {
	m := &c.e.matcher
	for _, context := range [...]uint64{c.id, c.id | collectiveBit} {
		for all := (key{context, AnySource, AnyTag}); !m.isEmpty(); {
			if msg := m.findMessage(all); msg == nil || !m.dropIfUnwanted(msg) {
				break
			}
		}
	}
}

// rejects reports whether an unmatched message in a context would never be received, and why.
func (t *comms) rejects(context uint64) (reason uint16, why cause, rejected bool) {
	c, collective := t.find(context), context&collectiveBit != 0
	if c != nil {
		why, rejected = c.revocation(context)
	} else if r := t.relays[context&^collectiveBit]; r != nil { // the sender may not have heard yet
		why, rejected = r.why, r.why == byProgram || collective
	}
	switch {
	case rejected:
		return rejectRevoked, why, true
	case t.e.phase != running && (c == nil || !c.lingersIn(context)):
		return rejectWorldClosed, 0, true
	}
	return rejectCommClosed, 0, c == nil || c.closed && (!collective || c.running == 0)
}

func (c *Comm) lingersIn(context uint64) bool { return c.lingers && context == c.id }

// firstUse is apart so that peer is inlined.
//
//go:noinline
func (c *Comm) firstUse(rank int) *peer {
	c.peers[rank] = c.e.peers.need(c.members[rank])
	return c.peers[rank]
}

// knownPeer is peer without the dialling. It may return nil.
func (c *Comm) knownPeer(rank int) *peer {
	if p := c.peers[rank]; p != nil {
		return p
	}
	return c.e.peers.byName[c.members[rank]]
}

// Path says how messages travel between two ranks.
type Path struct {
	Module string
	Eager  bool
	// Method is how the data of the last such rendezvous from that rank was moved, or Auto.
	Method Method
}

// Path describes messages of size bytes. It is zero until the rank is connected.
func (c *Comm) Path(rank, size int) Path {
	c.e.progress.lock()
	defer c.e.progress.leave()
	p := c.knownPeer(rank)
	if p == nil || p.best == nil {
		return Path{}
	}
	path := Path{Module: p.best.module.Name(), Eager: size <= p.best.EagerLimit}
	if !path.Eager {
		path.Method = p.tuners.get(size, false).last
	}
	return path
}
