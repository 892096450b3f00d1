//go:build !linux || portable

package btltest

import (
	"os"
	"testing"
)

// descriptors counts the process's open files, where the system lists them.
func descriptors(*testing.T) int {
	entries, _ := os.ReadDir("/dev/fd")
	return len(entries)
}

func untouched(_ *testing.T, n int) []byte { return make([]byte, n) }
