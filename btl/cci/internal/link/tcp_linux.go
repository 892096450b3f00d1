//go:build !portable

package link

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/rankwire/rankwire/btl/cci/internal/sendq"
)

type tcpNetwork struct {
	*poller
	buffer  []byte // every link reads into it, and keeps nothing there
	parts   [64]unix.Iovec
	reserve int // a descriptor that a listener can give up, or noReserve
}

// NewTCP returns the network of cci-tcp.
func NewTCP(clock *Clock) (Network, error) {
	p, err := newPoller(clock)
	if err != nil {
		return nil, err
	}
	return &tcpNetwork{poller: p, buffer: make([]byte, 256<<10), reserve: noReserve}, nil
}

// tuneTCP sets options that an accepted socket inherits from its listener.
func tuneTCP(fd int) { prefer(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1) }

func (n *tcpNetwork) Dial(from netip.Addr, to netip.AddrPort) (Link, error) {
	fd, _, err := dialSocket(unix.SOCK_STREAM, from, to, func(fd int) {
		tuneTCP(fd)
		prefer(fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1) // lets links share ports
	})
	if err != nil {
		return nil, err
	}
	// The listener speaks first, so there is no need to watch for the end of connect.
	l := n.newLink()
	return l, n.add(&l.socket, fd)
}

type tcpLink struct {
	socket
	net      *tcpNetwork
	out      *sendq.Queue
	receiver Receiver
	mute     bool  // nothing more will be written
	writeErr error // kept until all that arrived has been read
}

func (n *tcpNetwork) newLink() *tcpLink {
	l := &tcpLink{net: n}
	l.ready, l.fail = l.serve, func(err error) { l.receiver.Broken(err) }
	return l
}

func (l *tcpLink) Start(out *sendq.Queue, r Receiver) { l.out, l.receiver = out, r }
func (l *tcpLink) Trust()                             { l.net.trust(&l.socket) }
func (l *tcpLink) Close()                             { l.net.remove(&l.socket) }

func (l *tcpLink) serve(events uint32) (busy bool) {
	if events&unix.EPOLLOUT != 0 {
		l.net.want(&l.socket, unix.EPOLLIN)
		l.receiver.Drained()
		busy = true
	}
	return events&^unix.EPOLLOUT != 0 && l.read() || busy
}

func (l *tcpLink) read() bool {
	direct, ahead := l.receiver.Space()
	buffer := l.net.buffer[:min(ahead, len(l.net.buffer))]
	var n int
	var errno unix.Errno
	if len(direct) == 0 {
		n, errno = recv(l.fd, buffer)
	} else {
		parts := append(l.net.parts[:0], iovec(direct), iovec(buffer))
		n, errno = recvmsg(l.fd, parts)
		clear(parts)
	}
	switch {
	case again(errno):
		return false
	case n == 0:
		l.receiver.Broken(l.cause(errno))
		return true
	}
	if filled := min(n, len(direct)); filled > 0 {
		l.receiver.Filled(filled)
		n -= filled
	}
	if n > 0 && l.fd >= 0 {
		l.receiver.Feed(buffer[:n])
	}
	return true
}

// cause explains the end of the incoming stream.
func (l *tcpLink) cause(errno unix.Errno) error {
	switch {
	case l.writeErr != nil:
		return l.writeErr
	case errno == 0 || errno == unix.ECONNRESET || errno == unix.EPIPE:
		return ErrEnded
	}
	return errno
}

func (l *tcpLink) Flush() {
	if l.mute {
		l.out.Discard()
	}
	if l.events&unix.EPOLLOUT != 0 {
		return // still full
	}
	for l.out.Unsent() > 0 {
		n, tried, errno := l.write()
		if errno != 0 && !again(errno) {
			l.writeErr, l.mute = l.cause(errno), true
			l.out.Discard()
			_ = unix.Shutdown(l.fd, unix.SHUT_RDWR) // makes sure that reading ends too
			return
		}
		l.out.Advance(n)
		l.out.Release(l.out.Sent())
		if n < tried {
			l.net.want(&l.socket, unix.EPOLLIN|unix.EPOLLOUT)
			return
		}
	}
}

// write makes one system call.
func (l *tcpLink) write() (n, tried int, errno unix.Errno) {
	at, unsent := l.out.Sent(), l.out.Unsent()
	if piece := l.out.Piece(at, unsent); len(piece) == unsent {
		n, errno = send(l.fd, piece)
		return n, unsent, errno
	}
	parts := l.net.parts[:0]
	for tried < unsent && len(parts) < cap(parts) {
		piece := l.out.Piece(at+int64(tried), unsent-tried)
		parts = append(parts, iovec(piece))
		tried += len(piece)
	}
	n, errno = sendmsg(l.fd, parts)
	clear(parts)
	return n, tried, errno
}

// Undelivered includes what the peer's kernel has not acknowledged: closing a
// socket with unread input resets it, and would discard those bytes.
func (l *tcpLink) Undelivered() int {
	inKernel, _ := unix.IoctlGetUint32(l.fd, unix.SIOCOUTQ)
	return l.out.Held() + int(inKernel)
}

func (l *tcpLink) Shutdown() {
	l.mute = true
	l.net.want(&l.socket, unix.EPOLLIN)
	_ = unix.Shutdown(l.fd, unix.SHUT_WR) // fails only if the peer has gone, which reading will show
}
