package rma

import (
	"bytes"
	"runtime"
	"sync/atomic"
	"unsafe"
)

const (
	wordSize = 8
	// headerSize keeps the locks off the cache lines of the elements.
	headerSize = 128
)

type header struct {
	lock, claim atomic.Uint64 // see lockword.go
	tickets     atomic.Uint32
	guard       atomic.Uint32 // 1 + the rank that is updating elements which no word can hold
}

// partSize returns how much memory a part with so many bytes of elements needs.
func partSize(bytes int) int { return headerSize + (bytes+wordSize-1)&^(wordSize-1) }

// part is one rank's memory in a window: a header, and then the elements. The unsafe casts
// rely on it starting on a page, and on its length being a multiple of 8.
type part []byte

func (p part) header() *header { return (*header)(unsafe.Pointer(&p[0])) }

// bytes returns n bytes of the elements.
func (p part) bytes(at, n int) []byte { return p[headerSize+at:][:n:n] }

// fence makes this goroutine's stores visible before what it does next.
func fence() { new(atomic.Uint32).Add(0) }

// fetchAdd is for an integer of 4 or 8 bytes.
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
func (w *Window) update(p part, a *access, change change) error {
	at, n, old := a.at, a.size, a.result
	if wordSize%w.size != 0 {
		return w.updateGuarded(p, p.bytes(at, n), old, change)
	}
	var scratch uint64
	value := unsafe.Slice((*byte)(unsafe.Pointer(&scratch)), wordSize)
	for from := 0; from < n; {
		within := (at + from) % wordSize
		word, part := (*atomic.Uint64)(unsafe.Pointer(&p[headerSize+at+from-within])), value[within:min(wordSize, within+n-from)]
		for swapped := false; !swapped; {
			before := word.Load()
			if scratch = before; old != nil {
				copy(old[from:], part)
			}
			change(part, from)
			swapped = word.CompareAndSwap(before, scratch)
		}
		from += len(part)
	}
	return nil
}

func (w *Window) updateGuarded(p part, value, old []byte, change change) error {
	guard := &p.header().guard
	for tries := 1; !guard.CompareAndSwap(0, uint32(w.c.Rank)+1); tries++ {
		if holder := guard.Load(); holder != 0 && tries%64 == 0 {
			if err := w.c.PML.Lost(int(holder) - 1); err != nil {
				return err
			}
		}
		runtime.Gosched()
	}
	copy(old, value)
	change(value, 0)
	guard.Store(0)
	return nil
}

// swapIfEqual is the change of a compare-and-swap, which compares bits.
func swapIfEqual(expected, replacement []byte) change {
	return func(value []byte, _ int) {
		if bytes.Equal(value, expected) {
			copy(value, replacement)
		}
	}
}
