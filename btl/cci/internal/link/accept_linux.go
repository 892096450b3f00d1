//go:build !portable

package link

import (
	"errors"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

const (
	// acceptBurst bounds the new links of one listener in one Poll.
	acceptBurst = 16
	noReserve   = -1
)

func (n *tcpNetwork) Listen(addr netip.Addr, accept func(Link)) (netip.AddrPort, error) {
	fd, at, err := openSocket(unix.SOCK_STREAM, addr, tuneTCP, func(fd int) error {
		return os.NewSyscallError("listen", unix.Listen(fd, 1<<16))
	})
	if err != nil {
		return at, err
	}
	n.takeReserve()
	s := new(socket)
	s.ready = func(uint32) bool { return n.acceptSome(s, accept) }
	return at, n.addListener(s, fd)
}

func (n *tcpNetwork) acceptSome(listener *socket, accept func(Link)) bool {
	n.takeReserve()
	for range acceptBurst {
		fd, _, err := unix.Accept4(listener.fd, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
		if err == nil {
			l := n.newLink()
			if err := n.watch(&l.socket, fd); err != nil {
				refuse(fd, LimitOf(err))
			} else {
				accept(l)
			}
		} else if limit := LimitOf(err); limit == wire.LimitDescriptors || limit == wire.LimitFiles {
			err = n.refuseWithReserve(listener, limit)
		}
		switch {
		case err == nil || errors.Is(err, unix.EINTR) || errors.Is(err, unix.ECONNABORTED):
		case errors.Is(err, unix.EAGAIN):
			return true
		default: // the caller may still be queued, and would make every Poll fail again
			n.want(listener, 0)
			n.clock.After(acceptPause, func() { n.want(listener, unix.EPOLLIN) })
			return true
		}
	}
	return true
}

// refuseWithReserve frees a descriptor for as long as it takes to tell a caller that there is none.
func (n *tcpNetwork) refuseWithReserve(listener *socket, limit wire.Limit) error {
	n.dropReserve()
	defer n.takeReserve()
	fd, _, err := unix.Accept4(listener.fd, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
	if err == nil {
		refuse(fd, limit)
	}
	return err
}

func refuse(fd int, limit wire.Limit) {
	if limit != 0 {
		_, _ = send(fd, wire.Greeting{Limit: limit}.Record()) // without it the dialler tries again too
	}
	unix.Close(fd)
}

// takeReserve may fail, since another goroutine can take a freed descriptor first.
func (n *tcpNetwork) takeReserve() {
	if n.reserve == noReserve {
		if fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC); err == nil {
			n.reserve = fd
		}
	}
}

func (n *tcpNetwork) dropReserve() {
	if n.reserve != noReserve {
		unix.Close(n.reserve)
		n.reserve = noReserve
	}
}

func (n *tcpNetwork) StopListening() {
	n.dropReserve()
	n.poller.StopListening()
}

func (n *tcpNetwork) Close() error {
	n.dropReserve()
	return n.poller.Close()
}
