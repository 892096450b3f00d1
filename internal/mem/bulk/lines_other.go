//go:build !amd64 || race

package bulk

// CanBypass says whether Bypass differs from a plain copy.
const CanBypass = false

// StoresInOrder says that any store is one which earlier ones cannot pass.
const StoresInOrder = false

func copyLines(dst, src []byte) { copy(dst, src) }

func bypassLines(dst, src []byte) { copy(dst, src) }

func drainStores() {}
