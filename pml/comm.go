package pml

import (
	"fmt"

	"github.com/rankwire/rankwire/btl"
)

// collectiveBit gives a communicator's collectives a context of their own.
const collectiveBit = 1

var errCommClosed = fmt.Errorf("%w: the communicator is closed", ErrInvalid)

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
	trade       *Schedule      // spare, for Trade
	mourned     map[*peer]bool // the dead of which a wildcard receive has told
}

// NewComm makes this rank's side of a communicator. The id is even, the same on all
// members, and never used again. Messages may arrive for it before it is made.
func (e *Engine) NewComm(id uint64, rank int, members []btl.Name) *Comm {
	e.lock()
	defer e.unlock()
	c := &Comm{e: e, id: id, rank: int32(rank), members: members, peers: make([]*peer, len(members))}
	if e.phase != running {
		c.err = errCommClosed
		return c
	}
	e.comms[id] = c
	if why, revoked := e.revoked[id]; revoked {
		c.revoke(why, false)
	}
	return c
}

// Close refuses new operations on c. Those that have started run on.
func (c *Comm) Close() error {
	c.e.lock()
	defer c.e.unlock()
	if c.e.comms[c.id] != c {
		return errCommClosed
	}
	c.err = errCommClosed
	delete(c.e.comms, c.id)
	return nil
}

func (c *Comm) peer(rank int) *peer {
	if p := c.peers[rank]; p != nil {
		return p
	}
	return c.firstUse(rank)
}

// direct returns the peer if a call may go straight to it: it is in use, and nobody observes.
func (c *Comm) direct(rank int) *peer {
	if uint(rank) >= uint(len(c.peers)) || c.err != nil || c.e.cfg.Observe != nil {
		return nil
	}
	return c.peers[rank]
}

func (c *Comm) firstUse(rank int) *peer {
	p := c.e.peer(c.members[rank])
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
	c.e.lock()
	defer c.e.unlock()
	p := c.e.peers[c.members[rank]]
	if p == nil || p.best == nil {
		return Path{}
	}
	path := Path{Module: p.best.module.Name(), Eager: size <= p.best.EagerLimit}
	if !path.Eager {
		path.Method = p.tuner(size, false).last
	}
	return path
}
