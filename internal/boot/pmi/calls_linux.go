//go:build !portable

package pmi

import "golang.org/x/sys/unix"

const sendFlags = unix.MSG_NOSIGNAL

func socketPair() ([2]int, error) {
	return unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
}

func receive(fd int, p []byte) (n int, passed []int, err error) {
	return recvmsg(fd, p, unix.MSG_CMSG_CLOEXEC)
}

func peerOf(socket int) (pid int, err error) {
	cred, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0, err
	}
	return int(cred.Pid), nil
}
