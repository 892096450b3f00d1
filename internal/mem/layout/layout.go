// Package layout describes bytes that are spread over a buffer, and copies them to and
// from their packed form.
package layout

import "iter"

// Layout is a regular pattern of blocks, the first of which starts its buffer. Block is the
// length of each, and Dims repeat it, the one that varies fastest first. There is at least one.
// Or else it is a List, alone.
// D is a parameter so that pml.Layout, which is released, converts to this.
type Layout[D Dim] struct {
	Block int
	Dims  []D
	List  *List
}

// Dim repeats what is inside it Count times, Stride bytes apart.
type Dim interface{ ~struct{ Count, Stride int } }

type dim = struct{ Count, Stride int }

// New merges the repeats, fastest first, that leave no gap. It returns nil if all bytes
// are then adjacent, and the distance from the first byte to the end of the last.
func New[D Dim](block int, repeats []D) (l *Layout[D], span int) {
	span = block
	var dims []D
	for _, repeat := range repeats {
		d := dim(repeat)
		span += (d.Count - 1) * d.Stride
		switch {
		case d.Count == 1:
		case dims == nil && d.Stride == block:
			block *= d.Count
		default:
			dims = append(dims, repeat)
		}
	}
	if dims == nil {
		return nil, span
	}
	return &Layout[D]{Block: block, Dims: dims}, span
}

// Size returns the length of l's packed form.
func (l *Layout[D]) Size() int {
	if l.List != nil {
		return l.List.size()
	}
	n := l.Block
	for _, d := range l.Dims {
		n *= dim(d).Count
	}
	return n
}

// Blocks yields the offset and the length of each block, in the order of the packed form.
func (l *Layout[D]) Blocks() iter.Seq2[int, int] {
	return func(yield func(offset, length int) bool) {
		for i := 0; l.List != nil && i < len(l.List.offsets); i++ {
			if start, end := l.List.bounds(i); !yield(l.List.offsets[i], end-start) {
				return
			}
		}
		for c, size := (Cursor[D]{}), l.Size(); l.List == nil && c.offset < size; {
			if at, length, _ := c.next(l, l.Block); !yield(at, length) {
				return
			}
		}
	}
}
