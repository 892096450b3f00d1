//go:build ucx && cgo && linux && !portable

package ucx

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankwire/rankwire/btl/ucx/internal/ucp"
	"github.com/rankwire/rankwire/btl/ucx/internal/wire"
)

// A lifeline is a Unix socket between two modules of a host. It carries one offer each
// way, and then only its end, which ends the link: UCX's shared memory notices a peer's
// death late, and never while the peer is a zombie.

const (
	socketFlags = unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK
	// maxOffer has room for two addresses.
	maxOffer = 2 * ucp.BufferSize
)

func listenerOf(instance uint64) *unix.SockaddrUnix {
	return &unix.SockaddrUnix{Name: fmt.Sprintf("@rankwire-ucx-%016x", instance)}
}

func newSocket() (int, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|socketFlags, 0)
	return fd, os.NewSyscallError("socket", err)
}

func (m *module) listen() (err error) {
	if m.listener, err = newSocket(); err != nil {
		return err
	}
	if m.watcher, err = newWatcher(m.ucp.EventFD(), m.cfg.Wake, m.socketReady); err != nil {
		unix.Close(m.listener)
		return err
	}
	err = errors.Join(
		os.NewSyscallError("bind", unix.Bind(m.listener, listenerOf(m.address.Instance))),
		os.NewSyscallError("listen", unix.Listen(m.listener, 1<<16)),
		m.watcher.watch(unix.EPOLL_CTL_ADD, m.listener),
	)
	if err != nil {
		m.stopListening()
	}
	return err
}

func (m *module) stopListening() {
	for fd := range m.lifelines {
		m.dropLifeline(fd)
	}
	m.watcher.drop(m.listener)
	m.watcher.close()
}

// socketReady is called by the watcher's goroutine.
func (m *module) socketReady(fd int) {
	m.later(func() {
		if fd == m.listener {
			m.acceptLifelines()
		} else {
			m.readLifeline(fd)
		}
	})
}

func (m *module) acceptLifelines() {
	for !m.closing {
		fd, _, err := unix.Accept4(m.listener, socketFlags)
		switch {
		case errors.Is(err, unix.EAGAIN) && m.watcher.watch(unix.EPOLL_CTL_MOD, m.listener) == nil:
			return
		case err != nil: // out of descriptors, say. The dialler waits in the backlog
			time.AfterFunc(lookEvery, func() { m.later(m.acceptLifelines) })
			return
		case m.addLifeline(fd) == nil:
			m.readLifeline(fd)
		}
	}
}

func (m *module) dialLifeline(instance uint64) (int, error) {
	fd, err := newSocket()
	if err != nil {
		return 0, err
	}
	if err = unix.Connect(fd, listenerOf(instance)); err == nil {
		return fd, m.addLifeline(fd)
	}
	unix.Close(fd)
	if errors.Is(err, unix.ECONNREFUSED) {
		return 0, errPeerEnded
	}
	return 0, os.NewSyscallError("connect", err)
}

// addLifeline takes over fd.
func (m *module) addLifeline(fd int) error {
	if err := m.watcher.watch(unix.EPOLL_CTL_ADD, fd); err != nil {
		unix.Close(fd)
		return err
	}
	m.lifelines[fd] = nil
	return nil
}

func (m *module) dropLifeline(fd int) {
	delete(m.lifelines, fd)
	m.watcher.drop(fd)
}

// readLifeline may be called for a descriptor that has been closed since its event, or reused.
func (m *module) readLifeline(fd int) {
	k, open := m.lifelines[fd]
	if !open {
		return
	}
	message := make([]byte, maxOffer)
	n, _, err := unix.Recvfrom(fd, message, unix.MSG_PEEK)
	if errors.Is(err, unix.EAGAIN) {
		return
	}
	var offer wire.Offer
	if err != nil || n == 0 || hungUp(fd) {
		err = errPeerEnded
	} else if offer, err = wire.ParseOffer(message[:n]); err == nil {
		if !m.offered(fd, offer) {
			return
		}
		_, _ = unix.Read(fd, message) // it was just seen
		k, err = m.lifelines[fd], m.watcher.watch(unix.EPOLL_CTL_MOD, fd)
	}
	if err != nil && k != nil {
		k.fail(err)
	} else if err != nil {
		m.dropLifeline(fd)
	}
}

// hungUp tells an offer whose worker is gone already.
func hungUp(fd int) bool {
	events := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}
	n, _ := unix.Poll(events, 0)
	return n > 0
}

// sameUser reports whether the peer can open this process's shared memory.
func sameUser(fd int) bool {
	peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	return err == nil && int(peer.Uid) == os.Geteuid()
}

// sendOffer cannot block, since it is the socket's only message.
func sendOffer(fd int, o wire.Offer) error {
	err := unix.Send(fd, o.Encode(), unix.MSG_NOSIGNAL)
	if errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) {
		return errPeerEnded
	}
	return os.NewSyscallError("send", err)
}
