//go:build !linux

package btltest

import "testing"

// descriptors is always 0: only Linux is checked for leaked files.
func descriptors(*testing.T) int { return 0 }

func untouched(_ *testing.T, n int) []byte { return make([]byte, n) }
