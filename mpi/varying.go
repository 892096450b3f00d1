package mpi

import (
	"slices"

	"github.com/rankwire/rankwire/internal/mem/bulk"
)

// A collective whose blocks vary in length takes two: one for the counts, and one for the data.

// varies is a plan's bytes where each rank has a length of its own.
const varies = -1

// planCounts is the first of the two. Its element matches no data but bytes.
func planCounts(p *plan) plan {
	counts := *p
	counts.element = element{valueFlag, 8}
	return counts
}

// Gatherv is Gather where each src has a length of its own. On the root it appends
// them to dst, and returns their lengths. On the others it returns dst and nil.
func Gatherv[T any](c *Comm, dst, src []T, root int) (all []T, counts []int, err error) {
	p := planFor("Gatherv", root, Op{})
	if err := rooted[T](c, &p); err != nil {
		return dst, nil, c.run(&p, err)
	}
	return gatherv(c, &p, dst, src)
}

// Allgatherv is Gatherv to every rank.
func Allgatherv[T any](c *Comm, dst, src []T) (all []T, counts []int, err error) {
	p := planAll("Allgatherv")
	if p.element, err = elementOf[T](c.world); err != nil {
		return dst, nil, c.run(&p, err)
	}
	return gatherv(c, &p, dst, src)
}

// gatherv gathers to every rank if p has no root.
func gatherv[T any](c *Comm, p *plan, dst, src []T) (all []T, counts []int, err error) {
	first, own := planCounts(p), bytesOf([]int64{int64(len(src))})
	var lengths []int64
	if p.root == ProcNull || p.root == c.rank {
		lengths = make([]int64, c.size)
	}
	if b := c.build(&first, len(own)); p.root == ProcNull {
		b.Allgather(bytesOf(lengths), own)
	} else {
		b.Gather(bytesOf(lengths), own, p.root)
	}
	if err := c.run(&first, nil); err != nil {
		return dst, nil, err
	}
	counts = convert[int](lengths)
	all, in, out := extend(dst, src, counts)
	if b := c.build(p, varies); p.root == ProcNull {
		b.Allgatherv(in, out, counts)
	} else {
		b.Gatherv(in, out, counts, p.root)
	}
	if err := c.run(p, nil); err != nil {
		return dst, nil, err
	}
	return all, counts, nil
}

// Scatterv cuts the root's src into blocks of so many elements, and appends block i to
// rank i's dst. The others' src and counts may be nil.
func Scatterv[T any](c *Comm, dst, src []T, counts []int, root int) ([]T, error) {
	p := planFor("Scatterv", root, Op{})
	err := rooted[T](c, &p)
	if err == nil && c.rank == root {
		err = c.checkCounts(counts, len(src))
	}
	if err != nil {
		return dst, c.run(&p, err)
	}
	return scatterv(c, &p, dst, src, counts)
}

func scatterv[T any](c *Comm, p *plan, dst, src []T, counts []int) ([]T, error) {
	if c.rank != p.root {
		src, counts = nil, nil
	}
	first, own := planCounts(p), make([]int64, 1)
	c.build(&first, len(bytesOf(own))).Scatter(bytesOf(own), bytesOf(convert[int64](counts)), p.root)
	if err := c.run(&first, nil); err != nil {
		return dst, err
	}
	all, in, out := extend(dst, src, convert[int](own))
	c.build(p, varies).Scatterv(in, out, counts, p.root)
	if err := c.run(p, nil); err != nil {
		return dst, err
	}
	return all, nil
}

// Alltoallv cuts src into blocks of so many elements, and sends block i to rank i. It
// appends the blocks that come to dst, in rank order, and returns their lengths.
func Alltoallv[T any](c *Comm, dst, src []T, counts []int) (all []T, received []int, err error) {
	p := planAll("Alltoallv")
	if p.element, err = elementOf[T](c.world); err == nil {
		err = c.checkCounts(counts, len(src))
	}
	first, lengths := planCounts(&p), make([]int64, c.size)
	if size := int(first.element.size); err == nil {
		c.build(&first, size).Alltoall(bytesOf(lengths), bytesOf(convert[int64](counts)), size)
	}
	if err := c.run(&first, err); err != nil {
		return dst, nil, err
	}
	received = convert[int](lengths)
	all, in, out := extend(dst, src, received)
	c.build(&p, varies).Alltoallv(in, out, received, counts)
	if err := c.run(&p, nil); err != nil {
		return dst, nil, err
	}
	return all, received, nil
}

func (c *Comm) checkCounts(counts []int, length int) error {
	if len(counts) != c.size {
		return invalid("counts has %d entries, and must have one for each of %d ranks", len(counts), c.size)
	}
	left := length
	for i, count := range counts {
		if count < 0 {
			return invalid("counts[%d] is %d, and must not be negative", i, count)
		}
		if left -= count; left < 0 {
			return invalid("counts[:%d] add up to more than the %d elements of src", i+1, length)
		}
	}
	if left > 0 {
		return invalid("counts add up to %d, and src has %d elements", length-left, length)
	}
	return nil
}

// extend makes room after dst for blocks of so many elements. It returns that room, and
// the data to send, which is a copy if src lies in the room, as it does for dst = src[:0].
func extend[T any](dst, src []T, counts []int) (all []T, in, out []byte) {
	total := 0
	for _, count := range counts {
		total += count
	}
	all = slices.Grow(dst, total)[:len(dst)+total]
	if in, out = bytesOf(all[len(dst):]), bytesOf(src); bulk.Overlap(in, out) {
		out = slices.Clone(out)
	}
	return all, in, out
}

// convert keeps the width of int off the wire. Nil stays nil.
func convert[To, From int | int64](from []From) []To {
	to := slices.Grow([]To(nil), len(from))
	for _, n := range from {
		to = append(to, To(n))
	}
	return to
}
