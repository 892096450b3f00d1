// Package mpimat moves gonum's matrices and vectors between ranks. It is apart from
// package mpi, so that other programs link no gonum.
//
// Slices of a matrix and strided vectors work everywhere, and the elements between
// theirs are not touched. A vector counts as a matrix of one column.
//
// As in gonum, an empty destination takes the shape of the result. Any other must have
// that shape, or it is left alone and the call gives mpi.ErrTypeMismatch. A collective
// runs to its end first, so that the other ranks do not wait.
package mpimat

import (
	"fmt"
	"slices"

	"github.com/rankwire/rankwire/mpi"
	"gonum.org/v1/gonum/mat"
)

// Matrix is a dense matrix or vector.
type Matrix interface {
	*mat.Dense | *mat.VecDense
	mat.Matrix
}

// Send sends m with its shape, for Recv. The two make one message, so wildcards and
// concurrent calls are as safe as in package mpi.
func Send[M Matrix](c *mpi.Comm, m M, to, tag int) error {
	if m == nil {
		return fail(c, "Send", isNil("m"))
	}
	b := blockOf(m)
	message := append(make([]float64, 0, 2+b.size()), float64(b.rows), float64(b.cols))
	return fail(c, "Send", mpi.Send(c, b.appendTo(message), to, tag))
}

// Recv receives into dst from Send. The status counts the elements.
func Recv[M Matrix](c *mpi.Comm, dst M, from, tag int) (mpi.Status, error) {
	if dst == nil {
		return mpi.Status{}, fail(c, "Recv", isNil("dst"))
	}
	message, status, err := mpi.RecvAppend[float64](c, nil, from, tag)
	if status.Count = 0; err != nil || from == mpi.ProcNull {
		return status, fail(c, "Recv", err)
	}
	s, ok := shapeIn(message)
	if !ok {
		return status, fail(c, "Recv", fmt.Errorf("%w: rank %d's message with tag %d is not from mpimat.Send", mpi.ErrTypeMismatch, status.Source, status.Tag))
	}
	if err = store(dst, s, message[2:]); err == nil {
		status.Count = s.size()
	}
	return status, fail(c, "Recv", err)
}

// Bcast copies the root's m to that of every other rank.
func Bcast[M Matrix](c *mpi.Comm, m M, root int) error {
	if m == nil {
		return fail(c, "Bcast", isNil("m"))
	}
	b := blockOf(m)
	s, err := mpi.BcastValue(c, b.shape, root)
	switch {
	case err != nil:
	case c.Rank() == root:
		err = mpi.Bcast(c, b.packed(), root)
	default:
		data := b.room(s)
		if err = mpi.Bcast(c, data, root); err == nil {
			err = store(m, s, data)
		}
	}
	return fail(c, "Bcast", err)
}

// ScatterRows cuts the root's src into runs of rows, and copies run i to rank i's dst.
// If the rows do not divide evenly, the first ranks get one more. A rank that gets none
// needs an empty dst. The others' src may be nil.
func ScatterRows[M Matrix](c *mpi.Comm, dst, src M, root int) error {
	if dst == nil || src == nil && c.Rank() == root {
		return fail(c, "ScatterRows", isNil("dst, or the root's src,"))
	}
	var whole block
	if c.Rank() == root {
		whole = blockOf(src)
	}
	s, err := mpi.BcastValue(c, whole.shape, root)
	if err != nil {
		return fail(c, "ScatterRows", err)
	}
	run := func(rank int) shape { return shape{(s.rows + c.Size() - 1 - rank) / c.Size(), s.cols} }
	counts := make([]int, c.Size())
	for rank := range counts {
		counts[rank] = run(rank).size()
	}
	data, err := mpi.Scatterv(c, nil, whole.packed(), counts, root)
	if err == nil {
		err = store(dst, run(c.Rank()), data)
	}
	return fail(c, "ScatterRows", err)
}

// GatherRows stacks every rank's src, in rank order, in the root's dst. They may have
// any number of rows, or be empty. The others' dst may be nil.
func GatherRows[M Matrix](c *mpi.Comm, dst, src M, root int) error {
	return fail(c, "GatherRows", gatherRows(c, dst, src, root))
}

func gatherRows[M Matrix](c *mpi.Comm, dst, src M, root int) error {
	shapes, err := everyShape(c, dst, src, c.Rank() == root)
	if err != nil {
		return err
	}
	var whole shape
	for rank, s := range shapes {
		if s.rows == 0 {
			continue
		}
		if whole.rows > 0 && s.cols != whole.cols {
			return fmt.Errorf("%w: src has %d columns on rank %d, and %d on those before", mpi.ErrInvalid, s.cols, rank, whole.cols)
		}
		whole = shape{whole.rows + s.rows, s.cols}
	}
	data, _, err := mpi.Gatherv(c, nil, blockOf(src).packed(), root)
	if err != nil || c.Rank() != root {
		return err
	}
	return store(dst, whole, data)
}

// Reduce combines every rank's src, element by element, in the root's dst, which may be
// its src itself. All must have one shape. The others' dst may be nil.
func Reduce[M Matrix](c *mpi.Comm, dst, src M, op mpi.Op, root int) error {
	return fail(c, "Reduce", reduce(c, dst, src, c.Rank() == root, func(dst, src []float64) error {
		return mpi.Reduce(c, dst, src, op, root)
	}))
}

// Allreduce is Reduce to every rank.
func Allreduce[M Matrix](c *mpi.Comm, dst, src M, op mpi.Op) error {
	return fail(c, "Allreduce", reduce(c, dst, src, true, func(dst, src []float64) error {
		return mpi.Allreduce(c, dst, src, op)
	}))
}

func reduce[M Matrix](c *mpi.Comm, dst, src M, receives bool, combine func(dst, src []float64) error) error {
	shapes, err := everyShape(c, dst, src, receives)
	if err != nil {
		return err
	}
	s := shapes[0]
	if rank := slices.IndexFunc(shapes, func(other shape) bool { return other != s }); rank >= 0 {
		return fmt.Errorf("%w: src is %v on rank 0, and %v on rank %d", mpi.ErrInvalid, s, shapes[rank], rank)
	}
	if !receives {
		return combine(nil, blockOf(src).packed())
	}
	data := blockOf(dst).room(s)
	if err := combine(data, blockOf(src).packed()); err != nil {
		return err
	}
	return store(dst, s, data)
}

// everyShape returns the shape of each rank's src, so that all refuse a misfit together.
func everyShape[M Matrix](c *mpi.Comm, dst, src M, receives bool) ([]shape, error) {
	switch {
	case src == nil:
		return nil, isNil("src")
	case dst == nil && receives:
		return nil, isNil("dst")
	}
	shapes := make([]shape, c.Size())
	return shapes, mpi.Allgather(c, shapes, []shape{blockOf(src).shape})
}

func isNil(name string) error { return fmt.Errorf("%w: %s is nil", mpi.ErrInvalid, name) }

func fail(c *mpi.Comm, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("mpimat.%s on rank %d: %w", name, c.Rank(), err)
}
