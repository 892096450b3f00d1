package layout

import (
	"slices"
	"unsafe"
)

// List is blocks at any places. It never changes.
type List struct {
	offsets []int
	block   int   // the length of each, unless there are ends
	ends    []int // of each in the packed form
	span    int   // no block reaches past it, which the unsafe loops rely on
}

// minRun is the mean length of adjacent blocks from which copying them at once is quicker.
const minRun = 64

// Indexed returns the layout of blocks of one length at offsets from 0 on, of which there is at least one.
// It is nil if they are all adjacent, in order.
func Indexed[D Dim](block int, offsets []int) *Layout[D] {
	runs := 1
	for i := 1; i < len(offsets); i++ {
		if offsets[i] != offsets[i-1]+block {
			runs++
		}
	}
	list := &List{offsets: offsets, block: block, span: slices.Max(offsets) + block}
	switch {
	case runs == 1 && offsets[0] == 0:
		return nil
	case runs < len(offsets) && len(offsets)*block >= runs*minRun:
		list.offsets, list.ends = make([]int, 0, runs), make([]int, 0, runs)
		for i, offset := range offsets {
			if i == 0 || offset != offsets[i-1]+block {
				list.offsets, list.ends = append(list.offsets, offset), append(list.ends, 0)
			}
			list.ends[len(list.ends)-1] = (i + 1) * block
		}
	}
	return &Layout[D]{List: list}
}

// Listed returns the layout of blocks at offsets from 0 on, each of which ends somewhere in the
// packed form. There is at least one, and none is empty.
func Listed[D Dim](offsets, ends []int) *Layout[D] {
	list, alike := &List{offsets: offsets, ends: ends}, true
	for i, offset := range offsets {
		start, end := list.bounds(i)
		list.span, alike = max(list.span, offset+end-start), alike && end-start == ends[0]
	}
	if alike {
		list.block, list.ends = ends[0], nil
	}
	return &Layout[D]{List: list}
}

func (l *List) size() int {
	if l.ends != nil {
		return l.ends[len(l.ends)-1]
	}
	return len(l.offsets) * l.block
}

// bounds returns where block i starts and ends in the packed form.
func (l *List) bounds(i int) (start, end int) {
	switch {
	case l.ends == nil:
		return i * l.block, (i + 1) * l.block
	case i == 0:
		return 0, l.ends[0]
	}
	return l.ends[i-1], l.ends[i]
}

// find returns the block that holds an offset of the packed form.
func (l *List) find(offset int) int {
	if l.ends == nil {
		return offset / l.block
	}
	i, _ := slices.BinarySearch(l.ends, offset+1)
	return i
}

// move copies between buf and its packed form from an offset on, and returns where that ends.
func (l *List) move(packed, buf []byte, offset int, pack bool) int {
	_ = buf[l.span-1]
	for i := l.find(offset); len(packed) > 0; i++ {
		start, end := l.bounds(i)
		n := min(end-offset, len(packed))
		if l.ends == nil && n == l.block {
			whole := len(packed) / l.block
			l.moveWhole(packed, buf, l.offsets[i:][:whole], pack)
			n, i = whole*l.block, i+whole-1
		} else if place := buf[l.offsets[i]+offset-start:][:n]; pack {
			copy(packed, place)
		} else {
			copy(place, packed)
		}
		packed, offset = packed[n:], offset+n
	}
	return offset
}

func (l *List) moveWhole(packed, buf []byte, offsets []int, pack bool) {
	switch size := l.block; size {
	case 4:
		moveEach[[4]byte](packed, buf, offsets, pack)
	case 8:
		moveEach[[8]byte](packed, buf, offsets, pack)
	case 16:
		moveEach[[16]byte](packed, buf, offsets, pack)
	case 24:
		moveEach[[24]byte](packed, buf, offsets, pack)
	default:
		for i, offset := range offsets {
			if pack {
				copy(packed[i*size:][:size], buf[offset:])
			} else {
				copy(buf[offset:][:size], packed[i*size:])
			}
		}
	}
}

func moveEach[Block [4]byte | [8]byte | [16]byte | [24]byte](packed, buf []byte, offsets []int, pack bool) {
	blocks, base := unsafe.Slice((*Block)(unsafe.Pointer(&packed[0])), len(offsets)), unsafe.Pointer(&buf[0])
	if pack {
		for i, offset := range offsets {
			blocks[i] = *(*Block)(unsafe.Add(base, offset))
		}
		return
	}
	for i, offset := range offsets {
		*(*Block)(unsafe.Add(base, offset)) = blocks[i]
	}
}
