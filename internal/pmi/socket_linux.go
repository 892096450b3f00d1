package pmi

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Pair returns the two ends of a rank's socket. The caller passes rank to the process
// that it starts, closes it, and serves the other end.
func Pair() (server, rank *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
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
	cred, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return nil, 0, err
	}
	unix.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), "pmi"), int(cred.Pid), nil
}
