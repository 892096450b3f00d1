//go:build !race

package bulk

// copyLines is not inlined, so that its prologue yields if the runtime has asked.
//
//go:noinline
func copyLines(dst, src []byte) { copyAhead(&dst[0], &src[0], len(dst)) }

//go:noescape
func copyAhead(dst, src *byte, n int)
