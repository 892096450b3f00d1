package layout

// Cursor is a place in the packed form of one Layout, so that a message can be packed a
// fragment at a time. Its zero value is the start.
type Cursor[D Dim] struct {
	offset   int
	row      int // a row is one pass of Dims[0]
	rowStart int // in the buffer
	block    int // in the row
	within   int // the block
}

// Seek moves to an offset. That costs nothing where the last fragment ended.
func (c *Cursor[D]) Seek(l *Layout[D], offset int) {
	if l.List != nil {
		c.offset = offset
	} else if offset != c.offset {
		blocks := offset / l.Block
		c.offset, c.within = offset, offset%l.Block
		c.enterRow(l, blocks/dim(l.Dims[0]).Count)
		c.block = blocks % dim(l.Dims[0]).Count
	}
}

func (c *Cursor[D]) enterRow(l *Layout[D], row int) {
	c.row, c.rowStart, c.block = row, 0, 0
	for _, d := range l.Dims[1:] {
		c.rowStart += row % dim(d).Count * dim(d).Stride
		row /= dim(d).Count
	}
}

// Pack fills packed with the next bytes that l picks out of buf.
func (c *Cursor[D]) Pack(l *Layout[D], packed, buf []byte) {
	if l.List != nil {
		c.offset = l.List.move(packed, buf, c.offset, true)
		return
	}
	for len(packed) > 0 {
		at, size, count := c.next(l, len(packed))
		copyBlocks(packed, size, buf[at:], dim(l.Dims[0]).Stride, size, count)
		packed = packed[size*count:]
	}
}

// Unpack is the reverse of Pack.
func (c *Cursor[D]) Unpack(l *Layout[D], buf, packed []byte) {
	if l.List != nil {
		c.offset = l.List.move(packed, buf, c.offset, false)
		return
	}
	for len(packed) > 0 {
		at, size, count := c.next(l, len(packed))
		copyBlocks(buf[at:], dim(l.Dims[0]).Stride, packed, size, size, count)
		packed = packed[size*count:]
	}
}

// next steps over whole blocks of one row, or else a part of one block, within most bytes.
func (c *Cursor[D]) next(l *Layout[D], most int) (at, size, count int) {
	row := dim(l.Dims[0])
	at, size, count = c.rowStart+c.block*row.Stride+c.within, l.Block, row.Count-c.block
	if c.within > 0 || most < size {
		size, count = min(size-c.within, most), 1
		if c.within += size; c.within == l.Block {
			c.within, c.block = 0, c.block+1
		}
	} else {
		if size*count > most {
			count = most / size
		}
		c.block += count
	}
	if c.offset += size * count; c.block == row.Count {
		c.enterRow(l, c.row+1)
	}
	return at, size, count
}
