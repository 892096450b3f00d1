package mpi

import "slices"

// Gatherv is Gather where each src has a length of its own. On the root it appends
// them to dst, and returns their lengths. On the others it returns dst and nil.
func Gatherv[T any](c *Comm, dst, src []T, root int) (all []T, counts []int, err error) {
	p := plan{Name: "Gatherv"}
	if err := rooted[T](c, &p, root); err != nil {
		return dst, nil, c.run(&p, err)
	}
	return gatherv(c, &p, dst, src)
}

// Allgatherv is Gatherv to every rank.
func Allgatherv[T any](c *Comm, dst, src []T) (all []T, counts []int, err error) {
	p := plan{Name: "Allgatherv"}
	if err = unrooted[T](c, &p); err != nil {
		return dst, nil, c.run(&p, err)
	}
	return gatherv(c, &p, dst, src)
}

// gatherv gathers to every rank if p has no root.
func gatherv[T any](c *Comm, p *plan, dst, src []T) ([]T, []int, error) {
	all := appender[T]{dst}
	p.Src = bytesOf(src)
	counts, err := c.core.Gatherv(c.ctx, p, all.room, len(src))
	if err != nil {
		return dst, nil, c.explain(p.Name, err)
	}
	return all.slice, counts, nil
}

// Scatterv cuts the root's src into blocks of so many elements, and appends block i to
// rank i's dst. The others' src and counts may be nil.
func Scatterv[T any](c *Comm, dst, src []T, counts []int, root int) ([]T, error) {
	p := plan{Name: "Scatterv"}
	err := rooted[T](c, &p, root)
	if err == nil && c.rank == root {
		err = c.checkCounts("counts", counts, "src", len(src))
	}
	if err != nil {
		return dst, c.run(&p, err)
	}
	return scatterv(c, &p, dst, src, counts)
}

func scatterv[T any](c *Comm, p *plan, dst, src []T, counts []int) ([]T, error) {
	all := appender[T]{dst}
	p.Src = bytesOf(src)
	if err := c.core.Scatterv(c.ctx, p, all.room, counts); err != nil {
		return dst, c.explain(p.Name, err)
	}
	return all.slice, nil
}

// Alltoallv cuts src into blocks of so many elements, and sends block i to rank i. It
// appends the blocks that come to dst, in rank order, and returns their lengths.
func Alltoallv[T any](c *Comm, dst, src []T, counts []int) (all []T, received []int, err error) {
	p := plan{Name: "Alltoallv"}
	if err = unrooted[T](c, &p); err == nil {
		err = c.checkCounts("counts", counts, "src", len(src))
	}
	if err != nil {
		return dst, nil, c.run(&p, err)
	}
	return alltoallv(c, &p, dst, src, counts)
}

func alltoallv[T any](c *Comm, p *plan, dst, src []T, counts []int) ([]T, []int, error) {
	grown := appender[T]{dst}
	p.Src = bytesOf(src)
	received, err := c.core.Alltoallv(c.ctx, p, grown.room, counts)
	if err != nil {
		return dst, nil, c.explain(p.Name, err)
	}
	return grown.slice, received, nil
}

func (c *Comm) checkCounts(name string, counts []int, buffer string, length int) error {
	if len(counts) != c.size {
		return invalid("%s has %d entries, and must have one for each of %d ranks", name, len(counts), c.size)
	}
	left := length
	for i, count := range counts {
		if count < 0 {
			return invalid("%s[%d] is %d, and must not be negative", name, i, count)
		}
		if left -= count; left < 0 {
			return invalid("%s[:%d] add up to more than the %d elements of %s", name, i+1, length, buffer)
		}
	}
	if left > 0 {
		return invalid("%s add up to %d, and %s has %d elements", name, length-left, buffer, length)
	}
	return nil
}

// appender has a comm.Room at the end of a slice.
type appender[T any] struct{ slice []T }

func (a *appender[T]) room(count int) []byte {
	n := len(a.slice)
	a.slice = slices.Grow(a.slice, count)[:n+count]
	return bytesOf(a.slice[n:])
}
