//go:build !race

package shm

import "unsafe"

// storesStayInOrder says that any store is one which earlier ones cannot pass.
const storesStayInOrder = true

// prefetchWrite starts to take the cache lines of n bytes, and at least one, away from other CPUs.
//
//go:noescape
func prefetchWrite(at unsafe.Pointer, n uint64)

// prefetchRead starts to fetch them.
//
//go:noescape
func prefetchRead(at unsafe.Pointer, n uint64)
