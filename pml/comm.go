package pml

import (
	"fmt"
	"sync/atomic"

	"github.com/rankwire/rankwire/btl"
)

// collectiveBit gives a communicator's collectives a context of their own.
const collectiveBit = 1

var errCommClosed = fmt.Errorf("%w: the communicator is closed", ErrInvalid)

// comms holds the communicators.
type comms struct {
	e       *Engine
	open    map[uint64]*Comm
	revoked map[uint64]cause // by id, even of those that are closed or not yet made
	// troubled is set at the first death or revocation, and is read without the lock.
	troubled atomic.Bool
}

// Comm is a group of ranks with a context of its own.
type Comm struct {
	e           *Engine
	id          uint64
	rank        int32
	members     []btl.Name
	peers       []*peer // filled on first use
	err         error   // why no operation can start
	revoked     bool
	leader      *Comm // whose Revoke revokes this one too, or nil
	broken      error // why no collective can start
	agreements  uint32
	collectives uint32         // how many have started
	reported    map[*peer]bool // the dead of which a wildcard receive has told
}

// NewComm makes this rank's side of a communicator. The id is even, the same on all
// members, and never used again. Messages may arrive for it before it is made.
func (e *Engine) NewComm(id uint64, rank int, members []btl.Name) *Comm {
	e.progress.lock()
	defer e.progress.leave()
	c := &Comm{e: e, id: id, rank: int32(rank), members: members, peers: make([]*peer, len(members))}
	if e.phase != running {
		c.err = errCommClosed
		return c
	}
	e.comms.open[id] = c
	if why, revoked := e.comms.revoked[id]; revoked {
		c.revoke(why, false)
	}
	return c
}

// Close refuses new operations on c. Those that have started run on.
func (c *Comm) Close() error {
	c.e.progress.lock()
	defer c.e.progress.leave()
	if c.e.comms.open[c.id] != c {
		return errCommClosed
	}
	c.err = errCommClosed
	delete(c.e.comms.open, c.id)
	return nil
}

func (t *comms) closeAll() {
	for _, c := range t.open {
		c.err = errCommClosed
	}
	clear(t.open)
}

func (c *Comm) firstUse(rank int) *peer {
	p := c.e.peers.get(c.members[rank])
	c.peers[rank] = p
	if !p.needed && p.err == nil {
		p.needed = true
		c.e.cfg.Need(p.name)
	}
	return p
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
	p := c.e.peers.byName[c.members[rank]]
	if p == nil || p.best == nil {
		return Path{}
	}
	path := Path{Module: p.best.module.Name(), Eager: size <= p.best.EagerLimit}
	if !path.Eager {
		path.Method = p.tuners.get(size, false).last
	}
	return path
}
