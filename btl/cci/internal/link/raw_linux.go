//go:build !portable

package link

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// The calls of the data path bypass the Go scheduler, which is sound because
// none of them can block. Every pointer is either converted in the call's own
// argument list or held, typed, in a structure that is passed that way.

func result(n, _ uintptr, errno unix.Errno) (int, unix.Errno) {
	if errno != 0 {
		return 0, errno
	}
	return int(n), 0
}

// again reports whether a call did nothing, and may work later.
func again(errno unix.Errno) bool { return errno == unix.EAGAIN || errno == unix.EINTR }

func iovec(b []byte) unix.Iovec {
	v := unix.Iovec{Base: unsafe.SliceData(b)}
	v.SetLen(len(b))
	return v
}

func message(parts []unix.Iovec) unix.Msghdr {
	m := unix.Msghdr{Iov: &parts[0]}
	m.SetIovlen(len(parts))
	return m
}

func recv(fd int, b []byte) (int, unix.Errno) {
	return result(unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), 0, 0, 0))
}

func send(fd int, b []byte) (int, unix.Errno) {
	return result(unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), unix.MSG_NOSIGNAL, 0, 0))
}

func recvmsg(fd int, parts []unix.Iovec) (int, unix.Errno) {
	m := message(parts)
	return result(unix.RawSyscall(unix.SYS_RECVMSG, uintptr(fd), uintptr(unsafe.Pointer(&m)), 0))
}

func sendmsg(fd int, parts []unix.Iovec) (int, unix.Errno) {
	m := message(parts)
	return result(unix.RawSyscall(unix.SYS_SENDMSG, uintptr(fd), uintptr(unsafe.Pointer(&m)), unix.MSG_NOSIGNAL))
}

// mmsghdr is the kernel's structure of that name.
type mmsghdr struct {
	unix.Msghdr
	n uint32
}

func recvmmsg(fd int, m []mmsghdr) (int, unix.Errno) {
	return result(unix.RawSyscall6(unix.SYS_RECVMMSG, uintptr(fd), uintptr(unsafe.Pointer(&m[0])), uintptr(len(m)), 0, 0, 0))
}

func sendmmsg(fd int, m []mmsghdr) (int, unix.Errno) {
	return result(unix.RawSyscall6(unix.SYS_SENDMMSG, uintptr(fd), uintptr(unsafe.Pointer(&m[0])), uintptr(len(m)), unix.MSG_NOSIGNAL, 0, 0))
}

// segmentation is the control message that has the kernel cut a send into datagrams (GSO).
type segmentation struct {
	header unix.Cmsghdr
	size   uint16
}

func (s *segmentation) attach(m *unix.Msghdr, size int) {
	*s = segmentation{header: unix.Cmsghdr{Level: unix.SOL_UDP, Type: unix.UDP_SEGMENT}, size: uint16(size)}
	s.header.SetLen(unix.CmsgLen(2))
	m.Control = (*byte)(unsafe.Pointer(s))
	m.SetControllen(int(unsafe.Sizeof(*s)))
}

// epollReady returns the events that are ready now.
func epollReady(epoll int, events []unix.EpollEvent) []unix.EpollEvent {
	n, _ := result(unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0))
	return events[:n]
}

// readyNow returns those of events that fd has now. If the kernel cannot say,
// it returns them all, since a needless attempt is harmless and a missed one is not.
func readyNow(fd int, events uint32) uint32 {
	p := unix.PollFd{Fd: int32(fd), Events: int16(events)}
	var noWait unix.Timespec
	if _, errno := result(unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&p)), 1, uintptr(unsafe.Pointer(&noWait)), 0, 0, 0)); errno != 0 {
		return events
	}
	return uint32(p.Revents)
}
