package pml

import "fmt"

// A communicator has two contexts that can be revoked. Revoke ends both. A collective
// that loses a rank ends only that of the collectives, in which others would wait for
// ever, so that the survivors can still talk. Agreements go on regardless.

// cause is why a context was revoked: the rank that was lost, or byProgram.
type cause int32

const byProgram cause = -1

func (c cause) Error() string {
	return fmt.Sprintf("%v: the collective cannot finish without rank %d", ErrPeerLost, int32(c))
}

func (cause) Unwrap() error { return ErrPeerLost }

func (c cause) err() error {
	if c < 0 {
		return ErrRevoked
	}
	return c
}

// Revoke ends every unmatched operation on c with ErrRevoked, on all its ranks, for good.
func (c *Comm) Revoke() {
	c.e.progress.lock()
	defer c.e.progress.leave()
	c.revoke(byProgram, true)
}

// Follow has c revoked whenever leader is, or has been.
func (c *Comm) Follow(leader *Comm) {
	c.e.progress.lock()
	defer c.e.progress.leave()
	if c.leader = leader; c.e.comms.revoked[leader.id] == byProgram {
		c.revoke(byProgram, false)
	}
}

// Trouble returns why a message to a rank would fail: c is revoked, or the rank has died.
// It is for those who reach the rank's memory without messages, and costs one load until then.
func (c *Comm) Trouble(rank int) error {
	if !c.e.comms.troubled.Load() {
		return nil
	}
	return c.trouble(rank)
}

func (c *Comm) trouble(rank int) error {
	c.e.progress.lock()
	defer c.e.progress.leave()
	if c.revoked {
		return ErrRevoked
	}
	if p := c.e.peers.byName[c.members[rank]]; p != nil && p.lost {
		return p.err
	}
	return nil
}

// revoke passes the news on. The rank where it starts tells all others, since some
// may have closed c and relay nothing. They tell their neighbours at each power of
// two, in case that rank dies first.
func (c *Comm) revoke(why cause, origin bool) {
	e := c.e
	if c.revoked || why >= 0 && c.broken != nil || e.phase == closed {
		return
	}
	c.mark(why)
	e.comms.revokeContexts(c.id, why)
	n := len(c.members)
	for ahead := 1; ahead < n; ahead++ {
		if behind := n - ahead; origin || ahead&(ahead-1) == 0 || behind&(behind-1) == 0 {
			c.peer((int(c.rank) + ahead) % n).send(control{kind: kindRevoke, offset: c.id, length: uint64(why)})
		}
	}
}

func (c *Comm) mark(why cause) {
	if why >= 0 {
		c.broken = why
		return
	}
	if c.revoked = true; c.err == nil {
		c.err = ErrRevoked
	}
}

func (t *comms) onRevoke(id uint64, why cause) {
	if c := t.open[id]; c != nil {
		c.revoke(why, false)
	} else {
		t.revokeContexts(id, why)
	}
}

func (t *comms) revokeContexts(id uint64, why cause) {
	if known, ok := t.revoked[id]; ok && (known < 0 || why >= 0) {
		return
	}
	t.revoked[id] = why
	t.troubled.Store(true)
	t.e.matcher.stopExpecting()
	for _, c := range t.open {
		if why == byProgram && c.leader != nil && c.leader.id == id {
			c.revoke(why, false)
		}
	}
	t.e.requests.eachActive(func(r *request) {
		if r.comm.id != id {
			return
		}
		r.comm.mark(why) // it may be closed, and still have operations running
		if _, ended := t.revocation(r.node.key); ended {
			if r.state == announced {
				// The receiver must know first, or a later message would take this one's place.
				r.peer.send(control{kind: kindRevoke, offset: id, length: uint64(why)})
			}
			r.cancel(why.err())
		}
	})
	t.e.matcher.eachMessage(func(m *message) { t.e.matcher.dropIfUnwanted(m) })
}

// revocation reports whether messages with key k have been revoked, and why.
func (t *comms) revocation(k key) (cause, bool) {
	why, ok := t.revoked[k.context&^collectiveBit]
	if k.context&collectiveBit == 0 {
		return why, ok && why < 0
	}
	return why, ok && k.tag&agreementBit == 0
}
