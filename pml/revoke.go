package pml

import (
	"fmt"
	"maps"
	"slices"
)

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

// covers reports whether c ends all that other does.
func (c cause) covers(other cause) bool { return c < 0 || other >= 0 }

// Revoke ends every unmatched operation on c with ErrRevoked, on all its ranks, for good.
func (c *Comm) Revoke() {
	c.e.progress.lock()
	defer c.e.progress.leave()
	c.revoke(byProgram)
}

// Follow has c revoked whenever leader is, or has been.
func (c *Comm) Follow(leader *Comm) {
	c.e.progress.lock()
	defer c.e.progress.leave()
	if c.leader = leader; leader.revoked {
		c.revoke(byProgram)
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
	if p := c.knownPeer(rank); p != nil && p.lost {
		return p.err
	}
	return nil
}

func (c *Comm) revoke(why cause) {
	if known, ended := c.revocation(collectiveBit); ended && known.covers(why) || c.e.phase == closed {
		return
	}
	if c.mark(why); c.members != nil {
		c.spread(why)
	}
	c.e.comms.endOperations(c.id, why)
	c.dropUnwanted()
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

// revocation reports whether a context of c has been revoked, and why.
func (c *Comm) revocation(context uint64) (cause, bool) {
	if c.revoked {
		return byProgram, true
	}
	why, broken := c.broken.(cause) //nolint:errorlint // mark stores it bare
	return why, broken && context&collectiveBit != 0
}

func (t *comms) onRevoke(from *peer, frame *control) bool {
	id, why, c := frame.offset, cause(frame.length), t.find(frame.offset)
	if c == nil {
		t.endOperations(id, why)
	} else {
		c.revoke(why)
	}
	switch {
	case frame.flag == noAnswer:
	case frame.flag > downwards:
		return false
	case c != nil && c.members == nil && !c.closed:
		c.keepEarly(from, *frame)
	default:
		t.answerRelay(from, frame, c != nil && c.members != nil)
	}
	return true
}

// endOperations is also for a communicator that is closed, and still has some running.
func (t *comms) endOperations(id uint64, why cause) {
	t.troubled.Store(true)
	t.e.matcher.stopExpecting()
	for _, other := range slices.Sorted(maps.Keys(t.known)) {
		if c := t.known[other]; why == byProgram && c != nil && c.leader != nil && c.leader.id == id {
			c.revoke(why)
		}
	}
	t.e.requests.eachActive(func(r *request) {
		if r.comm.id != id || r.state == agreeing {
			return
		}
		r.comm.mark(why)
		if _, ended := r.comm.revocation(r.node.key.context); !ended {
			return
		}
		if r.state == announced {
			// The receiver must know first, or a later message would take this one's place.
			r.peer.send(control{kind: kindRevoke, offset: id, length: uint64(why)})
		}
		if r.cancel(why.err()); r.canGiveUp() {
			r.giveUp()
		}
	})
}
