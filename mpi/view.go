package mpi

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/rankwire/rankwire/internal/mem/layout"
	"github.com/rankwire/rankwire/internal/rank/view"
	"github.com/rankwire/rankwire/pml"
)

// View picks elements out of a slice, which are then packed straight into the
// transport. The two sides of a message may use different views, or a plain slice.
// The zero View is empty.
type View[T any] view.Of[T]

// Len returns the number of elements that v picks.
func (v View[T]) Len() int {
	_, _, count := view.Parts(view.Of[T](v))
	return count
}

func (v View[T]) bytes() view.Bytes { return view.BytesOf(view.Of[T](v)) }

// Whole views all of buf.
func Whole[T any](buf []T) View[T] { return View[T](view.New(buf, nil, len(buf))) }

// Indexed views buf[indices[0]], buf[indices[1]] and so on. It keeps no reference to indices.
// An element that is received into twice gets the later value.
func Indexed[T any](buf []T, indices []int) (View[T], error) {
	for i, index := range indices {
		if uint(index) >= uint(len(buf)) {
			return View[T]{}, fmt.Errorf("mpi.Indexed: %w", invalid("indices[%d] is %d, and buf has %d elements", i, index, len(buf)))
		}
	}
	size := int(unsafe.Sizeof(buf[0]))
	if len(indices) == 0 || size == 0 {
		return Whole(make([]T, len(indices))), nil
	}
	first, offsets := slices.Min(indices), make([]int, len(indices))
	for i, index := range indices {
		offsets[i] = (index - first) * size
	}
	l := layout.Indexed[pml.Dim](size, offsets)
	return View[T](view.New(buf[first:slices.Max(indices)+1], (*pml.Layout)(l), len(indices))), nil
}

// Strided views count blocks of block elements, which start stride elements apart.
// Column j of a row-major matrix is Strided(m[j:], rows, 1, cols).
func Strided[T any](buf []T, count, block, stride int) (View[T], error) {
	var err error
	switch {
	case count < 0 || block < 0:
		err = invalid("count is %d and block is %d, and neither may be negative", count, block)
	case count == 0 || block == 0:
		return View[T]{}, nil
	case count > 1 && stride < block:
		err = invalid("stride is %d, so blocks of %d would overlap", stride, block)
	case block > len(buf) || count > 1 && count-1 > (len(buf)-block)/stride:
		err = invalid("%d blocks of %d, %d apart, reach past the %d elements of buf", count, block, stride, len(buf))
	default:
		return newView(buf, block, []pml.Dim{{Count: count, Stride: stride}}), nil
	}
	return View[T]{}, fmt.Errorf("mpi.Strided: %w", err)
}

// Subarray views a box inside a row-major array whose sides are dims. The box has its
// first corner at start, and the sides size.
func Subarray[T any](buf []T, dims, start, size []int) (View[T], error) {
	fail := func(format string, args ...any) (View[T], error) {
		return View[T]{}, fmt.Errorf("mpi.Subarray: %w", invalid(format, args...))
	}
	if len(dims) == 0 || len(start) != len(dims) || len(size) != len(dims) {
		return fail("dims, start and size have %d, %d and %d entries, and need the same number from 1", len(dims), len(start), len(size))
	}
	empty := false
	for i := range dims {
		if start[i] < 0 || size[i] < 0 || start[i] > dims[i] || size[i] > dims[i]-start[i] {
			return fail("start %v and size %v leave dims %v in dimension %d", start, size, dims, i)
		}
		empty = empty || size[i] == 0
	}
	if empty {
		return View[T]{}, nil
	}
	var repeats []pml.Dim
	first, stride := 0, 1
	for i := len(dims) - 1; i >= 0; i-- {
		if dims[i] > len(buf)/stride {
			return fail("dims %v reach past the %d elements of buf", dims, len(buf))
		}
		repeats = append(repeats, pml.Dim{Count: size[i], Stride: stride})
		first, stride = first+start[i]*stride, stride*dims[i]
	}
	return newView(buf[first:], 1, repeats), nil
}

// newView takes a block and its repeats in elements.
func newView[T any](buf []T, block int, repeats []pml.Dim) View[T] {
	size, count := int(unsafe.Sizeof(buf[0])), block
	for i := range repeats {
		repeats[i].Stride, count = repeats[i].Stride*size, count*repeats[i].Count
	}
	if size == 0 {
		return Whole(buf[:count])
	}
	l, span := layout.New(block*size, repeats)
	return View[T](view.New(buf[:span/size], (*pml.Layout)(l), count))
}
