package rma

import (
	"bytes"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/rankwire/rankwire/internal/mem/bulk"
)

const (
	wordSize, halfWord = 8, 4
	// headerSize keeps the locks off the cache lines of the elements.
	headerSize = 128
)

type header struct {
	lock, claim atomic.Uint64 // see lockword.go
	tickets     atomic.Uint32
	guard       atomic.Uint32 // 1 + the rank that is updating elements which no word can hold
	_           [headerSize/2 - 24]byte
	gate        gate // on a cache line that waiters for the lock leave alone
}

// partSize returns how much memory a part with so many bytes of elements needs.
func partSize(bytes int) int { return headerSize + (bytes+wordSize-1)&^(wordSize-1) }

// part is one rank's memory in a window. The elements may have any alignment, which is the
// same in every mapping, and no byte beyond them is touched.
type part struct {
	header *header
	data   []byte
}

// partIn returns the part that fills a segment: a header, and then the elements. The cast
// relies on the memory starting on a page.
func partIn(memory []byte) part {
	return part{(*header)(unsafe.Pointer(&memory[0])), memory[headerSize:]}
}

// bytes returns n bytes of the elements.
func (p part) bytes(at, n int) []byte { return p.data[at:][:n:n] }

// isAligned reports whether b starts at a multiple of a power of two.
func isAligned(b []byte, to int) bool { return bulk.Address(b)&uint64(to-1) == 0 }

// fence makes this goroutine's stores visible before what it does next.
func fence() { new(atomic.Uint32).Add(0) }

// fetchAdd is for an aligned integer of 4 or 8 bytes.
func fetchAdd(value []byte, operand uint64) (old uint64) {
	if len(value) == 4 {
		return uint64((*atomic.Uint32)(unsafe.Pointer(&value[0])).Add(uint32(operand)) - uint32(operand))
	}
	return (*atomic.Uint64)(unsafe.Pointer(&value[0])).Add(operand) - operand
}

// change turns the old value of some elements into the new one. It may be called more
// than once. From is their offset in the operand.
type change func(value []byte, from int)

// update changes the elements of an access atomically, one by one. Its result, if any, gets their old value.
//
// An element that lies in an aligned word or half word, all of which is in the part, is changed by
// a compare-and-swap. Any other is changed under the guard. So all ranks treat an element alike.
// The elements of a Mixed window have no fixed places, so it always takes the guard.
func (w *Window) update(p part, a *access, change change) error {
	if w.mixed != nil || wordSize%w.size != 0 || !isAligned(p.data, w.size) {
		return w.updateGuarded(p, a, 0, a.size, change)
	}
	var scratch uint64 // on the supported CPUs, a half word is its first bytes
	value, old := unsafe.Slice((*byte)(unsafe.Pointer(&scratch)), wordSize), a.result
	for from := 0; from < a.size; {
		if rest := p.bytes(a.at+from, a.size-from); len(rest) >= wordSize && isAligned(rest, wordSize) {
			words := unsafe.Slice((*atomic.Uint64)(unsafe.Pointer(&rest[0])), len(rest)/wordSize)
			for i := 0; i < len(words); {
				before := words[i].Load()
				if scratch = before; old != nil {
					le.PutUint64(old[from:], before)
				}
				if change(value, from); words[i].CompareAndSwap(before, scratch) {
					i, from = i+1, from+wordSize
				}
			}
			continue
		}
		within := int(bulk.Address(p.data[a.at+from:]) % halfWord)
		start, piece := a.at+from-within, value[within:min(halfWord, within+a.size-from)]
		if start < 0 || start+halfWord > len(p.data) {
			if err := w.updateGuarded(p, a, from, len(piece), change); err != nil {
				return err
			}
			from += len(piece)
			continue
		}
		half := (*atomic.Uint32)(unsafe.Pointer(&p.data[start]))
		before := half.Load()
		if scratch = uint64(before); old != nil {
			copy(old[from:], piece)
		}
		if change(piece, from); half.CompareAndSwap(before, uint32(scratch)) {
			from += len(piece)
		}
	}
	return nil
}

// updateGuarded is update for n bytes from an offset in the access.
func (w *Window) updateGuarded(p part, a *access, from, n int, change change) error {
	guard := &p.header.guard
	for tries := 1; !guard.CompareAndSwap(0, uint32(w.c.Rank)+1); tries++ {
		if holder := guard.Load(); holder != 0 && tries%64 == 0 {
			if err := w.c.PML.Lost(int(holder) - 1); err != nil {
				return err
			}
			time.Sleep(time.Microsecond) // the holder may need this CPU
		}
		runtime.Gosched()
	}
	w.showOrder()
	value := p.bytes(a.at+from, n)
	if a.result != nil {
		copy(a.result[from:], value)
	}
	change(value, from)
	w.showOrder()
	guard.Store(0)
	return nil
}

// showOrder follows the taking of a lock or the guard, and precedes its release. The race
// detector watches elements on the heap, but cannot see the header that keeps their users apart.
func (w *Window) showOrder() {
	if !w.targets[w.c.Rank].mapped {
		w.order.Add(1)
	}
}

// swapIfEqual is the change of a compare-and-swap, which compares bits.
func swapIfEqual(expected, replacement []byte) change {
	return func(value []byte, _ int) {
		if bytes.Equal(value, expected) {
			copy(value, replacement)
		}
	}
}
