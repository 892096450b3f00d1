//go:build !race

package bulk

// copyLines is not inlined, so that its prologue yields if the runtime has asked.
//
//go:noinline
func copyLines(dst, src []byte) { copyAhead(&dst[0], &src[0], len(dst)) }

//go:noescape
func copyAhead(dst, src *byte, n int)

// bypassLines is copyLines to a dst that starts on a line.
//
//go:noinline
func bypassLines(dst, src []byte) { copyAround(&dst[0], &src[0], len(dst)) }

//go:noescape
func copyAround(dst, src *byte, n int)
