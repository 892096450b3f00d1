//go:build !portable

package pml

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// osYield lets the CPU go to another process. The call is raw, since it must not cost
// the goroutine its place in Go's scheduler.
func osYield() { unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// contextSwitches counts how often the process has lost a CPU while it could still run.
func contextSwitches() int64 {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // zero then means that nothing is done
	return int64(usage.Nivcsw)                   //nolint:unconvert // narrower on 32-bit systems
}

// leaveCPU moves this thread to another CPU, if it may use one, and leaves it unbound.
func leaveCPU() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed unix.CPUSet
	var cpu uint32
	_, _, errno := unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&cpu)), 0, 0)
	if errno != 0 || unix.SchedGetaffinity(0, &allowed) != nil || allowed.Count() < 2 {
		return
	}
	others := allowed
	if others.Clear(int(cpu)); unix.SchedSetaffinity(0, &others) == nil {
		_ = unix.SchedSetaffinity(0, &allowed) // it has just been read, so it is valid
	}
}
