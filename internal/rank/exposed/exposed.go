// Package exposed is one rank's part of a window. Ranks of its host use it directly,
// and its owner does the same on behalf of the others, so all share the same atomics.
//
// The unsafe casts rely on the memory starting on a page, and on its length being a
// multiple of 8.
package exposed

import (
	"bytes"
	"runtime"
	"sync/atomic"
	"unsafe"
)

const (
	wordSize = 8
	// HeaderSize keeps the locks off the cache lines of the elements.
	HeaderSize = 128
)

type header struct {
	lock  atomic.Uint64
	guard atomic.Uint32 // 1 + the rank that is updating elements which no word can hold
}

// Size returns how much memory a part with so many bytes of elements needs.
func Size(bytes int) int { return HeaderSize + (bytes+wordSize-1)&^(wordSize-1) }

// Part is a header, and then the elements.
type Part []byte

func (p Part) header() *header { return (*header)(unsafe.Pointer(&p[0])) }

// Bytes returns n bytes of the elements.
func (p Part) Bytes(at, n int) []byte { return p[HeaderSize+at:][:n:n] }

// Fence makes this goroutine's stores visible before what it does next.
func (p Part) Fence() { p.header().guard.Add(0) }

// Change turns the old value of some elements into the new one. It may be called more
// than once. From is their offset in the operand.
type Change func(value []byte, from int)

// Updater applies changes atomically, element by element.
type Updater struct {
	Rank, ElementSize int
	// Lost returns an error if a rank is dead.
	Lost func(rank int) error
}

// Update changes n bytes at an offset. If old is not nil, it gets their previous value.
func (u *Updater) Update(p Part, at, n int, old []byte, change Change) error {
	if wordSize%u.ElementSize != 0 {
		return u.updateGuarded(p, p.Bytes(at, n), old, change)
	}
	var scratch uint64
	value := unsafe.Slice((*byte)(unsafe.Pointer(&scratch)), wordSize)
	for from := 0; from < n; {
		within := (at + from) % wordSize
		word, part := (*atomic.Uint64)(unsafe.Pointer(&p[HeaderSize+at+from-within])), value[within:min(wordSize, within+n-from)]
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

func (u *Updater) updateGuarded(p Part, value, old []byte, change Change) error {
	guard := &p.header().guard
	for tries := 1; !guard.CompareAndSwap(0, uint32(u.Rank)+1); tries++ {
		if holder := guard.Load(); holder != 0 && tries%64 == 0 {
			if err := u.Lost(int(holder) - 1); err != nil {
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

// Swap is the Change of a compare-and-swap, which compares bits.
func Swap(expected, replacement []byte) Change {
	return func(value []byte, _ int) {
		if bytes.Equal(value, expected) {
			copy(value, replacement)
		}
	}
}
