package agent

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rankwire/rankwire/internal/launch/control"
)

// pmiFD is clear of the descriptors 3 to 9, which shell scripts take as their own.
const pmiFD = 10

type command struct {
	path      string
	args, env []string
	dir       string
}

// spawn starts c in a process group of its own. A nil file is closed in the child.
//
// Pdeathsig covers an agent that is killed. It fires when the spawning thread ends, and
// Go ends a thread only if a goroutine exits while locked to it, which none here does.
func (c command) spawn(stdin, stdout, stderr, pmi *os.File) (int, error) {
	files := slices.Repeat([]uintptr{^uintptr(0)}, pmiFD+1)
	files[0], files[1], files[2], files[pmiFD] = stdin.Fd(), stdout.Fd(), stderr.Fd(), pmi.Fd()
	return syscall.ForkExec(c.path, c.args, &syscall.ProcAttr{
		Dir: c.dir, Env: c.env, Files: files,
		Sys: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL},
	})
}

// catches reports whether a process has a handler for s.
func catches(pid int, s syscall.Signal) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, text, _ := strings.Cut(string(status), "\nSigCgt:")
	var mask uint64
	_, err := fmt.Sscanf(text, "%x", &mask)
	return err == nil && mask>>(s-1)&1 == 1
}

// stopReading lets a socket's reader have what has come, and then the end.
func stopReading(socket *os.File) {
	_ = withFD(socket, func(fd int) error { return unix.Shutdown(fd, unix.SHUT_RD) })
}

// drain passes on what is in a pipe now, without waiting for more.
func drain(pipe *os.File, send func([]byte)) {
	_ = withFD(pipe, func(fd int) error {
		left, err := unix.IoctlGetInt(fd, unix.TIOCINQ)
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

// hangups records the order in which ranks close their PMI sockets, which for ranks that
// die is the order of death. Neither wait nor Go's scheduler keeps that order, but the
// ready list of an epoll instance does, however late it is read.
type hangups struct {
	epoll int
	mu    sync.Mutex // held from reading the list to sending it
}

func newHangups() (*hangups, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	return &hangups{epoll: epoll}, os.NewSyscallError("epoll_create1", err)
}

func (h *hangups) watch(r *rank) error {
	return withFD(r.pmi, func(fd int) error {
		event := unix.EpollEvent{Events: unix.EPOLLRDHUP | unix.EPOLLONESHOT, Fd: int32(r.id)}
		return os.NewSyscallError("epoll_ctl", unix.EpollCtl(h.epoll, unix.EPOLL_CTL_ADD, fd, &event))
	})
}

// report goes before any news of a failure, so that rankrun knows what preceded it.
func (h *hangups) report(conn *control.Conn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var events [64]unix.EpollEvent
	for {
		n, _ := unix.EpollWait(h.epoll, events[:], 0)
		if n <= 0 {
			return
		}
		for _, event := range events[:n] {
			conn.Send(control.Frame{Kind: control.Hangup, Rank: int(event.Fd)})
		}
	}
}
