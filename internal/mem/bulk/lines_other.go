//go:build !amd64 || race

package bulk

// CanBypass says whether Bypass differs from a plain copy.
const CanBypass = false

func copyLines(dst, src []byte) { copy(dst, src) }

func bypassLines(dst, src []byte) { copy(dst, src) }

func drainStores() {}
