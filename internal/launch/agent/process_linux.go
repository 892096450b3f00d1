//go:build !portable

package agent

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rankwire/rankwire/internal/launch/control"
)

// askForReports sends SIGUSR1 to the ranks that it would not kill.
func (a *agent) askForReports() {
	for pid := range a.running {
		if catches(pid, syscall.SIGUSR1) {
			_ = syscall.Kill(pid, syscall.SIGUSR1)
		}
	}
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

// unread returns at least the number of bytes in a pipe.
func unread(pipe int) (int, error) { return unix.IoctlGetInt(pipe, unix.TIOCINQ) }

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

// notice follows the end of a rank's requests, which the kernel has recorded already.
func (*hangups) notice(*control.Conn) {}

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
