//go:build !portable

package hugepage

import (
	"bytes"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rankwire/rankwire/internal/mem/bulk"
	"golang.org/x/sys/unix"
)

const (
	hugePage = 2 << 20
	// These count how many times over a buffer's huge pages have been carried. The request
	// is repeated because Go splits a huge page when it returns a part of it.
	firstCollapse = 64
	nextCollapse  = 1024
	// The kernel refuses while a peer is in the middle of a copy.
	collapseTries = 16
	// maxGrowth bounds the resident memory that all of a Mover's moves add, by filling huge pages up.
	maxGrowth = 8 << 20
)

// Mover takes one call at a time. The zero Mover moves nothing.
type Mover struct {
	allowed      bool
	enabled      sync.Once
	busy, closed atomic.Bool
	working      sync.WaitGroup
	grown        int64       // only the move that is under way touches it
	buffers      [64]traffic // by their first huge page
}

type traffic struct {
	start   uint64
	carried int64
}

// Enable has no effect under the administrator's "never", which MADV_COLLAPSE would ignore.
func (h *Mover) Enable() {
	h.enabled.Do(func() {
		setting, err := os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled")
		h.allowed = err == nil && !bytes.Contains(setting, []byte("[never]")) && os.Getpagesize() == smallPage
	})
}

// Note counts a transfer of buf, and may start to move it.
func (h *Mover) Note(buf []byte) {
	if start, end := h.count(buf); start < end {
		h.working.Go(func() { h.collapse(start, end) })
	}
}

// Close ends the move that is under way.
func (h *Mover) Close() {
	h.closed.Store(true)
	h.working.Wait()
}

// count returns the range that is due to move, which is mostly empty.
func (h *Mover) count(buf []byte) (start, end uint64) {
	start, end = bulk.Address(buf)&^(hugePage-1), (bulk.Address(buf)+uint64(len(buf))+hugePage-1)&^(hugePage-1)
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
func (h *Mover) collapse(start, end uint64) {
	defer h.busy.Store(false)
	pagemap, _ := os.Open("/proc/self/pagemap") // missing takes nil
	defer pagemap.Close()
	for ; start < end && !h.closed.Load(); start += hugePage {
		if growth := missing(pagemap, start); h.grown+growth <= maxGrowth && h.collapseOne(start) {
			h.grown += growth
		}
	}
}

// collapseOne reports whether the page has moved. If not, copies are just as slow as before.
func (h *Mover) collapseOne(start uint64) bool {
	for tries := 1; ; tries++ {
		_, _, errno := unix.Syscall(unix.SYS_MADVISE, uintptr(start), hugePage, unix.MADV_COLLAPSE)
		if !errors.Is(errno, unix.EAGAIN) || tries == collapseTries || h.closed.Load() {
			return errno == 0
		}
		time.Sleep(time.Millisecond)
	}
}
