package mpi

import (
	"errors"
	"math"

	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/view"
)

// Barrier returns once every rank of c has called it.
func (c *Comm) Barrier() error {
	if c == nil {
		return c.fail("Barrier", errNilComm)
	}
	if err := c.core.RunOn(c.ctx, &plan{Name: "Barrier", Shape: comm.Shape{Kind: comm.Barrier, Root: ProcNull}}, nil, nil); err != nil {
		return c.explain("Barrier", err)
	}
	return nil
}

// Ibarrier starts a Barrier.
//
// Like every nonblocking collective, it takes its place in the communicator's order
// when it is called, and advances while the program computes. The program leaves the
// buffers alone until the request has ended.
func (c *Comm) Ibarrier() Request {
	return c.start(&plan{Name: "Ibarrier", Shape: comm.Shape{Kind: comm.Barrier, Root: ProcNull}}, c.checkNil())
}

// Bcast copies the root's buf to that of every other rank, which must be as long.
func Bcast[T any](c *Comm, buf []T, root int) error {
	p := plan{Name: "Bcast"}
	return c.run(&p, planBcast(c, &p, buf, root))
}

// Ibcast starts a Bcast.
func Ibcast[T any](c *Comm, buf []T, root int) Request {
	p := plan{Name: "Ibcast"}
	return c.start(&p, planBcast(c, &p, buf, root))
}

func planBcast[T any](c *Comm, p *plan, buf []T, root int) error {
	if p.Kind, p.Bytes = comm.Bcast, len(bytesOf(buf)); c.is(root) {
		p.Src = bytesOf(buf)
	} else {
		p.Dst = bytesOf(buf)
	}
	return rooted[T](c, p, root)
}

// BcastView is Bcast of a view. Other ranks may pass another view with as many elements, or call Bcast.
func BcastView[T any](c *Comm, v View[T], root int) error {
	p := plan{Name: "BcastView"}
	return c.run(&p, planBcastView(c, &p, v, root))
}

// IbcastView starts a BcastView.
func IbcastView[T any](c *Comm, v View[T], root int) Request {
	p := plan{Name: "IbcastView"}
	return c.start(&p, planBcastView(c, &p, v, root))
}

func planBcastView[T any](c *Comm, p *plan, v View[T], root int) error {
	data, layout, _ := view.Parts(view.Of[T](v))
	err := planBcast(c, p, data, root)
	if layout != nil {
		p.Bytes, p.Irregular = v.bytes().Size(), &comm.Irregular{Layout: layout}
	}
	return err
}

// FirstError returns nil if every rank of c passes nil, and otherwise, on all, the error of the lowest
// rank that has one. It is a collective, for a step that may fail on only some ranks.
//
// On the other ranks the error has the same text. There errors.Is finds the errors of this package, those of
// a context, io.EOF and io.ErrUnexpectedEOF, those of package fs, and a syscall.Errno, but no other.
func (c *Comm) FirstError(err error) error {
	const name = "FirstError"
	if c == nil {
		return c.fail(name, errNilComm)
	}
	first, failure := c.core.FirstReport(c.ctx, name, err)
	if failure != nil {
		return errors.Join(c.explain(name, failure), err)
	}
	return first
}

// Gather joins every rank's src, in rank order, in the root's dst. The others' dst may be nil.
//
// To work in place, src is this rank's block of dst, or dst itself, which stands for that block.
func Gather[T any](c *Comm, dst, src []T, root int) error {
	p := plan{Name: "Gather"}
	return c.run(&p, planGather(c, &p, dst, src, root))
}

// Igather starts a Gather.
func Igather[T any](c *Comm, dst, src []T, root int) Request {
	p := plan{Name: "Igather"}
	return c.start(&p, planGather(c, &p, dst, src, root))
}

func planGather[T any](c *Comm, p *plan, dst, src []T, root int) (err error) {
	p.Kind = comm.Gather
	p.Dst, p.Src, err = rootsBlock(c, p, root, dst, src, names{"dst", "src"})
	return err
}

// Scatter cuts the root's src into equal blocks, and copies block i to rank i's dst.
// The others' src may be nil.
//
// To work in place, dst is this rank's block of src, or src itself, which stands for that block.
func Scatter[T any](c *Comm, dst, src []T, root int) error {
	p := plan{Name: "Scatter"}
	return c.run(&p, planScatter(c, &p, dst, src, root))
}

// Iscatter starts a Scatter.
func Iscatter[T any](c *Comm, dst, src []T, root int) Request {
	p := plan{Name: "Iscatter"}
	return c.start(&p, planScatter(c, &p, dst, src, root))
}

func planScatter[T any](c *Comm, p *plan, dst, src []T, root int) (err error) {
	p.Kind = comm.Scatter
	p.Src, p.Dst, err = rootsBlock(c, p, root, src, dst, names{"src", "dst"})
	return err
}

// Allgather is Gather to every rank.
func Allgather[T any](c *Comm, dst, src []T) error {
	p := plan{Name: "Allgather"}
	return c.run(&p, planAllgather(c, &p, dst, src))
}

// Iallgather starts an Allgather.
func Iallgather[T any](c *Comm, dst, src []T) Request {
	p := plan{Name: "Iallgather"}
	return c.start(&p, planAllgather(c, &p, dst, src))
}

func planAllgather[T any](c *Comm, p *plan, dst, src []T) (err error) {
	if err = unrooted[T](c, p); err == nil {
		src, err = ownBlock(c, dst, src, names{"dst", "src"})
	}
	p.Kind, p.Dst, p.Src, p.Bytes = comm.Allgather, bytesOf(dst), bytesOf(src), len(bytesOf(src))
	return err
}

// Alltoall cuts src and dst into a block for each rank, and copies block j of rank i's
// src to block i of rank j's dst. dst may be src itself.
func Alltoall[T any](c *Comm, dst, src []T) error {
	p := plan{Name: "Alltoall"}
	return c.run(&p, planAlltoall(c, &p, dst, src))
}

// Ialltoall starts an Alltoall.
func Ialltoall[T any](c *Comm, dst, src []T) Request {
	p := plan{Name: "Ialltoall"}
	return c.start(&p, planAlltoall(c, &p, dst, src))
}

func planAlltoall[T any](c *Comm, p *plan, dst, src []T) error {
	if err := unrooted[T](c, p); err != nil {
		return err
	}
	if err := checkPair(dst, src); err != nil {
		return err
	}
	count := int(uint32(len(src)) / uint32(c.size)) // on some CPUs a wide division would show in the latency
	if len(src) > math.MaxInt32 {
		count = len(src) / c.size
	}
	if count*c.size != len(src) {
		return invalid("src has %d elements, which do not divide among %d ranks", len(src), c.size)
	}
	p.Kind, p.Dst, p.Src, p.Bytes = comm.Alltoall, bytesOf(dst), bytesOf(src), count*int(p.Element.Size)
	return nil
}
