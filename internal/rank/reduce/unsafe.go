package reduce

import "unsafe"

// elements views the operands of a Func as slices of one length. It panics if a or
// b is shorter than dst.
//
// Invariant: T holds no pointers, so any bytes are a valid T and the collector
// need not know. amd64 and arm64 load and store a T at any alignment.
func elements[T any](dst, a, b []byte) (d, x, y []T) {
	var element T
	n := len(dst) / int(unsafe.Sizeof(element))
	if n == 0 {
		return nil, nil, nil
	}
	_, _ = a[len(dst)-1], b[len(dst)-1]
	return unsafe.Slice((*T)(unsafe.Pointer(&dst[0])), n),
		unsafe.Slice((*T)(unsafe.Pointer(&a[0])), n),
		unsafe.Slice((*T)(unsafe.Pointer(&b[0])), n)
}

// canonical replaces any NaN by the one with all bits set.
func canonical[T ordered](v T) T {
	if isNaN(v) {
		ones := ^uint64(0)
		return *(*T)(unsafe.Pointer(&ones)) // no T is wider
	}
	return v
}
