package mpi

import (
	"reflect"

	"github.com/rankwire/rankwire/internal/rank/coll"
	"github.com/rankwire/rankwire/pml"
)

// reducing finds the element and the op's code for it.
func reducing[T any](c *Comm, p *plan) (op coll.Op, err error) {
	if p.element, err = elementOf[T](c.world); err != nil {
		return op, err
	}
	return p.op.kernel(reflect.TypeFor[T]())
}

// Reduce combines every rank's src, element by element, in the root's dst, which may
// be its src itself. The others' dst may be nil.
func Reduce[T any](c *Comm, dst, src []T, op Op, root int) error {
	p := planFor("Reduce", root, op)
	return c.run(&p, planReduce(c, &p, dst, src))
}

// Ireduce starts a Reduce.
func Ireduce[T any](c *Comm, dst, src []T, op Op, root int) Request {
	p := planFor("Ireduce", root, op)
	return c.start(&p, onlyRead(dst, src), planReduce(c, &p, dst, src))
}

func planReduce[T any](c *Comm, p *plan, dst, src []T) error {
	op, err := reducing[T](c, p)
	if err == nil {
		err = c.checkRank("root", p.root)
	}
	if err == nil && c.rank == p.root {
		err = checkPair(dst, src)
	}
	if data := bytesOf(src); err == nil {
		c.build(p, len(data)).Reduce(bytesOf(dst), data, op, p.root)
	}
	return err
}

// Allreduce is Reduce to every rank. All get the same bits, and so does every run with
// the same placement.
func Allreduce[T any](c *Comm, dst, src []T, op Op) error {
	if t := new(pml.Trade); tradeOf(c, t, src) && paired(dst, src) && op.user == nil {
		if kernel, err := op.kernel(reflect.TypeFor[T]()); err == nil {
			coll.TradeAllreduce(t, c.rank, bytesOf(dst), bytesOf(src), &kernel)
			if ok, err := c.trade("Allreduce", t); ok {
				return err
			}
		}
	}
	p := planFor("Allreduce", ProcNull, op)
	return c.run(&p, planElementwise(c, &p, dst, src, (*coll.Builder).Allreduce))
}

// Iallreduce starts an Allreduce.
func Iallreduce[T any](c *Comm, dst, src []T, op Op) Request {
	p := planFor("Iallreduce", ProcNull, op)
	return c.start(&p, onlyRead(dst, src), planElementwise(c, &p, dst, src, (*coll.Builder).Allreduce))
}

// AllreduceValue is Allreduce of one element.
func AllreduceValue[T any](c *Comm, v T, op Op) (T, error) {
	p := planFor("AllreduceValue", ProcNull, op)
	kernel, err := reducing[T](c, &p)
	var result []byte
	if size := int(p.element.size); err == nil {
		// The schedule's scratch keeps v off the heap.
		b := c.build(&p, size)
		own := b.Take(size)
		copy(own, bytesOf([]T{v}))
		result = b.Take(size)
		b.Allreduce(result, own, kernel)
	}
	var out [1]T
	if err = c.runAndKeep(&p, err); err == nil {
		copy(bytesOf(out[:]), result)
	}
	c.release(&p)
	return out[0], err
}

// Scan gives each rank the reduction over the ranks up to and with itself. dst may be src itself.
func Scan[T any](c *Comm, dst, src []T, op Op) error {
	p := planFor("Scan", ProcNull, op)
	return c.run(&p, planElementwise(c, &p, dst, src, (*coll.Builder).Scan))
}

// Iscan starts a Scan.
func Iscan[T any](c *Comm, dst, src []T, op Op) Request {
	p := planFor("Iscan", ProcNull, op)
	return c.start(&p, onlyRead(dst, src), planElementwise(c, &p, dst, src, (*coll.Builder).Scan))
}

// Exscan is Scan without the rank itself. Rank 0's dst is left as it is.
func Exscan[T any](c *Comm, dst, src []T, op Op) error {
	p := planFor("Exscan", ProcNull, op)
	return c.run(&p, planElementwise(c, &p, dst, src, (*coll.Builder).Exscan))
}

// Iexscan starts an Exscan.
func Iexscan[T any](c *Comm, dst, src []T, op Op) Request {
	p := planFor("Iexscan", ProcNull, op)
	return c.start(&p, onlyRead(dst, src), planElementwise(c, &p, dst, src, (*coll.Builder).Exscan))
}

func planElementwise[T any](c *Comm, p *plan, dst, src []T, steps func(b *coll.Builder, dst, src []byte, op coll.Op)) error {
	op, err := reducing[T](c, p)
	if err == nil {
		err = checkPair(dst, src)
	}
	if data := bytesOf(src); err == nil {
		steps(c.build(p, len(data)), bytesOf(dst), data, op)
	}
	return err
}

// ReduceScatter cuts src into a block for each rank, and gives rank i the reduction of
// every block i in dst.
//
// To work in place, dst is this rank's block of src, or the first, or src itself, which
// stands for this rank's block.
func ReduceScatter[T any](c *Comm, dst, src []T, op Op) error {
	p := planFor("ReduceScatter", ProcNull, op)
	return c.run(&p, planReduceScatter(c, &p, dst, src))
}

// IreduceScatter starts a ReduceScatter.
func IreduceScatter[T any](c *Comm, dst, src []T, op Op) Request {
	p := planFor("IreduceScatter", ProcNull, op)
	return c.start(&p, onlyRead(dst, src), planReduceScatter(c, &p, dst, src))
}

func planReduceScatter[T any](c *Comm, p *plan, dst, src []T) error {
	op, err := reducing[T](c, p)
	if err == nil && (len(src) != c.size*len(dst) || !sameSlice(dst, src[:len(dst)])) {
		dst, err = ownBlock(c, src, dst, names{"src", "dst"})
	}
	if block := bytesOf(dst); err == nil {
		c.build(p, len(block)).ReduceScatter(block, bytesOf(src), op)
	}
	return err
}
