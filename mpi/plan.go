package mpi

import (
	"github.com/rankwire/rankwire/internal/mem/bulk"
	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/pml"
)

// plan is a collective on its way to the core. A plan function checks the arguments and
// fills it in, and then it passes through Comm.run or Comm.start.
type plan = comm.Collective

// run runs p, unless making it gave err.
func (c *Comm) run(p *plan, err error) error {
	if err == nil {
		if err = c.core.Run(c.ctx, p); err == nil {
			return nil
		}
	}
	return c.explain(p.Name, err)
}

// start is run without the wait.
func (c *Comm) start(p *plan, err error) Request {
	var handle pml.Handle
	if err == nil {
		handle, err = c.core.Start(c.ctx, p)
	}
	if err != nil {
		return c.refused(p.Name, c.fail(p.Name, err))
	}
	return Request{c, handle, p.Name}
}

// init is run for a persistent request.
func (c *Comm) init(p *plan, err error) Request {
	if err != nil {
		return c.refused(p.Name, c.fail(p.Name, err))
	}
	return Request{c, c.core.Init(c.ctx, p), p.Name}
}

// unrooted finds the element of a collective without a root.
func unrooted[T any](c *Comm, p *plan) (err error) {
	p.Root = ProcNull
	p.Element, err = elementOf[T](c)
	return err
}

// rooted finds the element of a collective with a root.
func rooted[T any](c *Comm, p *plan, root int) (err error) {
	p.Root = root
	if p.Element, err = elementOf[T](c); err != nil {
		return err
	}
	return c.checkRank("root", p.Root)
}

func (c *Comm) checkNil() error {
	if c == nil {
		return errNilComm
	}
	return nil
}

// is reports whether the caller has that rank in c, which may be nil.
func (c *Comm) is(rank int) bool { return c != nil && c.rank == rank }

func (c *Comm) checkRank(name string, rank int) error {
	if c != nil && uint(rank) < uint(c.size) {
		return nil
	}
	return c.badRank(name, rank)
}

// badRank is apart so that checkRank is inlined.
func (c *Comm) badRank(name string, rank int) error {
	if c == nil {
		return errNilComm
	}
	return invalid("%s is %d, and must be from 0 to %d", name, rank, c.size-1)
}

// paired reports whether two buffers are as long as each other, and either apart or the same.
func paired[T any](dst, src []T) bool {
	return len(dst) == len(src) && (!bulk.Overlap(bytesOf(dst), bytesOf(src)) || &dst[0] == &src[0])
}

func checkPair[T any](dst, src []T) error {
	switch {
	case paired(dst, src):
		return nil
	case len(dst) != len(src):
		return invalid("dst has %d elements and src %d, and they must have as many", len(dst), len(src))
	}
	return invalid("dst and src overlap in part: they must be apart, or the same slice")
}

// names says which of a call's arguments holds a block for each rank, and which just one.
type names struct{ whole, block string }

// ownBlock checks the buffers of a gather or a scatter. If both are the same slice,
// it stands for the whole, and the block that is returned is this rank's part of it.
func ownBlock[T any](c *Comm, whole, block []T, n names) ([]T, error) {
	if sameSlice(whole, block) {
		if len(whole)%c.size != 0 {
			return nil, invalid("dst is src, and its %d elements do not divide among %d ranks", len(whole), c.size)
		}
		size := len(whole) / c.size
		return whole[c.rank*size:][:size], nil
	}
	if len(whole) != c.size*len(block) {
		return nil, invalid("%s has %d elements, and must have %d: the %d of %s for each of %d ranks",
			n.whole, len(whole), c.size*len(block), len(block), n.block, c.size)
	}
	if bulk.Overlap(bytesOf(whole), bytesOf(block)) && &block[0] != &whole[c.rank*len(block)] {
		return nil, invalid("dst and src overlap in part: %s must be apart from %s, or this rank's block of it", n.block, n.whole)
	}
	return block, nil
}

// rootsBlock is ownBlock where only the root has the whole, though others may pass it as both buffers.
// It returns what this rank uses of each.
func rootsBlock[T any](c *Comm, p *plan, root int, whole, block []T, n names) (_, _ []byte, err error) {
	if err = rooted[T](c, p, root); err == nil && (c.rank == root || sameSlice(whole, block)) {
		block, err = ownBlock(c, whole, block, n)
	}
	if p.Bytes = len(bytesOf(block)); !c.is(root) {
		whole = nil
	}
	return bytesOf(whole), bytesOf(block), err
}

// sameSlice is false for elements of no size, whose addresses say nothing.
func sameSlice[T any](a, b []T) bool {
	return len(a) == len(b) && len(bytesOf(a)) > 0 && &a[0] == &b[0]
}
