package mpi

import (
	"errors"
	"fmt"
	"hash/fnv"

	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/group"
)

// Dup returns a communicator of the same ranks, whose messages are apart from c's.
//
// Like all that make a communicator, it is a collective on c, and c's context bounds
// only the call: the new communicator has none.
func (c *Comm) Dup() (*Comm, error) {
	if c == nil {
		return nil, c.fail("Dup", errNilComm)
	}
	dup, err := c.core.Dup(c.ctx)
	return c.derived("Dup", dup, err)
}

// Self returns the communicator of this rank alone. It is not a collective. Every call gives the
// same one, until that is revoked, and Close does nothing to it.
func (c *Comm) Self() *Comm {
	w := c.must("Self").world
	for {
		old := w.self.Load()
		if old != nil && !errors.Is(old.PML.Trouble(0), ErrRevoked) {
			return w.wrap(old)
		}
		if fresh := w.all.Self(); !w.self.CompareAndSwap(old, fresh) {
			old = fresh
		}
		if old != nil {
			_ = old.Close() // it fails only if the world was closed first
		}
	}
}

// derived finishes a call that makes a communicator, or none for this rank.
func (c *Comm) derived(name string, core *comm.Comm, err error) (*Comm, error) {
	if core == nil {
		return nil, c.explain(name, err)
	}
	return c.world.wrap(core), nil
}

// Split returns a communicator of the ranks that pass the same color, in the order of
// their keys, and for equal keys in c's. A negative color gives nil.
func (c *Comm) Split(color, key int) (*Comm, error) { return c.split("Split", int64(color), key) }

// SplitNode returns a communicator of the ranks on the caller's host, in c's order.
func (c *Comm) SplitNode() (*Comm, error) {
	if c == nil {
		return nil, c.fail("SplitNode", errNilComm)
	}
	return c.split("SplitNode", int64(c.core.Group.Leader(c.rank)), 0)
}

// Subset returns a communicator whose rank i is c's ranks[i], or nil if the caller is
// not among those. Every rank of c calls it, and those in a list all pass that list.
// So one call can make several communicators, from lists that share no rank.
func (c *Comm) Subset(ranks []int) (*Comm, error) {
	const name = "Subset"
	if c == nil {
		return nil, c.fail(name, errNilComm)
	}
	places := make(map[int]int, len(ranks))
	for i, rank := range ranks {
		if uint(rank) >= uint(c.size) {
			return nil, c.fail(name, c.checkRank(fmt.Sprintf("ranks[%d]", i), rank))
		}
		if earlier, twice := places[rank]; twice {
			return nil, c.fail(name, invalid("ranks[%d] and ranks[%d] are both %d", earlier, i, rank))
		}
		places[rank] = i
	}
	place, member := places[c.rank]
	if !member {
		return c.split(name, -1, 0)
	}
	return c.splitAgreed(name, "ranks", ranks, place, len(ranks))
}

// splitAgreed joins the ranks whose argument is the same, of which there must be size.
func (c *Comm) splitAgreed(name, argument string, value []int, key, size int) (*Comm, error) {
	hash := fnv.New64a()
	fmt.Fprint(hash, value)
	sub, err := c.split(name, int64(hash.Sum64()>>1), key)
	if err != nil || sub.size == size {
		return sub, err
	}
	_ = sub.Close() // it is new, so this fails only if the world is closed
	return nil, c.fail(name, invalid("only %d of the %d members passed the same %s as this rank", sub.size, size, argument))
}

func (c *Comm) split(name string, color int64, key int) (*Comm, error) {
	if c == nil {
		return nil, c.fail(name, errNilComm)
	}
	sub, err := c.core.Split(c.ctx, name, color, int64(key))
	return c.derived(name, sub, err)
}

// Translate returns the rank in to of the one that has rank in c, or ProcNull if it is
// not in to. ProcNull stays ProcNull. Nothing is sent.
func (c *Comm) Translate(rank int, to *Comm) (int, error) {
	switch err := c.checkRank("rank", rank); {
	case to == nil:
		return ProcNull, c.fail("Translate", invalid("to is nil"))
	case rank == ProcNull && c != nil:
		return ProcNull, nil
	case err != nil:
		return ProcNull, c.fail("Translate", err)
	}
	if i := to.core.Group.Rank(c.core.Group.Members[rank]); i != group.None {
		return i, nil
	}
	return ProcNull, nil
}
