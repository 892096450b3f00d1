//go:build !portable

package shm

import (
	"fmt"

	"github.com/rankwire/rankwire/internal/mem/segment"
	"golang.org/x/sys/unix"
)

func newSegment(size int) (int, error) { return segment.Create("rankwire", size) }

// mapSegment checks the size first, since touching a page past the end is a crash.
func mapSegment(fd, size int) ([]byte, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return nil, fmt.Errorf("fstat of a segment: %w", err)
	}
	if stat.Size != int64(size) {
		return nil, fmt.Errorf("a segment has %d bytes, not %d", stat.Size, size)
	}
	return segment.Map(fd, size)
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
		if fd >= 0 {
			_ = unix.Close(fd) // nothing is buffered
		}
	}
}
