package pml

import "golang.org/x/sys/unix"

// osYield offers the CPU to another process. The call is raw, since it must not cost
// the goroutine its place in Go's scheduler.
func osYield() { unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }
