//go:build unix

package pmi

import (
	"cmp"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Pair returns the two ends of a rank's socket. The caller passes rank to the process
// that it starts, closes it, and serves the other end.
func Pair() (server, rank *os.File, err error) {
	fds, err := socketPair()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	// Only this end: C clients expect theirs to block.
	if err := unix.SetNonblock(fds[0], true); err != nil {
		return nil, nil, errors.Join(err, unix.Close(fds[0]), unix.Close(fds[1]))
	}
	return os.NewFile(uintptr(fds[0]), "pmi"), os.NewFile(uintptr(fds[1]), "pmi"), nil
}

// inherit takes over fd, and returns the process that made it, or 0.
func inherit(fd int) (socket *os.File, peer int, err error) {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	if err != nil {
		return nil, 0, err
	}
	// What survived an exec cannot be close-on-exec, and all that Go opens is.
	if flags&unix.FD_CLOEXEC != 0 {
		return nil, 0, errors.New("it was not inherited")
	}
	if peer, err = peerOf(fd); err != nil {
		return nil, 0, err
	}
	unix.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), "pmi"), peer, nil
}

// writeWith sends text, and a copy of a descriptor with it.
func writeWith(socket *os.File, text string, passed *os.File) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	rights := unix.UnixRights(int(passed.Fd()))
	waitErr := raw.Write(func(fd uintptr) bool {
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			err = unix.Sendmsg(int(fd), []byte(text), rights, nil, sendFlags)
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	return cmp.Or(waitErr, err)
}

func (s *Socket) Read(p []byte) (n int, err error) {
	raw, err := s.SyscallConn()
	if err != nil {
		return 0, err
	}
	var passed []int
	waitErr := raw.Read(func(fd uintptr) bool {
		n, passed, err = receive(int(fd), p) // it never blocks, so no EINTR
		return !errors.Is(err, unix.EAGAIN)
	})
	if err = cmp.Or(waitErr, err); err != nil || n == 0 {
		return 0, cmp.Or(err, io.EOF)
	}
	for _, fd := range passed {
		_ = unix.SetNonblock(fd, true) // so that Close ends a Read
		s.TakeOOB().Close()
		s.passed = os.NewFile(uintptr(fd), "oob")
	}
	return n, nil
}

// recvmsg reads into p, and returns the descriptors that came with the bytes.
func recvmsg(fd int, p []byte, flags int) (n int, passed []int, err error) {
	extra := make([]byte, unix.CmsgSpace(4))
	n, size, _, _, err := unix.Recvmsg(fd, p, extra, flags)
	if err != nil {
		return 0, nil, err
	}
	messages, _ := unix.ParseSocketControlMessage(extra[:size])
	for _, m := range messages {
		fds, _ := unix.ParseUnixRights(&m)
		passed = append(passed, fds...)
	}
	return n, passed, nil
}
