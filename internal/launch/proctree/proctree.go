//go:build unix

// Package proctree looks after the descendants of this process.
package proctree

import (
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// patience is how long a process may take to end after SIGKILL.
const patience = 4 * time.Second

// Reap yields each child that has ended, without waiting for the others.
func Reap(yield func(pid int, status syscall.WaitStatus) bool) {
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 || !yield(pid, status) {
			return
		}
	}
}

// CheckFileLimit reports whether there are descriptors enough to run so many children.
// Go has already raised the soft limit as far as it goes.
func CheckFileLimit(children int, noun string) error {
	const each, spare = 4, 32
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return os.NewSyscallError("getrlimit", err)
	}
	if need := each*children + spare; uint64(need) > limit.Max {
		return fmt.Errorf("%d %s need %d file descriptors, and the hard limit is %d: raise it (ulimit -Hn)", children, noun, need, limit.Max)
	}
	return nil
}
