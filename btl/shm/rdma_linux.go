package shm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unsafe"

	"github.com/rankwire/rankwire/btl"
	"golang.org/x/sys/unix"
)

// A key is a region's address and length, so registering costs nothing. The
// address stays good because the engine pins a buffer while it is registered.

const (
	keySize = 16
	maxRDMA = math.MaxInt32 &^ 0xfff
	// copyStep bounds one system call, during which the engine's lock is held
	// and the goroutine cannot be preempted.
	copyStep = 512 << 10
)

func addressOf(b []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b)))) }

func (m *module) Register(buf, key []byte) (btl.Region, []byte, error) {
	key = binary.LittleEndian.AppendUint64(key, addressOf(buf))
	return 0, binary.LittleEndian.AppendUint64(key, uint64(len(buf))), nil
}

func (m *module) Deregister(btl.Region) {}

func (ep *endpoint) Get(dst, key []byte, offset int, op btl.Op) error {
	return ep.queueCopy(unix.SYS_PROCESS_VM_READV, dst, key, offset, op)
}

func (ep *endpoint) Put(src, key []byte, offset int, op btl.Op) error {
	return ep.queueCopy(unix.SYS_PROCESS_VM_WRITEV, src, key, offset, op)
}

func (ep *endpoint) queueCopy(call uintptr, local, key []byte, offset int, op btl.Op) error {
	if ep.closed {
		return btl.ErrClosed
	}
	if len(local) > ep.limits.MaxRDMA {
		return fmt.Errorf("shm: RDMA of %d bytes is %w of %d", len(local), btl.ErrTooLarge, ep.limits.MaxRDMA)
	}
	if len(key) != keySize {
		return fmt.Errorf("shm: %w: the key is malformed", btl.ErrBounds)
	}
	base, size := binary.LittleEndian.Uint64(key), binary.LittleEndian.Uint64(key[8:])
	if uint64(offset) > size || uint64(len(local)) > size-uint64(offset) {
		return fmt.Errorf("shm: %w: %d bytes at offset %d of %d", btl.ErrBounds, len(local), offset, size)
	}
	q := &ep.m.copies
	q.jobs = append(q.jobs, copyJob{ep, call, local, base + uint64(offset), op})
	if ep.m.armed {
		ep.m.cfg.Wake()
	}
	return nil
}

type copyJob struct {
	ep     *endpoint
	call   uintptr
	local  []byte // what is left to copy
	remote uint64
	op     btl.Op
}

// copyQueue holds the accepted operations, oldest first from jobs[first].
type copyQueue struct {
	jobs  []copyJob
	first int
}

func (q *copyQueue) pending() bool { return q.first < len(q.jobs) }

// step copies one piece of the oldest operation.
func (q *copyQueue) step() {
	job := &q.jobs[q.first]
	var err error
	if job.ep.closed {
		err = btl.ErrClosed
	} else if len(job.local) > 0 {
		var n int
		n, err = copyAcross(job.call, job.ep.pid, job.local[:min(len(job.local), copyStep)], job.remote)
		job.local, job.remote = job.local[n:], job.remote+uint64(n)
	}
	if err != nil || len(job.local) == 0 {
		done := q.pop()
		done.ep.handler.Done(done.op, err)
	}
}

func (q *copyQueue) pop() copyJob {
	job := q.jobs[q.first]
	q.jobs[q.first] = copyJob{}
	if q.first++; 2*q.first >= len(q.jobs) {
		n := copy(q.jobs, q.jobs[q.first:])
		clear(q.jobs[n:])
		q.jobs, q.first = q.jobs[:n], 0
	}
	return job
}

// abandon ends the operations of a closed endpoint.
func (q *copyQueue) abandon(ep *endpoint) {
	for range len(q.jobs) - q.first {
		if job := q.pop(); job.ep == ep {
			ep.handler.Done(job.op, btl.ErrClosed)
		} else {
			q.jobs = append(q.jobs, job)
		}
	}
}

// copyAcross makes one process_vm_readv or process_vm_writev call, which may stop short.
// It is raw because it never sleeps, and the scheduler would hand the CPU on for nothing.
func copyAcross(call uintptr, pid int, local []byte, remote uint64) (int, error) {
	here := unix.Iovec{Base: &local[0]}
	here.SetLen(len(local))
	there := unix.RemoteIovec{Base: uintptr(remote), Len: len(local)}
	n, _, errno := unix.RawSyscall6(call, uintptr(pid), uintptr(unsafe.Pointer(&here)), 1, uintptr(unsafe.Pointer(&there)), 1, 0)
	switch {
	case errors.Is(errno, unix.EINTR):
		return 0, nil
	case errno != 0:
		return 0, fmt.Errorf("shm: copying %d bytes with process %d: %w", len(local), pid, errno)
	}
	return int(n), nil
}

// canReach probes whether the kernel lets us read a peer, by fetching bytes that we know.
func canReach(pid int, at uint64, want [16]byte) bool {
	var got [16]byte
	_, err := copyAcross(unix.SYS_PROCESS_VM_READV, pid, got[:], at)
	return err == nil && got == want
}
