package comm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/rankwire/rankwire/internal/rank/coll"
	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/internal/rank/reduce"
	"github.com/rankwire/rankwire/pml"
)

// A new communicator's id is a hash of its parent's and of a count, so each rank knows it
// before the call's first message. No rank finishes the call before all have begun it. So a
// message for an id that its receiver does not know is for a communicator closed there.

// children counts the calls that make communicators. Its lock keeps them in one order.
type children struct {
	sync.Mutex
	count uint64
}

// These are no colors of Split.
const byShrink, bySelf = -1, -2

func (c *Comm) nextID(of *children, color int64) uint64 {
	of.count++
	return IDOf(int(c.id), int(of.count), int(color))
}

// IDOf returns the id of the communicator that some numbers describe.
func IDOf(numbers ...int) uint64 {
	sum := sha256.Sum256(AppendCounts(nil, numbers...))
	return le.Uint64(sum[:]) &^ 1
}

// ID is the same on all ranks, and differs from that of every other communicator.
func (c *Comm) ID() uint64 { return c.id }

// Dup returns a communicator of the same ranks.
func (c *Comm) Dup(ctx context.Context) (*Comm, error) {
	c.made.Lock()
	defer c.made.Unlock()
	dup, k := c.planDup()
	if err := dup.confirm(k, c.Run(ctx, k)); err != nil {
		return nil, err
	}
	return dup, nil
}

// StartDup is Dup without the wait. The duplicate is ready once finish has passed the request's error.
func (c *Comm) StartDup() (dup *Comm, h pml.Handle, finish func(error) error) {
	c.made.Lock()
	defer c.made.Unlock()
	dup, k := c.planDup()
	h, _ = c.Start(nil, k) //nolint:staticcheck // only a context can fail it
	return dup, h, func(err error) error { return dup.confirm(k, err) }
}

func (c *Comm) planDup() (*Comm, *Collective) {
	dup := c.World.NewComm(c.nextID(&c.made, 0), c.Group)
	id := le.AppendUint64(nil, dup.id)
	return dup, &Collective{Shape: Shape{Allreduce, element.Counts(), pml.ProcNull, len(id)}, Name: "Dup", Op: coll.Builtin(reduce.BitOr, reflect.Int64), Dst: id, Src: id}
}

// confirm closes a duplicate whose collective has failed.
func (c *Comm) confirm(k *Collective, err error) error {
	if err == nil && le.Uint64(k.Dst) != c.id {
		err = pml.ErrDisagree
	}
	if err != nil {
		c.PML.Revoke() // other ranks may have succeeded
		_ = c.Close()  // it fails only if the world was closed first
	}
	return err
}

// Split returns a communicator of the ranks that pass the same color, in the order of
// their keys, or nil for a negative color. The name is that of the program's call.
func (c *Comm) Split(ctx context.Context, name string, color, key int64) (*Comm, error) {
	c.made.Lock()
	defer c.made.Unlock()
	id := c.nextID(&c.made, max(color, 0))
	defer c.World.Engine.Expect(id)()
	own := le.AppendUint64(le.AppendUint64(nil, uint64(color)), uint64(key))
	all, err := c.Allgather(ctx, name, own)
	if err != nil || color < 0 {
		return nil, err
	}
	field := func(rank, i int) int64 { return int64(le.Uint64(all[rank*len(own)+8*i:])) }
	ranks := c.ranksWhere(func(rank int) bool { return field(rank, 0) == color })
	slices.SortStableFunc(ranks, func(a, b int) int { return cmp.Compare(field(a, 1), field(b, 1)) })
	return c.World.NewComm(id, c.Group.Include(ranks)), nil
}

// Self returns a new communicator of this rank alone. It sends nothing.
func (c *Comm) Self() *Comm {
	c.selves.Lock()
	defer c.selves.Unlock()
	return c.World.NewComm(c.nextID(&c.selves, bySelf), c.Group.Include([]int{c.Rank}))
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
	a, handle := c.PML.Agree(yes, 0)
	if _, err := c.World.Engine.Wait(ctx, handle); err != nil {
		return false, err
	}
	for rank := range c.Group.Size() {
		if !a.Voted(rank) {
			return a.Yes(), fmt.Errorf("%w: rank %d did not take part", pml.ErrPeerLost, rank)
		}
	}
	return a.Yes(), nil
}

// Shrink returns a communicator of the survivors.
func (c *Comm) Shrink(ctx context.Context) (*Comm, error) {
	c.shrunk.Lock()
	id := c.nextID(&c.shrunk, byShrink)
	defer c.World.Engine.Expect(id)()
	a, handle := c.PML.Agree(true, id)
	c.shrunk.Unlock()
	switch _, err := c.World.Engine.Wait(ctx, handle); {
	case err != nil:
		return nil, err
	case !a.Voted(c.Rank):
		return nil, fmt.Errorf("%w: the other ranks have given this one up", pml.ErrPeerLost)
	case a.ID() != id:
		return nil, pml.ErrDisagree
	}
	return c.World.NewComm(id, c.Group.Include(c.ranksWhere(a.Voted))), nil
}
