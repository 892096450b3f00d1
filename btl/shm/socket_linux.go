//go:build !portable

package shm

import (
	"errors"
	"fmt"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// socket is a Unix packet socket, whose calls give EAGAIN rather than wait. Package net would
// link the C library into rankrun, which opens the modules and must stay a static program.
type socket int

const (
	noSocket    socket = -1
	socketFlags        = unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC
)

var errGone = errors.New("shm: the peer has exited or closed the connection")

func openSocket(name string, setUp func(fd int, at unix.Sockaddr) error) (socket, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|socketFlags, 0)
	if err != nil {
		return noSocket, os.NewSyscallError("socket", err)
	}
	if err := setUp(fd, &unix.SockaddrUnix{Name: name}); err != nil {
		closeFDs(fd)
		return noSocket, err
	}
	return socket(fd), nil
}

// dialSocket gives EAGAIN while the listener's backlog is full.
func dialSocket(name string) (socket, error) {
	return openSocket(name, func(fd int, at unix.Sockaddr) error { return os.NewSyscallError("connect", unix.Connect(fd, at)) })
}

func listenSocket(name string) (socket, error) {
	return openSocket(name, func(fd int, at unix.Sockaddr) error {
		if err := unix.Bind(fd, at); err != nil {
			return os.NewSyscallError("bind", err)
		}
		return os.NewSyscallError("listen", unix.Listen(fd, math.MaxUint16)) // the kernel lowers it
	})
}

func (s socket) accept() (socket, error) {
	fd, _, err := unix.Accept4(int(s), socketFlags)
	if err != nil {
		return noSocket, os.NewSyscallError("accept", err)
	}
	return socket(fd), nil
}

func (s socket) close() { closeFDs(int(s)) }

// peerOf returns the process at the other end, which must be the user's.
func (s socket) peerOf(user int) (pid int, err error) {
	owner, err := unix.GetsockoptUcred(int(s), unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0, os.NewSyscallError("getsockopt", err)
	}
	if int(owner.Uid) != user {
		return 0, fmt.Errorf("the ranks run as different users, %d and %d", user, owner.Uid)
	}
	return int(owner.Pid), nil
}

// send ignores that the peer has closed: the next receive tells why it did.
func (s socket) send(body []byte, fds ...int) error {
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	err := unix.Sendmsg(int(s), body, rights, nil, unix.MSG_NOSIGNAL)
	if errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) {
		return nil
	}
	return os.NewSyscallError("sendmsg", err)
}

// receive takes the next message, and drops its descriptors.
func (s socket) receive(buf []byte) ([]byte, error) {
	n, _, _, err := s.recvmsg(buf, nil, 0)
	return buf[:n], err
}

// peek returns the next message, and copies of its descriptors for the caller to close. The
// message stays queued, since the kernel would drop the descriptors that the process has no room for.
func (s socket) peek(buf []byte) (body []byte, fds []int, err error) {
	rights := make([]byte, unix.CmsgSpace(4*offerFDs))
	n, rightsLen, flags, err := s.recvmsg(buf, rights, unix.MSG_PEEK|unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return nil, nil, err
	}
	messages, _ := unix.ParseSocketControlMessage(rights[:rightsLen]) // a fault shows in their number
	for i := range messages {
		some, _ := unix.ParseUnixRights(&messages[i])
		fds = append(fds, some...)
	}
	if flags&unix.MSG_CTRUNC != 0 && len(fds) < offerFDs {
		closeFDs(fds...)
		return nil, nil, os.NewSyscallError("recvmsg", unix.EMFILE)
	}
	return buf[:n], fds, nil
}

func (s socket) recvmsg(body, rights []byte, flags int) (n, rightsLen, gotFlags int, err error) {
	// A reset says that the peer left a message unread. It comes once, ahead of what the peer sent.
	for err = unix.ECONNRESET; errors.Is(err, unix.ECONNRESET); {
		n, rightsLen, gotFlags, _, err = unix.Recvmsg(int(s), body, rights, flags)
	}
	switch {
	case err != nil:
		return 0, 0, 0, os.NewSyscallError("recvmsg", err)
	case n == 0:
		return 0, 0, 0, errGone
	}
	return n, rightsLen, gotFlags, nil
}
