package mpi

import (
	"reflect"
	"unsafe"

	"github.com/rankwire/rankwire/internal/rank/coll"
	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/internal/rank/reduce"
)

// reducing finds the element and the op's code for it.
func reducing[T any](c *Comm, p *plan, kind comm.Kind, op Op) (err error) {
	t := reflect.TypeFor[T]()
	if p.Kind, p.Root = kind, ProcNull; op.builtin <= reduce.MinLoc && c != nil {
		// This is what the rest comes to for a number, in a third of the time.
		var zero T
		number := t.Kind()
		if p.Op = coll.Builtin(op.builtin-1, number); p.Op != nil {
			p.Element = element.Type{Signature: numberSignature(number), Size: uint32(unsafe.Sizeof(zero))}
			return nil
		}
	}
	if p.Element, err = elementOf[T](c); err == nil {
		p.Op, err = op.kernel(t)
	}
	return err
}

// Reduce combines every rank's src, element by element, in the root's dst, which may
// be its src itself. The others' dst may be nil.
func Reduce[T any](c *Comm, dst, src []T, op Op, root int) error {
	p := plan{Name: "Reduce"}
	return c.run(&p, planReduce(c, &p, op, dst, src, root))
}

// Ireduce starts a Reduce.
func Ireduce[T any](c *Comm, dst, src []T, op Op, root int) Request {
	p := plan{Name: "Ireduce"}
	return c.start(&p, planReduce(c, &p, op, dst, src, root))
}

func planReduce[T any](c *Comm, p *plan, op Op, dst, src []T, root int) error {
	err := reducing[T](c, p, comm.Reduce, op)
	if err == nil {
		err = c.checkRank("root", root)
	}
	if p.Root, p.Src, p.Bytes = root, bytesOf(src), len(bytesOf(src)); err == nil && c.rank == root {
		p.Dst, err = bytesOf(dst), checkPair(dst, src)
	}
	return err
}

// Allreduce is Reduce to every rank. All get the same bits, and so does every run with
// the same placement.
func Allreduce[T any](c *Comm, dst, src []T, op Op) error {
	p := plan{Name: "Allreduce"}
	return c.run(&p, planElementwise(c, &p, op, dst, src, comm.Allreduce))
}

// Iallreduce starts an Allreduce.
func Iallreduce[T any](c *Comm, dst, src []T, op Op) Request {
	p := plan{Name: "Iallreduce"}
	return c.start(&p, planElementwise(c, &p, op, dst, src, comm.Allreduce))
}

// AllreduceValue is Allreduce of one element. As for RecvValue, the field names of the ranks' types must match.
func AllreduceValue[T any](c *Comm, v T, op Op) (T, error) {
	p := plan{Name: "AllreduceValue"}
	var out [1]T
	var err error
	if reflect.TypeFor[T]().Kind() <= reflect.Complex128 {
		err = reducing[T](c, &p, comm.Allreduce, op)
	} else {
		err = reducingValue[T](c, &p, op)
	}
	if p.Bytes = int(p.Element.Size); err == nil {
		err = c.core.RunOn(c.ctx, &p, bytesOf(out[:]), bytesOf([]T{v}))
	}
	if err != nil {
		return out[0], c.explain(p.Name, err)
	}
	return out[0], nil
}

// reducingValue is reducing for an Allreduce whose element carries its field names.
func reducingValue[T any](c *Comm, p *plan, op Op) error {
	e, codec, err := valueElement[T](c)
	if err != nil || codec != nil {
		return reducing[T](c, p, comm.Allreduce, op) // which says what is wrong with T
	}
	p.Kind, p.Root, p.Element = comm.Allreduce, ProcNull, e
	p.Op, err = op.kernel(reflect.TypeFor[T]())
	return err
}

// Scan gives each rank the reduction over the ranks up to and with itself. dst may be src itself.
func Scan[T any](c *Comm, dst, src []T, op Op) error {
	p := plan{Name: "Scan"}
	return c.run(&p, planElementwise(c, &p, op, dst, src, comm.Scan))
}

// Iscan starts a Scan.
func Iscan[T any](c *Comm, dst, src []T, op Op) Request {
	p := plan{Name: "Iscan"}
	return c.start(&p, planElementwise(c, &p, op, dst, src, comm.Scan))
}

// Exscan is Scan without the rank itself. Rank 0's dst is left as it is.
func Exscan[T any](c *Comm, dst, src []T, op Op) error {
	p := plan{Name: "Exscan"}
	return c.run(&p, planElementwise(c, &p, op, dst, src, comm.Exscan))
}

// Iexscan starts an Exscan.
func Iexscan[T any](c *Comm, dst, src []T, op Op) Request {
	p := plan{Name: "Iexscan"}
	return c.start(&p, planElementwise(c, &p, op, dst, src, comm.Exscan))
}

func planElementwise[T any](c *Comm, p *plan, op Op, dst, src []T, kind comm.Kind) error {
	err := reducing[T](c, p, kind, op)
	if err == nil && !paired(dst, src) {
		err = checkPair(dst, src)
	}
	if p.Src, p.Bytes = bytesOf(src), len(bytesOf(src)); kind != comm.Exscan || !c.is(0) {
		p.Dst = bytesOf(dst)
	}
	return err
}

// ReduceScatter cuts src into a block for each rank, and gives rank i the reduction of
// every block i in dst.
//
// To work in place, dst is this rank's block of src, or the first, or src itself, which
// stands for this rank's block.
func ReduceScatter[T any](c *Comm, dst, src []T, op Op) error {
	p := plan{Name: "ReduceScatter"}
	return c.run(&p, planReduceScatter(c, &p, op, dst, src))
}

// IreduceScatter starts a ReduceScatter.
func IreduceScatter[T any](c *Comm, dst, src []T, op Op) Request {
	p := plan{Name: "IreduceScatter"}
	return c.start(&p, planReduceScatter(c, &p, op, dst, src))
}

func planReduceScatter[T any](c *Comm, p *plan, op Op, dst, src []T) error {
	err := reducing[T](c, p, comm.ReduceScatter, op)
	if err == nil && (len(src) != c.size*len(dst) || !sameSlice(dst, src[:len(dst)])) {
		dst, err = ownBlock(c, src, dst, names{"src", "dst"})
	}
	p.Dst, p.Src, p.Bytes = bytesOf(dst), bytesOf(src), len(bytesOf(dst))
	return err
}
