// Package proctree looks after all the descendants of this process.
package proctree

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Adopt makes orphaned descendants children of this process, so that none can escape
// KillAll by forking twice or starting a session.
func Adopt() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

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

// KillAll kills and reaps every descendant, a generation at a time. It kills only
// children, whose ids cannot be reused before they are reaped.
func KillAll() error {
	const patience = 4 * time.Second
	deadline := time.Now().Add(patience)
	for pause := 200 * time.Microsecond; ; pause = min(2*pause, 20*time.Millisecond) {
		Reap(func(int, syscall.WaitStatus) bool { return true })
		if !hasChild(unix.P_ALL, 0) {
			return nil
		}
		entries, err := os.ReadDir("/proc")
		if err != nil {
			return fmt.Errorf("cannot look for leftover processes: %w", err)
		}
		var children []int
		for _, entry := range entries {
			if pid, err := strconv.Atoi(entry.Name()); err == nil && hasChild(unix.P_PID, pid) {
				_ = unix.Kill(pid, unix.SIGKILL)
				children = append(children, pid)
			}
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("processes %v are still there %v after SIGKILL", children, patience)
		}
		time.Sleep(pause)
	}
}

func hasChild(idType, id int) bool {
	var info unix.Siginfo
	return !errors.Is(unix.Waitid(idType, id, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil), unix.ECHILD)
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
