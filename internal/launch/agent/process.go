//go:build unix

package agent

import (
	"errors"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rankwire/rankwire/internal/launch/control"
	"github.com/rankwire/rankwire/internal/launch/proctree"
)

// pmiFD is clear of the descriptors 3 to 9, which shell scripts take as their own.
const pmiFD = 10

type command struct {
	path      string
	args, env []string
	dir       string
}

// spawn starts c in a process group of its own. A nil file is closed in the child.
func (a *agent) spawn(c command, stdin, stdout, stderr, pmi *os.File) (int, error) {
	files := slices.Repeat([]uintptr{^uintptr(0)}, pmiFD+1)
	files[0], files[1], files[2], files[pmiFD] = stdin.Fd(), stdout.Fd(), stderr.Fd(), pmi.Fd()
	attr := &syscall.ProcAttr{
		Dir: c.dir, Env: c.env, Files: files,
		Sys: proctree.DieWithParent(syscall.SysProcAttr{Setpgid: true}),
	}
	return a.groups.Start(func() (int, error) { return syscall.ForkExec(c.path, c.args, attr) })
}

// drain passes on what is in a pipe now, without waiting for more.
func drain(pipe *os.File, send func([]byte)) {
	_ = withFD(pipe, func(fd int) error {
		left, err := unread(fd)
		for buffer := make([]byte, min(left, control.Chunk)); left > 0; {
			n, err := unix.Read(fd, buffer)
			if n <= 0 {
				return err
			}
			send(buffer[:n])
			left -= n
		}
		return err
	})
}

// withFD avoids File.Fd, which would make the descriptor block.
func withFD(file *os.File, use func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var result error
	err = raw.Control(func(fd uintptr) { result = use(int(fd)) })
	return errors.Join(err, result)
}
