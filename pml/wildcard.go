package pml

import "slices"

// A receive from AnySource may be waiting for a rank that has died, and nobody can
// know. So each death fails the wildcard receives that are posted on a communicator,
// or else the next one that would wait, and names the rank as the source. Later ones
// wait for the survivors, unless there are none.

// Lost returns why nothing more will come from a rank, or from some rank that has died, or else nil.
func (c *Comm) Lost(rank int) error {
	c.e.progress.lock()
	defer c.e.progress.leave()
	if uint(rank) < uint(len(c.members)) {
		return c.peer(rank).err
	}
	for _, p := range c.e.peers.dead {
		if slices.Contains(c.members, p.name) {
			return p.err
		}
	}
	return nil
}

// failWildcards runs when p has died, or has left in good order.
func (p *peer) failWildcards(died bool) {
	if len(p.e.peers.dead) == 0 {
		return
	}
	p.e.requests.eachActive(func(r *request) {
		if r.state != posted || r.peer != nil || !slices.Contains(r.comm.members, p.name) {
			return
		}
		if died {
			r.abort(r.comm.reportDeath(r, p))
		} else if last := r.comm.lastToDie(); last != nil {
			r.abort(r.comm.reportDeath(r, last))
		}
	})
}

// failWildcard ends a wildcard receive that is about to be posted, if there is reason to.
func (c *Comm) failWildcard(r *request) bool {
	i := slices.IndexFunc(c.e.peers.dead, func(p *peer) bool { return !c.reported[p] && slices.Contains(c.members, p.name) })
	p := c.lastToDie()
	if i >= 0 {
		p = c.e.peers.dead[i]
	}
	if p != nil {
		r.end(c.reportDeath(r, p))
	}
	return p != nil
}

func (c *Comm) reportDeath(r *request, p *peer) error {
	if c.reported == nil {
		c.reported = map[*peer]bool{}
	}
	c.reported[p] = true
	r.result.Source = slices.Index(c.members, p.name)
	return p.err
}

// lastToDie returns a dead member if no other rank is left to send anything, and otherwise nil.
func (c *Comm) lastToDie() *peer {
	var last *peer
	for _, p := range c.e.peers.dead {
		if slices.Contains(c.members, p.name) {
			last = p
		}
	}
	if last == nil {
		return nil
	}
	for rank := range c.members {
		// This connects to a survivor, so that we hear when it leaves.
		if rank != int(c.rank) && c.peer(rank).err == nil {
			return nil
		}
	}
	return last
}
