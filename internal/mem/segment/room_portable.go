//go:build unix && (!linux || portable)

package segment

import (
	"fmt"
	"syscall"
)

// checkRoom asks the system first, since the heap ends the process if it is refused.
func checkRoom(size int) error {
	trial, err := syscall.Mmap(-1, 0, max(size, 1), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	if err != nil {
		return fmt.Errorf("%d bytes are more than this host's memory or the process's limits allow: %w", size, err)
	}
	return syscall.Munmap(trial)
}
