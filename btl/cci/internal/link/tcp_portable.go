//go:build unix && (!linux || portable)

package link

import (
	"cmp"
	"errors"
	"net"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rankwire/rankwire/btl/cci/internal/sendq"
)

// connLink reads and writes the descriptor of a net.Conn, which never blocks.
type connLink struct {
	net        *connNetwork
	cancelDial func()
	conn       *net.TCPConn // nil while it is being dialled
	raw        syscall.RawConn
	fd         int // valid until closed, since only Close closes conn
	out        *sendq.Queue
	receiver   Receiver

	trusted   atomic.Bool
	announced atomic.Bool // news of input is waiting for Poll
	polled    bool        // in net.polled
	quiet     int         // reads in a row that found nothing

	full, closed bool
	mute         bool  // nothing more will be written
	writeErr     error // kept until all that arrived has been read
}

func (l *connLink) Start(out *sendq.Queue, r Receiver) { l.out, l.receiver = out, r }
func (l *connLink) Trust()                             { l.trusted.Store(true) }

func (l *connLink) dialled(conn *net.TCPConn, err error) {
	if err == nil && !l.closed {
		err = l.attach(conn)
	}
	if conn != nil && l.conn == nil {
		conn.Close()
	}
	switch {
	case l.closed:
	case err != nil:
		l.receiver.Broken(causeOf(err))
	default:
		l.receiver.Drained()
	}
}

func (l *connLink) attach(conn net.Conn) (err error) {
	tcp := conn.(*net.TCPConn)
	if l.raw, err = tcp.SyscallConn(); err != nil {
		return err
	}
	if err := l.raw.Control(func(fd uintptr) { l.fd = int(fd) }); err != nil {
		return err
	}
	l.conn = tcp
	hasInput := l.hasInput
	l.net.waiting.Go(func() {
		_ = l.raw.Read(func(uintptr) (done bool) { // it runs whenever input comes, until conn is closed
			if !l.announced.Swap(true) {
				l.net.post(hasInput, !l.trusted.Load())
			}
			return false
		})
	})
	return nil
}

func (l *connLink) hasInput() {
	l.announced.Store(false)
	if !l.polled {
		l.polled, l.net.polled = true, append(l.net.polled, l)
	}
}

func (l *connLink) read() bool {
	direct, ahead := l.receiver.Space()
	into := direct
	if len(direct) == 0 {
		into = l.net.buffer[:min(ahead, len(l.net.buffer))]
	}
	switch n, err := unix.Read(l.fd, into); {
	case errors.Is(err, unix.EAGAIN):
		return false
	case errors.Is(err, unix.EINTR):
	case n <= 0:
		l.receiver.Broken(cmp.Or(l.writeErr, causeOf(err)))
	case len(direct) > 0:
		l.receiver.Filled(n)
	default:
		l.receiver.Feed(into[:n])
	}
	return true
}

// causeOf explains the end of a stream, without the addresses that package net adds.
func causeOf(err error) error {
	if err == nil || errors.Is(err, unix.ECONNRESET) || errors.Is(err, unix.EPIPE) {
		return ErrEnded
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	return err
}

func (l *connLink) Flush() {
	for l.conn != nil && !l.mute && !l.full && l.out.Unsent() > 0 {
		switch n, err := unix.Write(l.fd, l.out.Piece(l.out.Sent(), l.out.Unsent())); {
		case err == nil:
			l.out.Advance(n)
			l.out.Release(l.out.Sent())
		case errors.Is(err, unix.EAGAIN):
			l.full = true
			l.net.waiting.Go(l.awaitRoom)
		case !errors.Is(err, unix.EINTR):
			l.writeErr = causeOf(err)
			l.Shutdown()
			_ = l.conn.CloseRead() // makes sure that reading ends too
		}
	}
	if l.mute {
		l.out.Discard()
	}
}

func (l *connLink) awaitRoom() {
	_ = l.raw.Write(func(fd uintptr) (done bool) { // it fails only if conn is closed
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, 0)
		return n > 0 || err != nil
	})
	l.net.post(func() {
		if l.full = false; !l.closed {
			l.receiver.Drained()
		}
	}, !l.trusted.Load())
}

// Undelivered is never 0. Closing a socket with unread input would discard what the kernel still holds,
// and no portable call counts that. So the link ends its stream, and lasts until the peer does likewise.
func (l *connLink) Undelivered() int {
	if l.out.Held() == 0 {
		l.Shutdown()
	}
	return l.out.Held() + 1
}

func (l *connLink) Shutdown() {
	if !l.mute && l.conn != nil {
		_ = l.conn.CloseWrite() // fails only if the peer has gone, which reading will show
	}
	l.mute = true
}

func (l *connLink) Close() {
	if l.closed, l.mute = true, true; l.conn != nil {
		l.conn.Close()
	} else {
		l.cancelDial()
	}
}
