// Package bulk copies and compares the places of large buffers.
package bulk

import (
	"unsafe"

	"github.com/klauspost/cpuid/v2"
)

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
func Copy(dst, src []byte) {
	n := min(len(dst), len(src))
	dst, src = dst[:n], src[:n]
	for apart := !Overlap(dst, src); apart && len(dst) >= line; dst, src = dst[n:], src[n:] {
		n = min(len(dst), maxCall) &^ (line - 1)
		copyLines(dst[:n], src[:n])
	}
	copy(dst, src)
}

// Pass is Copy to a small buffer that another CPU has been reading. On AMD the built-in is
// faster there, since its string instruction overwrites lines without fetching them.
func Pass(dst, src []byte) {
	if cpuid.CPU.VendorID == cpuid.AMD {
		copy(dst, src)
	} else {
		Copy(dst, src)
	}
}

// Overlap reports whether two slices share a byte.
func Overlap(a, b []byte) bool {
	x, y := uintptr(unsafe.Pointer(unsafe.SliceData(a))), uintptr(unsafe.Pointer(unsafe.SliceData(b)))
	return len(a) > 0 && len(b) > 0 && x < y+uintptr(len(b)) && y < x+uintptr(len(a))
}
