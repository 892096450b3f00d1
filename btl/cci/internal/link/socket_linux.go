//go:build !portable

package link

import (
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

func sockaddr(at netip.AddrPort) unix.Sockaddr {
	if at.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	return &unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())}
}

func addrPort(sa unix.Sockaddr) netip.AddrPort {
	switch sa := sa.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(sa.Addr), uint16(sa.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(sa.Addr), uint16(sa.Port))
	}
	return netip.AddrPort{}
}

// openSocket returns a non-blocking socket at a free port of addr. It is tuned
// before it is bound, and then set up by finish, which listens or connects.
func openSocket(kind int, addr netip.Addr, tune func(fd int), finish func(fd int) error) (int, netip.AddrPort, error) {
	family := unix.AF_INET6
	if addr.Is4() {
		family = unix.AF_INET
	}
	fd, err := unix.Socket(family, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, netip.AddrPort{}, os.NewSyscallError("socket", err)
	}
	tune(fd)
	var local unix.Sockaddr
	if err = os.NewSyscallError("bind", unix.Bind(fd, sockaddr(netip.AddrPortFrom(addr, 0)))); err == nil {
		err = finish(fd)
	}
	if err == nil {
		local, err = unix.Getsockname(fd)
	}
	if err != nil {
		unix.Close(fd)
		return -1, netip.AddrPort{}, err
	}
	return fd, addrPort(local), nil
}

// dialSocket returns a socket that is connected, or is connecting, to a peer.
func dialSocket(kind int, from netip.Addr, to netip.AddrPort, tune func(fd int)) (int, netip.AddrPort, error) {
	fd, local, err := openSocket(kind, from, tune, func(fd int) error {
		switch err := unix.Connect(fd, sockaddr(to)); {
		case err == unix.EINPROGRESS:
			return nil
		case err == unix.EADDRNOTAVAIL && kind == unix.SOCK_STREAM: // its port is picked only now
			return wire.LimitPorts
		default:
			return err
		}
	})
	if err == nil && local == to {
		// The peer's port was free, and the kernel has connected the socket to itself.
		unix.Close(fd)
		return -1, local, unix.ECONNREFUSED
	}
	return fd, local, err
}

// prefer sets an option that only makes things faster, and that a kernel may lack.
func prefer(fd, level, option, value int) bool {
	return unix.SetsockoptInt(fd, level, option, value) == nil
}
