// Package layout describes bytes that are spread over a buffer, and copies them to and
// from their packed form.
package layout

// Layout is a regular pattern of blocks, the first of which starts its buffer.
type Layout struct {
	// Block is the length of each run of adjacent bytes.
	Block int
	// Dims repeat the block, the one that varies fastest first. There is at least one.
	Dims []Dim
}

// Dim repeats what is inside it Count times, Stride bytes apart.
type Dim struct{ Count, Stride int }

// New merges the repeats, fastest first, that leave no gap. It returns nil if all bytes
// are then adjacent, and the distance from the first byte to the end of the last.
func New(block int, repeats []Dim) (l *Layout, span int) {
	span = block
	var dims []Dim
	for _, d := range repeats {
		span += (d.Count - 1) * d.Stride
		switch {
		case d.Count == 1:
		case dims == nil && d.Stride == block:
			block *= d.Count
		default:
			dims = append(dims, d)
		}
	}
	if dims == nil {
		return nil, span
	}
	return &Layout{block, dims}, span
}

// Size returns the length of l's packed form.
func Size(l *Layout) int {
	n := l.Block
	for _, d := range l.Dims {
		n *= d.Count
	}
	return n
}
