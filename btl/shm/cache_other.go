//go:build !amd64 || race

package shm

const storesStayInOrder = false

func prefetchWrite([]byte) {}
