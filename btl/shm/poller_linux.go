//go:build !portable

package shm

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// poller is an epoll set inside Go's own, so that one goroutine can wait for all the sockets.
type poller struct {
	fd     int
	file   *os.File
	raw    syscall.RawConn
	events [128]unix.EpollEvent
}

// socketID names a socket in events. Unlike a descriptor, it is not soon used again.
type socketID int32

func newPoller() (*poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	_ = unix.SetNonblock(fd, true) // the deadline tells whether Go has taken the file
	p := &poller{fd: fd, file: os.NewFile(uintptr(fd), "epoll")}
	if err = p.file.SetReadDeadline(time.Time{}); err == nil {
		p.raw, err = p.file.SyscallConn()
	}
	if err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

// watch asks for one event whenever something comes, until the socket is closed.
func (p *poller) watch(s socket, id socketID) error {
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET, Fd: int32(id)}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.fd, unix.EPOLL_CTL_ADD, int(s), &event))
}

// poll hands over some events, and reports whether there were any.
func (p *poller) poll(handle func(id socketID, hungUp bool)) bool {
	n, _ := unix.EpollWait(p.fd, p.events[:], 0) // it does not sleep, so nothing interrupts it
	for _, e := range p.events[:max(n, 0)] {
		handle(socketID(e.Fd), e.Events&unix.EPOLLHUP != 0)
	}
	return n > 0
}

// wait polls until there are events, or the deadline has passed.
func (p *poller) wait(handle func(id socketID, hungUp bool)) {
	_ = p.raw.Read(func(uintptr) bool { return p.poll(handle) }) // the error is the deadline
}

// setDeadline also applies to a wait that has begun. The zero time is none.
func (p *poller) setDeadline(t time.Time) {
	_ = p.file.SetReadDeadline(t) // newPoller has seen it work
}

func (p *poller) close() { p.file.Close() }
