//go:build !race

package shm

import "unsafe"

// prefetchWrite starts to take the cache lines of n bytes, and at least one, away from other CPUs.
//
//go:noescape
func prefetchWrite(at unsafe.Pointer, n uint64)

// prefetchRead starts to fetch them.
//
//go:noescape
func prefetchRead(at unsafe.Pointer, n uint64)
