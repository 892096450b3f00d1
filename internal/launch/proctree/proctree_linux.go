//go:build !portable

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

// KillAll kills and reaps every descendant, a generation at a time. It kills only
// children, whose ids cannot be reused before they are reaped.
func KillAll() error {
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

// DieWithParent has a child killed when the thread that started it ends. Go ends a
// thread only if a goroutine exits while locked to it, which none here does.
func DieWithParent(attr syscall.SysProcAttr) *syscall.SysProcAttr {
	attr.Pdeathsig = syscall.SIGKILL
	return &attr
}

// Executable leads to this program even if its file has been replaced.
func Executable() (string, error) { return "/proc/self/exe", nil }

// Groups has nothing to remember, since KillAll finds every descendant.
type Groups struct{}

func (*Groups) Start(spawn func() (pid int, err error)) (int, error) { return spawn() }
func (*Groups) Reaped(int)                                           {}
func (*Groups) Kill() error                                          { return KillAll() }
