// Package bulk copies and compares the places of large buffers.
package bulk

import (
	"unsafe"

	"github.com/klauspost/cpuid/v2"
)

var (
	// L1 is the size of a CPU's first data cache.
	L1 = cacheSize(cpuid.CPU.Cache.L1D, 32<<10)
	// Uncached is that of its second: a larger buffer is unlikely to be in either.
	Uncached = cacheSize(cpuid.CPU.Cache.L2, 512<<10)
)

// cacheSize stays near the usual one, since some CPUs do not tell and some virtual machines exaggerate.
func cacheSize(told, usual int) int {
	if told <= 0 {
		return usual
	}
	return min(max(told, usual/2), 4*usual)
}

const (
	line = 64
	// maxCall bounds one call of assembly, which the runtime cannot preempt.
	maxCall = 256 << 10
)

// Copy is the built-in copy, for parts of a buffer of Uncached bytes or more. It fetches
// both sides ahead, and across pages, where the hardware stops. The built-in does not, and
// from 1 MiB on it writes past the cache, which takes twice as long if the data would have fitted.
func Copy(dst, src []byte) {
	n := min(len(dst), len(src))
	if dst, src = dst[:n], src[:n]; !Overlap(dst, src) {
		dst, src = byLines(dst, src, copyLines)
	}
	copy(dst, src)
}

// Bypass copies src to memory, past the caches. A distant CPU reads the data sooner from
// there than from this one's cache. It writes whole lines, so dst starts on one and has
// room for src to be padded with zeros.
func Bypass(dst, src []byte) {
	if dst, src = byLines(dst, src, bypassLines); len(src) > 0 {
		var last [line]byte
		copy(last[:], src)
		bypassLines(dst[:line], last[:])
	}
	drainStores()
}

// byLines gives the whole lines of src to move, and returns what is left.
func byLines(dst, src []byte, move func(dst, src []byte)) (_, _ []byte) {
	for len(src) >= line {
		n := min(len(src), maxCall) &^ (line - 1)
		move(dst[:n], src[:n])
		dst, src = dst[n:], src[n:]
	}
	return dst, src
}

// Address returns where b starts. It keeps nothing alive.
func Address(b []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b)))) }

// Overlap reports whether two slices share a byte.
func Overlap(a, b []byte) bool {
	x, y := Address(a), Address(b)
	return len(a) > 0 && len(b) > 0 && x < y+uint64(len(b)) && y < x+uint64(len(a))
}
