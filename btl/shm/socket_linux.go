package shm

import (
	"errors"
	"io"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// socket is a Unix packet socket in Go's poller. Package net would link the C library
// into rankrun, which opens the modules and must stay a static program.
type socket struct{ *os.File }

const socketFlags = unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC

func openSocket(name string, setUp func(fd int, at unix.Sockaddr) error) (*socket, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|socketFlags, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	if err := setUp(fd, &unix.SockaddrUnix{Name: name}); err != nil {
		closeFDs(fd)
		return nil, err
	}
	return &socket{os.NewFile(uintptr(fd), name)}, nil
}

// dialSocket gives EAGAIN while the listener's backlog is full.
func dialSocket(name string) (*socket, error) {
	return openSocket(name, func(fd int, at unix.Sockaddr) error { return os.NewSyscallError("connect", unix.Connect(fd, at)) })
}

func listenSocket(name string) (*socket, error) {
	return openSocket(name, func(fd int, at unix.Sockaddr) error {
		if err := unix.Bind(fd, at); err != nil {
			return os.NewSyscallError("bind", err)
		}
		return os.NewSyscallError("listen", unix.Listen(fd, math.MaxUint16)) // the kernel lowers it
	})
}

// whenReadable repeats a call until it has no need to wait.
func (s *socket) whenReadable(name string, call func(fd int) error) error {
	raw, err := s.SyscallConn()
	if err != nil {
		return err
	}
	waitErr := raw.Read(func(fd uintptr) bool {
		err = call(int(fd))
		return !errors.Is(err, unix.EAGAIN)
	})
	if waitErr != nil {
		return waitErr
	}
	return os.NewSyscallError(name, err)
}

func (s *socket) accept() (accepted *socket, err error) {
	err = s.whenReadable("accept", func(listener int) error {
		fd, _, err := unix.Accept4(listener, socketFlags)
		if err == nil {
			accepted = &socket{os.NewFile(uintptr(fd), s.Name())}
		}
		return err
	})
	return accepted, err
}

func (s *socket) receive(body, rights []byte) (n, rightsLen int, err error) {
	err = s.whenReadable("recvmsg", func(fd int) (err error) {
		n, rightsLen, _, _, err = unix.Recvmsg(fd, body, rights, unix.MSG_CMSG_CLOEXEC)
		return err
	})
	if err == nil && n == 0 {
		err = io.EOF
	}
	return n, rightsLen, err
}

// send never waits: it is a socket's only message.
func (s *socket) send(body, rights []byte) error {
	raw, err := s.SyscallConn()
	if err != nil {
		return err
	}
	closedErr := raw.Control(func(fd uintptr) { err = unix.Sendmsg(int(fd), body, rights, nil, unix.MSG_NOSIGNAL) })
	return errors.Join(closedErr, os.NewSyscallError("sendmsg", err))
}
