package mpi

import (
	"math"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/segment"
	"github.com/rankwire/rankwire/internal/rank/rma"
)

// Alloc returns n zeroed elements outside the Go heap, which make the fastest buffers
// for large messages: ranks on this host map them, and an RDMA device registers them
// just once. Each allocation holds a file descriptor until Free, so make a few large
// ones and slice them. It is not a collective.
func Alloc[T any](c *Comm, n int) ([]T, error) {
	size, err := bytesFor[T](c, n)
	if err != nil {
		return nil, c.fail("Alloc", err)
	}
	if size == 0 {
		return make([]T, n), nil
	}
	s, ref, err := c.world.NewSegment(size)
	if err != nil {
		return nil, c.fail("Alloc", err)
	}
	c.world.allocations.Store(&s.Data[0], &rma.Allocation{Segment: s, Ref: ref})
	return fromBytes[T](s.Data), nil
}

// Free releases memory from Alloc, given any slice that starts where it does. It is an
// error while a request or a window uses the memory. Touching it afterwards crashes the program.
func Free[T any](c *Comm, buf []T) error {
	whole := bytesOf(buf[:cap(buf)])
	if len(whole) == 0 {
		return nil
	}
	if c == nil {
		return c.fail("Free", errNilComm)
	}
	w := c.world
	found, ok := w.allocations.LoadAndDelete(&whole[0])
	if !ok {
		return c.fail("Free", invalid("buf is not the start of memory from Alloc, or is freed already"))
	}
	s := found.(*rma.Allocation).Segment
	if err := w.Engine.Forget(btl.Segment(s)); err != nil {
		w.allocations.Store(&whole[0], found)
		return c.fail("Free", err)
	}
	return c.fail("Free", segment.Release(s))
}

// allocationOf returns the memory from Alloc that holds all of buf, or nil.
func (w *world) allocationOf(buf []byte) *rma.Allocation {
	for _, value := range w.allocations.Range {
		if a := value.(*rma.Allocation); a.Holds(buf) {
			return a
		}
	}
	return nil
}

// bytesFor returns the size of n elements.
func bytesFor[T any](c *Comm, n int) (int, error) {
	e, err := elementOf[T](c)
	if most := math.MaxInt / 2 / max(int(e.Size), 1); err == nil && (n < 0 || n > most) {
		err = invalid("n is %d, and must be from 0 to %d", n, most)
	}
	return n * int(e.Size), err
}
