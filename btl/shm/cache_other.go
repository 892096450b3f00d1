//go:build !amd64 || race

package shm

import "unsafe"

const storesStayInOrder = false

func prefetchWrite(unsafe.Pointer, uint64) {}
func prefetchRead(unsafe.Pointer, uint64)  {}
