//go:build unix && (!linux || portable)

package pmi

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// sendFlags can be none, since Go ignores a SIGPIPE that is not for standard output or error.
const sendFlags = 0

// A new descriptor is close-on-exec only after a second call, so ForkLock keeps children from starting in between.

func socketPair() ([2]int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err == nil {
		unix.CloseOnExec(fds[0])
		unix.CloseOnExec(fds[1])
	}
	return fds, err
}

func receive(fd int, p []byte) (n int, passed []int, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	n, passed, err = recvmsg(fd, p, 0)
	for _, fd := range passed {
		unix.CloseOnExec(fd)
	}
	return n, passed, err
}

// peerOf only checks that it is given a socket.
func peerOf(socket int) (pid int, err error) {
	_, err = unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_TYPE)
	return 0, err
}
