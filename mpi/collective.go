package mpi

import (
	"github.com/rankwire/rankwire/internal/rank/coll"
	"github.com/rankwire/rankwire/pml"
)

// Barrier returns once every rank of c has called it.
func (c *Comm) Barrier() error {
	if c.trades(0) {
		var t pml.Trade
		coll.TradeBarrier(&t)
		if ok, err := c.trade("Barrier", &t); ok {
			return err
		}
	}
	p := planAll("Barrier")
	c.build(&p, 0).Barrier()
	return c.run(&p, nil)
}

// Ibarrier starts a Barrier.
//
// Like every nonblocking collective, it takes its place in the communicator's order
// when it is called, and advances while the program computes. The program leaves the
// buffers alone until the request has ended.
func (c *Comm) Ibarrier() Request {
	p := planAll("Ibarrier")
	c.build(&p, 0).Barrier()
	return c.start(&p, nil, nil)
}

// Bcast copies the root's buf to that of every other rank, which must be as long.
func Bcast[T any](c *Comm, buf []T, root int) error {
	if t := new(pml.Trade); tradeOf(c, t, buf) && uint(root) < 2 {
		coll.TradeBcast(t, c.rank, bytesOf(buf), root)
		if ok, err := c.trade("Bcast", t); ok {
			return err
		}
	}
	p := planFor("Bcast", root, Op{})
	return c.run(&p, planBcast(c, &p, buf))
}

// Ibcast starts a Bcast.
func Ibcast[T any](c *Comm, buf []T, root int) Request {
	p := planFor("Ibcast", root, Op{})
	return c.start(&p, c.onRoot(root, bytesOf(buf)), planBcast(c, &p, buf))
}

func planBcast[T any](c *Comm, p *plan, buf []T) error {
	err := rooted[T](c, p)
	if data := bytesOf(buf); err == nil {
		c.build(p, len(data)).Bcast(data, p.root)
	}
	return err
}

// Gather joins every rank's src, in rank order, in the root's dst. The others' dst may be nil.
//
// To work in place, src is this rank's block of dst, or dst itself, which stands for that block.
func Gather[T any](c *Comm, dst, src []T, root int) error {
	p := planFor("Gather", root, Op{})
	return c.run(&p, planGather(c, &p, dst, src))
}

// Igather starts a Gather.
func Igather[T any](c *Comm, dst, src []T, root int) Request {
	p := planFor("Igather", root, Op{})
	return c.start(&p, onlyRead(dst, src), planGather(c, &p, dst, src))
}

func planGather[T any](c *Comm, p *plan, dst, src []T) error {
	src, err := rootsBlock(c, p, dst, src, names{"dst", "src"})
	if block := bytesOf(src); err == nil {
		c.build(p, len(block)).Gather(bytesOf(dst), block, p.root)
	}
	return err
}

// Scatter cuts the root's src into equal blocks, and copies block i to rank i's dst.
// The others' src may be nil.
//
// To work in place, dst is this rank's block of src, or src itself, which stands for that block.
func Scatter[T any](c *Comm, dst, src []T, root int) error {
	p := planFor("Scatter", root, Op{})
	return c.run(&p, planScatter(c, &p, dst, src))
}

// Iscatter starts a Scatter.
func Iscatter[T any](c *Comm, dst, src []T, root int) Request {
	p := planFor("Iscatter", root, Op{})
	return c.start(&p, c.onRoot(root, onlyRead(dst, src)), planScatter(c, &p, dst, src))
}

func planScatter[T any](c *Comm, p *plan, dst, src []T) error {
	dst, err := rootsBlock(c, p, src, dst, names{"src", "dst"})
	if block := bytesOf(dst); err == nil {
		c.build(p, len(block)).Scatter(block, bytesOf(src), p.root)
	}
	return err
}

// Allgather is Gather to every rank.
func Allgather[T any](c *Comm, dst, src []T) error {
	p := planAll("Allgather")
	return c.run(&p, planAllgather(c, &p, dst, src))
}

// Iallgather starts an Allgather.
func Iallgather[T any](c *Comm, dst, src []T) Request {
	p := planAll("Iallgather")
	return c.start(&p, onlyRead(dst, src), planAllgather(c, &p, dst, src))
}

func planAllgather[T any](c *Comm, p *plan, dst, src []T) (err error) {
	if p.element, err = elementOf[T](c.world); err != nil {
		return err
	}
	src, err = ownBlock(c, dst, src, names{"dst", "src"})
	if block := bytesOf(src); err == nil {
		c.build(p, len(block)).Allgather(bytesOf(dst), block)
	}
	return err
}

// Alltoall cuts src and dst into a block for each rank, and copies block j of rank i's
// src to block i of rank j's dst. dst may be src itself.
func Alltoall[T any](c *Comm, dst, src []T) error {
	if t := new(pml.Trade); tradeOf(c, t, src) && len(src)%2 == 0 && paired(dst, src) {
		coll.TradeAlltoall(t, c.rank, bytesOf(dst), bytesOf(src))
		if ok, err := c.trade("Alltoall", t); ok {
			return err
		}
	}
	p := planAll("Alltoall")
	return c.run(&p, planAlltoall(c, &p, dst, src))
}

// Ialltoall starts an Alltoall.
func Ialltoall[T any](c *Comm, dst, src []T) Request {
	p := planAll("Ialltoall")
	return c.start(&p, onlyRead(dst, src), planAlltoall(c, &p, dst, src))
}

func planAlltoall[T any](c *Comm, p *plan, dst, src []T) (err error) {
	if p.element, err = elementOf[T](c.world); err != nil {
		return err
	}
	if err := checkPair(dst, src); err != nil {
		return err
	}
	count := len(src) / c.size
	if count*c.size != len(src) {
		return invalid("src has %d elements, which do not divide among %d ranks", len(src), c.size)
	}
	size := count * int(p.element.size)
	c.build(p, size).Alltoall(bytesOf(dst), bytesOf(src), size)
	return nil
}
