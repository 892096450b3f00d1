//go:build !amd64 || race

package shm

import "sync/atomic"

// publish is atomic, and so a fence by itself.
func publish(word *atomic.Uint64, value uint64) { word.Store(value) }

func fence(*atomic.Uint32) {}

func prefetchWrite([]byte) {}
