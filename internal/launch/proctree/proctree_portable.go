//go:build unix && (!linux || portable)

package proctree

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"
)

// No portable call adopts orphans, finds descendants or ties a child's life to its parent's.
// So an agent keeps its children's process groups in Groups, and ssh ends with its input.

// Adopt does nothing.
func Adopt() error { return nil }

// KillAll does nothing: what a lost agent leaves is killed by the guard of its Groups.
func KillAll() error { return nil }

// DieWithParent changes nothing.
func DieWithParent(attr syscall.SysProcAttr) *syscall.SysProcAttr { return &attr }

// Executable is the path of this program.
func Executable() (string, error) { return os.Executable() }

// Groups is the process groups that children of this process lead or have led. A guard
// process kills them if this one dies first. A descendant that leaves its group escapes.
type Groups struct {
	leaders map[int]bool // false once reaped
	guard   *os.Process
	orders  io.WriteCloser
}

// guardScript reads lists of groups, and kills those of the last when its input ends.
const guardScript = `while read -r line; do groups=$line; done; for group in $groups; do kill -s KILL -- "-$group"; done`

// Start calls spawn, which returns a child that leads a group.
func (g *Groups) Start(spawn func() (pid int, err error)) (pid int, err error) {
	if g.guard == nil {
		guard := &exec.Cmd{Path: "/bin/sh", Args: []string{"rankwire-guard", "-c", guardScript}, SysProcAttr: &syscall.SysProcAttr{Setpgid: true}}
		if g.orders, err = guard.StdinPipe(); err == nil {
			err = guard.Start()
		}
		if err != nil {
			return 0, fmt.Errorf("starting the agent's guard: %v", err) //nolint:errorlint // it must not pass for the child's own
		}
		g.guard, g.leaders = guard.Process, map[int]bool{}
	}
	if pid, err = spawn(); err == nil {
		g.leaders[pid] = true
		g.update()
	}
	return pid, err
}

// Reaped takes any child that has been reaped.
func (g *Groups) Reaped(pid int) {
	if g.leaders[pid] {
		g.leaders[pid] = false
		g.update()
	}
}

// update forgets the groups that have ended, since their ids may come to be a stranger's, and tells the guard.
func (g *Groups) update() {
	var list []byte
	for id, running := range g.leaders {
		// While a group lasts, no new process gets its id.
		if !running && (syscall.Kill(-id, 0) != nil || !errors.Is(syscall.Kill(id, 0), syscall.ESRCH)) {
			delete(g.leaders, id)
		} else {
			list = fmt.Append(list, id, " ")
		}
	}
	if g.guard != nil {
		_, _ = g.orders.Write(append(list, '\n')) // a guard that was killed cannot be helped
	}
}

// Kill kills every group, and reaps the leaders and the guard.
func (g *Groups) Kill() error {
	g.update()
	for id := range g.leaders {
		_ = syscall.Kill(-id, syscall.SIGKILL)
	}
	children := g.leaders
	maps.DeleteFunc(children, func(_ int, running bool) bool { return !running })
	if g.leaders = nil; g.guard != nil {
		g.update()
		g.orders.Close()
		_, _ = g.guard.Wait() // it fails if Reap came first
	}
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		for pid := range Reap {
			delete(children, pid)
		}
		if len(children) == 0 {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("processes %v are still there %v after SIGKILL", slices.Sorted(maps.Keys(children)), patience)
		}
	}
}
