package comm

import (
	"bytes"
	"context"

	"github.com/rankwire/rankwire/internal/mem/bulk"
	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/pml"
)

// A collective whose blocks vary in length takes two: one for the counts, and one for the
// data. Of its Collective, the caller sets the name, the element, the root and Src.

const (
	// varies is a Shape's Bytes where each rank has a length of its own.
	varies    = -1
	countSize = 8
)

// Room returns the memory for so many elements that are about to come.
type Room func(count int) []byte

// moveCounts is the first of the two. It sends out, and returns n counts.
func (c *Comm) moveCounts(ctx context.Context, k *Collective, kind Kind, out []int, n int) ([]int, error) {
	both := make([]byte, (n+len(out))*countSize)
	first := Collective{Shape: Shape{kind, element.Counts(), k.Root, countSize}, Name: k.Name, Dst: both[:n*countSize], Src: both[n*countSize:]}
	for i, count := range out {
		le.PutUint64(first.Src[i*countSize:], uint64(count))
	}
	if err := c.Run(ctx, &first); err != nil || n == 0 {
		return nil, err
	}
	in := make([]int, n)
	for i := range in {
		in[i] = int(le.Uint64(first.Dst[i*countSize:]))
	}
	return in, nil
}

// makeRoom sets Dst for some blocks. Src becomes a copy if it lies there.
func (k *Collective) makeRoom(room Room, counts []int) {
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
	kind, n := Gather, c.Group.Size()
	if k.Root == pml.ProcNull {
		kind = Allgather
	} else if k.Root != c.Rank {
		n = 0
	}
	counts, err := c.moveCounts(ctx, k, kind, []int{count}, n)
	if err != nil {
		return nil, err
	}
	k.makeRoom(room, counts)
	b := c.builder(k.Element)
	if kind == Allgather {
		b.Allgatherv(k.Dst, k.Src, counts)
	} else {
		b.Gatherv(k.Dst, k.Src, counts, k.Root)
	}
	return counts, c.run(ctx, k, b)
}

// Scatterv gives each rank its block of the root's Src.
func (c *Comm) Scatterv(ctx context.Context, k *Collective, room Room, counts []int) error {
	if c.Rank != k.Root {
		k.Src, counts = nil, nil
	}
	own, err := c.moveCounts(ctx, k, Scatter, counts, 1)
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
	received, err := c.moveCounts(ctx, k, Alltoall, counts, len(counts))
	if err != nil {
		return nil, err
	}
	k.makeRoom(room, received)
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
