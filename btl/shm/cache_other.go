//go:build !amd64 || race

package shm

import "unsafe"

func prefetchWrite(unsafe.Pointer, uint64) {}
func prefetchRead(unsafe.Pointer, uint64)  {}
