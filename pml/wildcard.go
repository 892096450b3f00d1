package pml

import (
	"slices"

	"github.com/rankwire/rankwire/btl"
)

// A receive from AnySource may be waiting for a rank that has died, and nobody can
// know. So each death fails the wildcard receives that are posted on a communicator,
// or else the next one that would wait, and names the rank as the source. Later ones
// wait for the survivors, unless there are none. A Discard has nobody to tell, and stays.

// deaths are those among a communicator's members.
type deaths struct {
	dead     []int // ranks, whose peers are in Comm.peers
	reported int   // of how many of them a wildcard receive has told
	gone     int   // so many of the ranks after this one, in a ring, have died or left
}

// Lost returns why nothing more will come from a rank, or from some rank that has died, or else nil.
func (c *Comm) Lost(rank int) error {
	c.e.progress.lock()
	defer c.e.progress.leave()
	if uint(rank) < uint(len(c.members)) {
		return c.peer(rank).err
	}
	if len(c.dead) > 0 {
		return c.peers[c.dead[0]].err
	}
	return nil
}

// findDead is for a new communicator.
func (c *Comm) findDead() {
	for rank, name := range c.members {
		if p := c.e.peers.byName[name]; p != nil && p.died() {
			c.peers[rank], c.dead = p, append(c.dead, rank)
		}
	}
}

func (c *Comm) rankOf(name btl.Name) int {
	if rank := int(name.Rank); uint(rank) < uint(len(c.members)) && c.members[rank] == name {
		return rank
	}
	return slices.Index(c.members, name)
}

// noteLoss also keeps the peer at hand, since the engine may come to forget it.
func (c *Comm) noteLoss(p *peer) {
	if rank := c.rankOf(p.name); rank >= 0 && (c.peers[rank] == nil || c.peers[rank] == p) {
		if c.peers[rank] = p; p.died() && !c.lastToDieIs(p) {
			c.dead = append(c.dead, rank)
		}
	}
}

func (c *Comm) lastToDieIs(p *peer) bool {
	return len(c.dead) > 0 && c.peers[c.dead[len(c.dead)-1]] == p
}

// failWildcards runs when p has died, or has left in good order.
func (p *peer) failWildcards() {
	if !p.e.comms.troubled.Load() {
		return
	}
	p.e.requests.eachActive(func(r *request) {
		c := r.comm
		if r.state != posted || r.peer != nil || r.isStep() || r.discards {
			return
		}
		if c.closed {
			c.noteLoss(p)
		}
		if c.lastToDieIs(p) || len(c.dead) > 0 && c.isDeserted() {
			r.abort(c.reportDeath(r, len(c.dead)-1))
		}
	})
}

// failWildcard ends a wildcard receive that is about to be posted, if there is reason to.
func (c *Comm) failWildcard(r *request) bool {
	fails := !r.discards && (c.reported < len(c.dead) || len(c.dead) > 0 && c.isDeserted())
	if fails {
		r.end(c.reportDeath(r, min(c.reported, len(c.dead)-1)))
	}
	return fails
}

func (c *Comm) reportDeath(r *request, i int) error {
	c.reported, r.result.Source = i+1, c.dead[i]
	return c.peers[c.dead[i]].err
}

// isDeserted reports whether no other rank is left to send anything. It connects to the
// next survivor, so that we hear when that leaves.
func (c *Comm) isDeserted() bool {
	others := len(c.members) - 1
	for c.gone < others && c.peer((int(c.rank)+1+c.gone)%len(c.members)).err != nil {
		c.gone++
	}
	return c.gone == others
}
