//go:build !portable

package shm

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/bulk"
	"github.com/rankwire/rankwire/internal/mem/segment"
	"golang.org/x/sys/unix"
)

// The key of a buffer in a lasting segment also names the segment. A peer maps that on
// first use, and from then on RDMA is a plain copy. Where it cannot, the kernel copies.

// lasting is the part of a key that names a segment, which lies at base in its owner.
type lasting struct{ base, size, inode, fd uint64 }

const lastingSize = 32

func (l lasting) appendTo(key []byte) []byte {
	for _, field := range [...]uint64{l.base, l.size, l.inode, l.fd} {
		key = binary.LittleEndian.AppendUint64(key, field)
	}
	return key
}

func readLasting(b []byte) lasting {
	le := binary.LittleEndian
	return lasting{le.Uint64(b), le.Uint64(b[8:]), le.Uint64(b[16:]), le.Uint64(b[24:])}
}

func (l lasting) holds(address uint64, n int) bool {
	return address-l.base < l.size && uint64(n) <= l.size-(address-l.base)
}

func (m *module) Keep(s btl.Segment) error {
	var stat unix.Stat_t
	if err := unix.Fstat(s.FD, &stat); err != nil {
		return fmt.Errorf("shm: fstat of a segment: %w", err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	kept := append(slices.Clone(*m.kept.Load()), lasting{bulk.Address(s.Data), uint64(len(s.Data)), stat.Ino, uint64(s.FD)})
	m.kept.Store(&kept)
	return nil
}

func (m *module) Forget(s btl.Segment) {
	m.mu.Lock()
	defer m.mu.Unlock()
	kept := slices.DeleteFunc(slices.Clone(*m.kept.Load()), func(l lasting) bool { return l.base == bulk.Address(s.Data) })
	m.kept.Store(&kept)
	m.mailbox.forgotten.Add(1)
}

// view returns our mapping of n bytes at a peer's address, or nil.
func (ep *endpoint) view(l lasting, address uint64, n int) []byte {
	if forgotten := ep.peerMailbox.forgotten.Load(); forgotten != ep.forgotten && !ep.m.copies.uses(ep) {
		ep.forgotten = forgotten
		ep.dropViews()
	}
	memory, known := ep.views[l]
	if !known {
		// Nil says as much as the error.
		memory, _ = segment.Attach(segment.Ref{PID: int32(ep.pid), FD: int32(l.fd), Inode: l.inode, Size: int64(l.size)})
		ep.views[l] = memory
	}
	if memory == nil || !l.holds(address, n) {
		return nil
	}
	return memory[address-l.base:][:n]
}

func (ep *endpoint) dropViews() {
	for _, memory := range ep.views {
		unmap(memory)
	}
	clear(ep.views)
}
