// Package bulk copies and compares the places of large buffers.
package bulk

import "unsafe"

// Uncached is the size from which a buffer is unlikely to be in the CPU's own cache.
const Uncached = 512 << 10

const (
	line = 64
	// maxCall bounds one call of assembly, which the runtime cannot preempt.
	maxCall = 256 << 10
)

// Copy is the built-in copy, for parts of a buffer of Uncached bytes or more. It fetches
// both sides ahead, and across pages, where the hardware stops. The built-in does not, and
// from 1 MiB on it writes past the cache, which takes twice as long if the data would have fitted.
func Copy(dst, src []byte) { byLines(dst, src, 0, copyLines) }

// Bypass is Copy to memory, past the caches. A distant CPU reads the data sooner from
// there than from this one's cache.
func Bypass(dst, src []byte) {
	byLines(dst, src, int(-Address(dst)%line), bypassLines)
}

// byLines gives whole lines to move, after a head.
func byLines(dst, src []byte, head int, move func(dst, src []byte)) {
	n := min(len(dst), len(src))
	if dst, src = dst[:n], src[:n]; n > head && !Overlap(dst, src) {
		copy(dst[:head], src)
		for dst, src = dst[head:], src[head:]; len(dst) >= line; dst, src = dst[n:], src[n:] {
			n = min(len(dst), maxCall) &^ (line - 1)
			move(dst[:n], src[:n])
		}
	}
	copy(dst, src)
}

// Address returns where b starts. It keeps nothing alive.
func Address(b []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b)))) }

// Overlap reports whether two slices share a byte.
func Overlap(a, b []byte) bool {
	x, y := Address(a), Address(b)
	return len(a) > 0 && len(b) > 0 && x < y+uint64(len(b)) && y < x+uint64(len(a))
}
