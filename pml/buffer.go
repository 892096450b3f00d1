package pml

import "github.com/rankwire/rankwire/internal/mem/bulk"

// AnyType is the type of plain bytes, which match every other.
const AnyType = 0

// Buffer describes the memory of one side of a message.
type Buffer struct {
	Data []byte
	// Layout picks the message's bytes out of Data. Nil means all of them.
	Layout *Layout
	// Type is a signature of the elements, on which both sides must agree.
	Type uint32
	// Elem is the size of an element. A message must hold a whole number of them.
	Elem uint32
}

// Layout is a regular pattern of blocks, the first of which starts its buffer.
type Layout struct {
	// Block is the length of each run of adjacent bytes.
	Block int
	// Dims repeat the block, the one that varies fastest first. There is at least one.
	Dims []Dim
}

// Dim repeats what is inside it Count times, Stride bytes apart.
type Dim struct{ Count, Stride int }

// set copies field by field: a wide load of what has just been stored in parts would stall.
func (b *Buffer) set(from *Buffer) {
	b.Type, b.Data, b.Layout = from.Type, from.Data, from.Layout
	b.Elem = from.Elem
}

func (b *Buffer) size() int {
	if b.Layout == nil {
		return len(b.Data)
	}
	n := b.Layout.Block
	for _, d := range b.Layout.Dims {
		n *= d.Count
	}
	return n
}

// accepts reports whether the elements of a message fit the buffer's.
func (b *Buffer) accepts(env *envelope) bool {
	if env.typ == b.Type || b.Type == AnyType || env.typ == AnyType || env.size == 0 {
		// Most sizes are powers of two, and a division would show in the latency.
		mask := int(b.Elem) - 1
		return b.Elem == 0 || env.size&mask|int(b.Elem)&mask == 0 || env.size%int(b.Elem) == 0
	}
	return false
}

// takesWhole spots the usual case quickly: a plain buffer with room, for the same type.
func (b *Buffer) takesWhole(typ uint32, size int) bool {
	return typ == b.Type && b.Layout == nil &&
		(size == len(b.Data) || size < len(b.Data) && (size|int(b.Elem))&(int(b.Elem)-1) == 0)
}

// pack fills frame with the message's bytes from offset on.
func (b *Buffer) pack(frame []byte, offset int) {
	switch {
	case b.Layout != nil:
		b.Layout.transfer(b.Data, frame, offset, true)
	case len(b.Data) >= bulk.Uncached:
		bulk.Copy(frame, b.Data[offset:])
	default:
		copy(frame, b.Data[offset:])
	}
}

// unpack stores frame as the message's bytes from offset on.
func (b *Buffer) unpack(frame []byte, offset int) {
	switch {
	case b.Layout != nil:
		b.Layout.transfer(b.Data, frame, offset, false)
	case len(b.Data) >= bulk.Uncached:
		bulk.Copy(b.Data[offset:], frame)
	default:
		copy(b.Data[offset:], frame)
	}
}

// transfer copies between packed bytes and their places in data, a row of blocks at a time.
func (l *Layout) transfer(data, packed []byte, offset int, pack bool) {
	for len(packed) > 0 {
		block, within := offset/l.Block, offset%l.Block
		count, size := min(l.Dims[0].Count-block%l.Dims[0].Count, len(packed)/l.Block), l.Block
		if within > 0 || count == 0 {
			count, size = 1, min(l.Block-within, len(packed))
		}
		at := within
		for _, d := range l.Dims {
			at += block % d.Count * d.Stride
			block /= d.Count
		}
		if pack {
			copyBlocks(packed, size, data[at:], l.Dims[0].Stride, size, count)
		} else {
			copyBlocks(data[at:], l.Dims[0].Stride, packed, size, size, count)
		}
		packed, offset = packed[count*size:], offset+count*size
	}
}

func copyBlocks(dst []byte, dstStride int, src []byte, srcStride, size, count int) {
	if size == 8 { // a column of float64, where a call for each block would be most of the cost
		for i := range count {
			*(*[8]byte)(dst[i*dstStride:]) = [8]byte(src[i*srcStride:])
		}
		return
	}
	for i := range count {
		copy(dst[i*dstStride:][:size], src[i*srcStride:])
	}
}
