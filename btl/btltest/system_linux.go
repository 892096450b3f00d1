//go:build !portable

package btltest

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// descriptors counts the process's open files.
func descriptors(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	return len(entries)
}

// untouched returns n bytes that cost no memory until they are used.
func untouched(t *testing.T, n int) []byte {
	buf, err := syscall.Mmap(-1, 0, n, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON|syscall.MAP_NORESERVE)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, syscall.Munmap(buf)) })
	return buf
}
