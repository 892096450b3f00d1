//go:build !race

package bulk

// CanBypass says whether Bypass differs from a plain copy.
const CanBypass = true

// StoresInOrder says that any store is one which earlier ones cannot pass.
const StoresInOrder = true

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

// drainStores keeps the stores of bypassLines, which are not ordered, before any that follow.
func drainStores()
