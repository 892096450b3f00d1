//go:build !race

package shm

// storesStayInOrder says that any store is one which earlier ones cannot pass.
const storesStayInOrder = true

// prefetchWrite starts to fetch the cache lines of b, which is not empty.
//
//go:noescape
func prefetchWrite(b []byte)
