//go:build !portable

package shm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/bulk"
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

func (m *module) Register(buf, key []byte) (btl.Region, []byte, error) {
	key = binary.LittleEndian.AppendUint64(key, bulk.Address(buf))
	key = binary.LittleEndian.AppendUint64(key, uint64(len(buf)))
	for _, l := range *m.kept.Load() {
		if l.holds(bulk.Address(buf), len(buf)) {
			return 0, l.appendTo(key), nil
		}
	}
	m.huge.Note(buf)
	return 0, key, nil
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
	if len(key) != keySize && len(key) != keySize+lastingSize {
		return fmt.Errorf("shm: %w: the key is malformed", btl.ErrBounds)
	}
	base, size := binary.LittleEndian.Uint64(key), binary.LittleEndian.Uint64(key[8:])
	if uint64(offset) > size || uint64(len(local)) > size-uint64(offset) {
		return fmt.Errorf("shm: %w: %d bytes at offset %d of %d", btl.ErrBounds, len(local), offset, size)
	}
	job := copyJob{ep: ep, call: call, local: local, remote: base + uint64(offset), op: op}
	if len(key) > keySize {
		job.mapped = ep.view(readLasting(key[keySize:]), job.remote, len(local))
	}
	ep.m.copies.jobs = append(ep.m.copies.jobs, job)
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
	mapped []byte // the same bytes as remote, if we have them mapped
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
		err = job.copySome()
	}
	if err != nil || len(job.local) == 0 {
		done := q.pop()
		done.ep.handler.Done(done.op, err)
	}
}

func (job *copyJob) copySome() (err error) {
	n := min(len(job.local), copyStep)
	switch {
	case job.mapped == nil:
		n, err = copyAcross(job.call, job.ep.pid, job.local[:n], job.remote)
	case job.call == unix.SYS_PROCESS_VM_READV:
		job.mapped = job.mapped[copy(job.local[:n], job.mapped):]
	default:
		job.mapped = job.mapped[copy(job.mapped, job.local[:n]):]
	}
	job.local, job.remote = job.local[n:], job.remote+uint64(n)
	return err
}

func (q *copyQueue) uses(ep *endpoint) bool {
	return slices.ContainsFunc(q.jobs[q.first:], func(job copyJob) bool { return job.ep == ep })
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
