package layout

import "unsafe"

// copyBlocks copies count blocks of size bytes, each side's a stride apart. For small
// blocks, a call of copy would be most of the cost.
func copyBlocks(dst []byte, dstStride int, src []byte, srcStride, size, count int) {
	// The unsafe loops rely on these checks of the first and the last block.
	last := count - 1
	_, _ = dst[last*dstStride:][size-1], src[last*srcStride:][size-1]
	to, from := unsafe.Pointer(&dst[0]), unsafe.Pointer(&src[0])
	switch size {
	case 4:
		copyEach[[4]byte](to, dstStride, from, srcStride, count)
	case 8:
		copyEach[[8]byte](to, dstStride, from, srcStride, count)
	case 16:
		copyEach[[16]byte](to, dstStride, from, srcStride, count)
	default:
		for i := range count {
			copy(dst[i*dstStride:][:size], src[i*srcStride:])
		}
	}
}

func copyEach[Block [4]byte | [8]byte | [16]byte](dst unsafe.Pointer, dstStride int, src unsafe.Pointer, srcStride, count int) {
	for to, from := 0, 0; count > 0; to, from, count = to+dstStride, from+srcStride, count-1 {
		*(*Block)(unsafe.Add(dst, to)) = *(*Block)(unsafe.Add(src, from))
	}
}
