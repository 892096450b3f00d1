package pml

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rankwire/rankwire/internal/mem/bulk"
)

// pendingBuffers lets Config.Strict find receives that overlap. A receive is pending until the program knows of its end.
type pendingBuffers struct {
	sorted  []pendingBuffer // by start. Some are no longer pending
	longest uint64
	sweepAt int
}

type pendingBuffer struct {
	extent
	r    *request
	note *note // tells this use of r from later ones
}

type extent struct{ start, end uint64 }

func (b pendingBuffer) isStale() bool {
	r := b.r
	return r.note != b.note || r.freed || r.state == ended && (r.watch != nil || r.result.Err != nil)
}

// add reports a fault if r overlaps another.
func (t *pendingBuffers) add(r *request) {
	if len(t.sorted) >= t.sweepAt {
		t.sorted, t.longest = slices.DeleteFunc(t.sorted, pendingBuffer.isStale), 0
		for _, b := range t.sorted {
			t.longest = max(t.longest, b.end-b.start)
		}
		t.sweepAt = 2*len(t.sorted) + 16
	}
	start := bulk.Address(r.buf.Data)
	own := pendingBuffer{extent{start, start + uint64(len(r.buf.Data))}, r, r.note}
	for _, other := range t.sorted[t.index(start-min(t.longest, start)):t.index(own.end)] {
		if other.end > start && !other.isStale() && intersect(r.buf.extents(), other.r.buf.extents()) {
			r.fault(fmt.Sprintf("its buffer overlaps that of a receive that is still pending, from %v", other.note.origin))
			break
		}
	}
	t.sorted, t.longest = slices.Insert(t.sorted, t.index(start), own), max(t.longest, own.end-start)
}

func (t *pendingBuffers) index(start uint64) int {
	i, _ := slices.BinarySearchFunc(t.sorted, start, func(b pendingBuffer, start uint64) int { return cmp.Compare(b.start, start) })
	return i
}

// extents returns the addresses of a buffer's blocks, in order.
func (b *Buffer) extents() (all []extent) {
	base := bulk.Address(b.Data)
	if b.Layout == nil {
		return []extent{{base, base + uint64(len(b.Data))}}
	}
	for offset, length := range b.layout().Blocks() {
		all = append(all, extent{base + uint64(offset), base + uint64(offset+length)})
	}
	slices.SortFunc(all, func(a, b extent) int { return cmp.Compare(a.start, b.start) })
	return all
}

func intersect(a, b []extent) bool {
	for len(a) > 0 && len(b) > 0 {
		switch {
		case a[0].end <= b[0].start:
			a = a[1:]
		case b[0].end <= a[0].start:
			b = b[1:]
		default:
			return true
		}
	}
	return false
}
