//go:build !race

package shm

import (
	"sync/atomic"
	"unsafe"
)

// publish is a store that earlier ones cannot pass, which on amd64 is any store. An
// atomic one would ask for the cache line a second time, since the polling reader takes
// it away as soon as the payload has landed.
func publish(word *atomic.Uint64, value uint64) { *(*uint64)(unsafe.Pointer(word)) = value }

// fence keeps later loads from passing a publish.
func fence(private *atomic.Uint32) { private.Add(1) }

// prefetchWrite starts to fetch the cache lines of b, which is not empty.
//
//go:noescape
func prefetchWrite(b []byte)
