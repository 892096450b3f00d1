// Package comm has communicators without types: their calls take bytes, and trust the
// arguments. A context may be nil, if it can never end. An error from the engine is passed
// on as it is, for the caller to name.
package comm

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/rankwire/rankwire/internal/rank/coll"
	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/internal/rank/group"
	"github.com/rankwire/rankwire/pml"
)

// Comm is one rank's side of a communicator. Its PML sends and receives.
type Comm struct {
	PML       *pml.Comm
	World     *World
	Group     group.Group
	Rank      int
	placement *coll.Group
	cache     cache
}

// Invalid returns an error that wraps pml.ErrInvalid.
func Invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", pml.ErrInvalid, fmt.Sprintf(format, args...))
}

var le = binary.LittleEndian

// Dup returns a communicator of the same ranks.
func (c *Comm) Dup(ctx context.Context) (*Comm, error) {
	id := le.AppendUint64(nil, c.World.newID())
	k := Collective{Shape: Shape{Bcast, element.Counts(), 0, len(id)}, Name: "Dup", Dst: id}
	if c.Rank == 0 {
		k.Dst, k.Src = nil, id
	}
	if err := c.Run(ctx, &k); err != nil {
		return nil, err
	}
	return c.World.NewComm(le.Uint64(id), c.Group), nil
}

// Split returns a communicator of the ranks that pass the same color, in the order of
// their keys, or nil for a negative color. The name is that of the program's call.
func (c *Comm) Split(ctx context.Context, name string, color, key int64) (*Comm, error) {
	// Each rank tells color:8 key:8 id:8. A communicator takes the id of its rank 0.
	own := le.AppendUint64(le.AppendUint64(le.AppendUint64(nil, uint64(color)), uint64(key)), c.World.newID())
	all, err := c.Allgather(ctx, name, own)
	if err != nil || color < 0 {
		return nil, err
	}
	field := func(rank, i int) int64 { return int64(le.Uint64(all[rank*len(own)+8*i:])) }
	ranks := c.ranksWhere(func(rank int) bool { return field(rank, 0) == color })
	slices.SortStableFunc(ranks, func(a, b int) int { return cmp.Compare(field(a, 1), field(b, 1)) })
	return c.World.NewComm(uint64(field(ranks[0], 2)), c.Group.Include(ranks)), nil
}

func (c *Comm) ranksWhere(holds func(rank int) bool) (ranks []int) {
	for rank := range c.Group.Size() {
		if holds(rank) {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// Agree tells the survivors whether all of them said yes. If a rank was lost before it
// took part, they get the answer together with pml.ErrPeerLost.
func (c *Comm) Agree(ctx context.Context, yes bool) (bool, error) {
	a, err := c.agree(ctx, yes)
	if err != nil {
		return false, err
	}
	if absent := c.ranksWhere(func(rank int) bool { return !a.Voted(rank) }); absent != nil {
		err = fmt.Errorf("%w: rank %d did not take part", pml.ErrPeerLost, absent[0])
	}
	return a.Yes(), err
}

// Shrink returns a communicator of the survivors.
func (c *Comm) Shrink(ctx context.Context) (*Comm, error) {
	a, err := c.agree(ctx, true)
	if err != nil {
		return nil, err
	}
	if !a.Voted(c.Rank) {
		return nil, fmt.Errorf("%w: the other ranks have given this one up", pml.ErrPeerLost)
	}
	return c.World.NewComm(a.ID(), c.Group.Include(c.ranksWhere(a.Voted))), nil
}

func (c *Comm) agree(ctx context.Context, yes bool) (*pml.Agreement, error) {
	a, handle := c.PML.Agree(yes, c.World.newID())
	ended, _, err := c.World.Engine.WaitAny(ctx, []pml.Handle{handle})
	if ended < 0 {
		// It runs on in its own memory, since the other ranks need its end.
		_ = c.World.Engine.Free(handle) // nobody else has the handle
		c.PML.Revoke()
	}
	return a, err
}
