package shm

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// newSegment returns an anonymous file of zeros. Pages are only used once touched.
func newSegment(size int) (int, error) {
	fd, err := unix.MemfdCreate("rankwire", unix.MFD_CLOEXEC)
	if err != nil {
		return -1, fmt.Errorf("memfd_create: %w", err)
	}
	if err := unix.Ftruncate(fd, int64(size)); err != nil {
		closeFDs(fd)
		return -1, fmt.Errorf("sizing a segment to %d bytes: %w", size, err)
	}
	return fd, nil
}

// mapSegment checks the size first, since touching a page past the end is a crash.
func mapSegment(fd, size int) ([]byte, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return nil, fmt.Errorf("fstat of a segment: %w", err)
	}
	if stat.Size != int64(size) {
		return nil, fmt.Errorf("a segment has %d bytes, not %d", stat.Size, size)
	}
	memory, err := unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes: %w", size, err)
	}
	return memory, nil
}

func unmap(segments ...[]byte) {
	for _, s := range segments {
		if s != nil {
			_ = unix.Munmap(s) // only fails for memory that was not mapped
		}
	}
}

func closeFDs(fds ...int) {
	for _, fd := range fds {
		_ = unix.Close(fd) // nothing is buffered
	}
}
