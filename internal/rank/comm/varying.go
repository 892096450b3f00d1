package comm

import (
	"bytes"
	"context"

	"github.com/rankwire/rankwire/internal/mem/bulk"
	"github.com/rankwire/rankwire/pml"
)

// A collective whose blocks vary in length takes two: one for the counts, and one for the
// data. Of its Collective, the caller sets the name, the element, the root and Src.

// varies is a Shape's Bytes where each rank has a length of its own.
const varies = -1

// Room returns the memory for so many elements that are about to come.
type Room func(count int) []byte

// makeRoom sets Dst for some blocks. Src becomes a copy if it lies there.
func (k *Collective) makeRoom(room Room, counts ...int) {
	total := 0
	for _, count := range counts {
		total += count
	}
	if k.Bytes, k.Dst = varies, room(total); bulk.Overlap(k.Dst, k.Src) {
		k.Src = bytes.Clone(k.Src)
	}
}

// Gatherv joins each rank's count elements, on the root or else on all, and returns the counts there.
func (c *Comm) Gatherv(ctx context.Context, k *Collective, room Room, count int) ([]int, error) {
	if k.Root == pml.ProcNull {
		return c.allgatherv(ctx, k, room, count)
	}
	passing, err := c.gatherCounts(ctx, k, count)
	if err != nil {
		return nil, err
	}
	var counts []int
	if c.Rank == k.Root {
		counts = passing
	}
	k.makeRoom(room, counts...)
	b := c.builder(k.Element)
	b.Gatherv(k.Dst, k.Src, passing, k.Root)
	return counts, c.run(ctx, k, b)
}

func (c *Comm) allgatherv(ctx context.Context, k *Collective, room Room, count int) ([]int, error) {
	counts, err := c.moveCounts(ctx, k, Allgather, []int{count}, c.Group.Size())
	if err != nil {
		return nil, err
	}
	k.makeRoom(room, counts...)
	b := c.builder(k.Element)
	b.Allgatherv(k.Dst, k.Src, counts)
	return counts, c.run(ctx, k, b)
}

// Scatterv gives each rank its block of the root's Src.
func (c *Comm) Scatterv(ctx context.Context, k *Collective, room Room, counts []int) error {
	if c.Rank != k.Root {
		k.Src, counts = nil, nil
	}
	counts, own, err := c.scatterCounts(ctx, k, counts)
	if err != nil {
		return err
	}
	k.makeRoom(room, own)
	b := c.builder(k.Element)
	b.Scatterv(k.Dst, k.Src, counts, k.Root)
	return c.run(ctx, k, b)
}

// Alltoallv sends each rank its block of Src, and returns the counts of those that came.
func (c *Comm) Alltoallv(ctx context.Context, k *Collective, room Room, counts []int) ([]int, error) {
	received, err := c.transposeCounts(ctx, k, counts)
	if err != nil {
		return nil, err
	}
	k.makeRoom(room, received...)
	b := c.builder(k.Element)
	b.Alltoallv(k.Dst, k.Src, received, counts)
	return received, c.run(ctx, k, b)
}

// Bcastv returns the root's Src, whose length the others need not know.
func (c *Comm) Bcastv(ctx context.Context, k *Collective) ([]byte, error) {
	if k.Kind = Bcast; c.Rank == k.Root {
		if _, err := c.moveCounts(ctx, k, Bcast, []int{len(k.Src)}, 0); err != nil {
			return nil, err
		}
		k.Bytes = len(k.Src)
		return k.Src, c.Run(ctx, k)
	}
	length, err := c.moveCounts(ctx, k, Bcast, nil, 1)
	if err != nil {
		return nil, err
	}
	k.Bytes, k.Dst, k.Src = length[0], make([]byte, length[0]), nil
	return k.Dst, c.Run(ctx, k)
}
