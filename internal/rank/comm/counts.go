package comm

import (
	"context"

	"github.com/rankwire/rankwire/internal/rank/coll"
	"github.com/rankwire/rankwire/internal/rank/element"
)

// How ranks learn the counts of a collective whose blocks vary. Of k, only the name and the root count.

func (k *Collective) ofCounts(kind Kind) *Collective {
	return &Collective{Shape: Shape{kind, element.Counts(), k.Root, coll.CountSize}, Name: k.Name}
}

// AppendCounts encodes numbers as elements of element.Counts.
func AppendCounts(b []byte, counts ...int) []byte {
	for _, count := range counts {
		b = le.AppendUint64(b, uint64(count))
	}
	return b
}

// ReadCounts is the reverse of AppendCounts.
func ReadCounts(b []byte) []int {
	if len(b) == 0 {
		return nil
	}
	counts := make([]int, len(b)/coll.CountSize)
	for i := range counts {
		counts[i] = int(le.Uint64(b[i*coll.CountSize:]))
	}
	return counts
}

// moveCounts sends out by a plain collective, and returns n counts.
func (c *Comm) moveCounts(ctx context.Context, k *Collective, kind Kind, out []int, n int) ([]int, error) {
	first, both := k.ofCounts(kind), AppendCounts(make([]byte, n*coll.CountSize, (n+len(out))*coll.CountSize), out...)
	first.Dst, first.Src = both[:n*coll.CountSize], both[n*coll.CountSize:]
	err := c.Run(ctx, first)
	return ReadCounts(first.Dst), err
}

// gatherCounts returns the counts that coll.Builder.Gatherv needs.
func (c *Comm) gatherCounts(ctx context.Context, k *Collective, count int) ([]int, error) {
	switch {
	case c.placement.Large():
		b := c.builder(element.Counts())
		passing := b.GatherCounts(AppendCounts(nil, count), k.Root)
		err := c.run(ctx, k.ofCounts(Gather), b)
		return ReadCounts(passing), err
	case c.Rank == k.Root:
		return c.moveCounts(ctx, k, Gather, []int{count}, c.Group.Size())
	}
	return c.moveCounts(ctx, k, Gather, []int{count}, 0)
}

// scatterCounts returns the counts that coll.Builder.Scatterv needs, and this rank's own.
func (c *Comm) scatterCounts(ctx context.Context, k *Collective, counts []int) (_ []int, own int, err error) {
	if !c.placement.Large() {
		one, err := c.moveCounts(ctx, k, Scatter, counts, 1)
		return counts, one[0], err
	}
	b := c.builder(element.Counts())
	passing, i := b.ScatterCounts(AppendCounts(nil, counts...), k.Root)
	err = c.run(ctx, k.ofCounts(Scatter), b)
	counts = ReadCounts(passing)
	return counts, counts[i], err
}

// transposeCounts tells each rank its count. In a large group only those that are not 0 travel,
// by one hop for each bit of their distance, as from:4 to:4 count:8.
func (c *Comm) transposeCounts(ctx context.Context, k *Collective, counts []int) ([]int, error) {
	n := len(counts)
	if !c.placement.Large() {
		return c.moveCounts(ctx, k, Alltoall, counts, n)
	}
	const entrySize = 16
	var held []byte
	for to, count := range counts {
		if count > 0 {
			held = AppendCounts(le.AppendUint32(le.AppendUint32(held, uint32(c.Rank)), uint32(to)), count)
		}
	}
	for hop := 1; hop < n; hop *= 2 {
		var leaving []byte
		staying := held[:0]
		for ; len(held) > 0; held = held[entrySize:] {
			if distance := (int(le.Uint32(held[4:])) + n - c.Rank) % n; distance&hop != 0 {
				leaving = append(leaving, held[:entrySize]...)
			} else {
				staying = append(staying, held[:entrySize]...)
			}
		}
		entries := make([]byte, coll.CountSize)
		if err := c.shift(ctx, k, entries, AppendCounts(nil, len(leaving)/entrySize), hop); err != nil {
			return nil, err
		}
		held = append(staying, make([]byte, le.Uint64(entries)*entrySize)...) //nolint:gocritic // staying is held, rewritten
		if err := c.shift(ctx, k, held[len(staying):], leaving, hop); err != nil {
			return nil, err
		}
	}
	received := make([]int, n)
	for ; len(held) > 0; held = held[entrySize:] {
		received[le.Uint32(held)] = int(le.Uint64(held[8:]))
	}
	return received, nil
}

func (c *Comm) shift(ctx context.Context, k *Collective, dst, src []byte, places int) error {
	b := c.builder(element.Counts())
	b.Shift(dst, src, places)
	return c.run(ctx, k.ofCounts(Alltoall), b)
}
