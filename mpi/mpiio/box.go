package mpiio

import (
	"slices"

	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/file"
	"github.com/rankwire/rankwire/pml"
)

// box is a rank's part of a row-major array.
type box struct{ dims, start, size []int }

// check takes the bytes of an element, the length of the view, and the most bytes that the array may have.
func (b *box) check(element, length, room int) error {
	if len(b.dims) == 0 || len(b.start) != len(b.dims) || len(b.size) != len(b.dims) {
		return comm.Invalid("dims, start and size have %d, %d and %d entries, and need the same number from 1", len(b.dims), len(b.start), len(b.size))
	}
	count := 1
	room /= max(element, 1)
	for i, side := range b.dims {
		if b.start[i] < 0 || b.size[i] < 0 || b.start[i] > side || b.size[i] > side-b.start[i] {
			return comm.Invalid("start %v and size %v leave dims %v in dimension %d", b.start, b.size, b.dims, i)
		}
		if room /= max(side, 1); room == 0 {
			return comm.Invalid("dims %v make an array that is too large for a file", b.dims)
		}
		count *= b.size[i]
	}
	if count != length {
		return comm.Invalid("the view has %d elements, and a box of size %v has %d", length, b.size, count)
	}
	return nil
}

// extent returns where the box lies in the array, and the bytes of the array.
func (b *box) extent(element int) (e file.Extent, total int) {
	e.Length, total = element, element
	for i, side := range slices.Backward(b.dims) {
		e.Offset += b.start[i] * total
		e.Repeats = append(e.Repeats, pml.Dim{Count: b.size[i], Stride: total})
		total *= side
	}
	return e, total
}
