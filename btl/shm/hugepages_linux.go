package shm

import (
	"bytes"
	"errors"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// The kernel looks up and pins each page that it copies between processes, which with
// small pages takes as long as the copy. So once a buffer has lost about as much time
// as the move costs, the kernel is asked to move it to huge pages. Its address and its
// contents stay the same.

const (
	hugePage = 2 << 20
	// These count how many times over a buffer's huge pages have been carried. The request
	// is repeated because Go splits a huge page when it returns a part of it.
	firstCollapse = 64
	nextCollapse  = 1024
	// The kernel refuses while a peer is in the middle of a copy.
	collapseTries = 16
)

type hugePages struct {
	allowed bool
	busy    atomic.Bool
	buffers [64]traffic // by their first huge page
}

type traffic struct {
	start   uint64
	carried int64
}

// hugePagesAllowed looks for the administrator's "never", which MADV_COLLAPSE would ignore.
func hugePagesAllowed() bool {
	setting, err := os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled")
	return err == nil && !bytes.Contains(setting, []byte("[never]")) && os.Getpagesize() == 4096
}

// count notes a transfer of buf. If a move is due, it returns the range, which is otherwise empty.
func (h *hugePages) count(buf []byte) (start, end uint64) {
	start, end = addressOf(buf)&^(hugePage-1), (addressOf(buf)+uint64(len(buf))+hugePage-1)&^(hugePage-1)
	t := &h.buffers[start/hugePage%uint64(len(h.buffers))]
	if t.start != start {
		*t = traffic{start: start}
	}
	span := int64(end - start)
	if t.carried += int64(len(buf)); !h.allowed || t.carried <= firstCollapse*span || h.busy.Swap(true) {
		return 0, 0
	}
	t.carried -= nextCollapse * span
	return start, end
}

// collapse has a goroutine of its own, since the kernel may first have to compact memory.
func (m *module) collapse(start, end uint64) {
	defer m.huge.busy.Store(false)
	for tries := 1; start < end && !m.closed(); tries++ {
		_, _, errno := unix.Syscall(unix.SYS_MADVISE, uintptr(start), hugePage, unix.MADV_COLLAPSE)
		if errors.Is(errno, unix.EAGAIN) && tries < collapseTries {
			time.Sleep(time.Millisecond)
		} else { // after any other failure, copies are just as slow as before
			start, tries = start+hugePage, 0
		}
	}
}
