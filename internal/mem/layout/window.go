package layout

// These are for a regular layout whose blocks ascend, and whose buffer, such as a file, is seen a window at a time.

// Before returns how many of l's bytes lie before a place in its buffer.
func (l *Layout[D]) Before(place int) (n int) {
	place = max(place, 0)
	for i, inner := len(l.Dims)-1, l.Size(); i >= 0; i-- {
		d := dim(l.Dims[i])
		passed := min(place/d.Stride, d.Count-1)
		inner /= d.Count
		n, place = n+passed*inner, place-passed*d.Stride
	}
	return n + min(place, l.Block)
}

// Place returns where in the buffer a byte of the packed form lies.
func (l *Layout[D]) Place(offset int) int {
	var c Cursor[D]
	c.Seek(l, offset)
	place, _, _ := c.next(l, 1)
	return place
}

// Move is Pack, or else Unpack, with a window that starts at a place in the buffer, which may be negative.
func (c *Cursor[D]) Move(l *Layout[D], packed, window []byte, place int, pack bool) {
	for stride := dim(l.Dims[0]).Stride; len(packed) > 0; {
		at, size, count := c.next(l, len(packed))
		if pack {
			copyBlocks(packed, size, window[at-place:], stride, size, count)
		} else {
			copyBlocks(window[at-place:], stride, packed, size, size, count)
		}
		packed = packed[size*count:]
	}
}
