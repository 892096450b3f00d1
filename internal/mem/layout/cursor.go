package layout

// Cursor is a place in the packed form of one Layout, so that a message can be packed a
// fragment at a time. Its zero value is the start.
type Cursor struct {
	offset   int
	row      int // a row is one pass of Dims[0]
	rowStart int // in the buffer
	block    int // in the row
	within   int // the block
}

// Seek moves to an offset. That costs nothing where the last fragment ended.
func (c *Cursor) Seek(l *Layout, offset int) {
	if offset != c.offset {
		blocks := offset / l.Block
		c.offset, c.within = offset, offset%l.Block
		c.enterRow(l, blocks/l.Dims[0].Count)
		c.block = blocks % l.Dims[0].Count
	}
}

func (c *Cursor) enterRow(l *Layout, row int) {
	c.row, c.rowStart, c.block = row, 0, 0
	for _, d := range l.Dims[1:] {
		c.rowStart += row % d.Count * d.Stride
		row /= d.Count
	}
}

// Pack fills packed with the next bytes that l picks out of buf.
func (c *Cursor) Pack(l *Layout, packed, buf []byte) {
	for len(packed) > 0 {
		at, size, count := c.next(l, len(packed))
		copyBlocks(packed, size, buf[at:], l.Dims[0].Stride, size, count)
		packed = packed[size*count:]
	}
}

// Unpack is the reverse of Pack.
func (c *Cursor) Unpack(l *Layout, buf, packed []byte) {
	for len(packed) > 0 {
		at, size, count := c.next(l, len(packed))
		copyBlocks(buf[at:], l.Dims[0].Stride, packed, size, size, count)
		packed = packed[size*count:]
	}
}

// next steps over whole blocks of one row, or else a part of one block, within most bytes.
func (c *Cursor) next(l *Layout, most int) (at, size, count int) {
	row := l.Dims[0]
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
