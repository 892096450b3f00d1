//go:build !portable

package link

import (
	"errors"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankwire/rankwire/btl/cci/internal/rudp"
	"github.com/rankwire/rankwire/btl/cci/internal/sendq"
	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

const firstOpenRetry = 10 * time.Millisecond

// udpLink joins a rudp.Session to a socket.
type udpLink struct {
	socket
	net          *udpNetwork
	out          *sendq.Queue
	receiver     Receiver
	timer        *Timer
	peer         netip.Addr
	caller       caller // zero in a dialler
	ours, theirs wire.Open
	session      *rudp.Session // nil until a dialler has its reply

	openAt, openBackoff time.Duration
	gso                 bool
	streaming           bool  // the last read found something, so the next may find much
	err                 error // kept until all that arrived has been read
}

func (l *udpLink) Start(out *sendq.Queue, r Receiver) {
	l.out, l.receiver = out, r
	if l.accepted() {
		l.session = rudp.New(l.ours, l.theirs, out, l)
	} else {
		l.sendOpen(l.net.clock.Now())
	}
}

func (l *udpLink) accepted() bool { return l.caller.from.IsValid() }

// running is false in an accepted link until the dialler has moved to its port,
// which also shows that the dialler's address is not forged.
func (l *udpLink) running() bool {
	return l.fd >= 0 && l.session != nil && (l.session.Heard() || !l.accepted())
}

func (l *udpLink) Trust()           { l.net.trust(&l.socket) }
func (l *udpLink) Undelivered() int { return l.out.Held() }

func (l *udpLink) Shutdown() {
	if l.running() {
		l.session.Shutdown()
	}
}

func (l *udpLink) Close() {
	if l.running() {
		l.session.Close()
	}
	l.timer.Close()
	l.net.accepted.Delete(l.caller)
	l.net.remove(&l.socket)
}

func (l *udpLink) Flush() {
	if l.running() {
		l.session.Flush(l.net.clock.Now())
		l.transmit()
	}
}

// transmit follows every call of the session that may have sent data.
func (l *udpLink) transmit() {
	l.net.batch.send(l)
	l.timer.Schedule(l.session.Deadline())
}

func (l *udpLink) tick(now time.Duration) {
	switch {
	case l.err != nil:
		l.timer.Schedule(now) // until the socket is empty
		l.read(unix.EPOLLIN)
	case l.session == nil && now >= l.openAt:
		l.sendOpen(now)
	case l.session == nil:
		l.timer.Schedule(l.openAt)
	case l.running():
		l.session.Tick(now)
		l.transmit()
	}
}

func (l *udpLink) sendOpen(now time.Duration) {
	l.SendControl(l.ours.Append(nil))
	l.openAt = now + l.openBackoff
	l.openBackoff = min(2*l.openBackoff, rudp.HeartbeatInterval)
	l.timer.Schedule(l.openAt)
}

// replied takes what a dialler got from the listener.
func (l *udpLink) replied(datagram []byte) {
	reply, err := wire.ParseOpen(datagram)
	if errors.Is(err, wire.ErrVersion) {
		l.end(err)
	}
	if err != nil || reply.Echo != l.ours.ID {
		return
	}
	if reply.Limit != 0 {
		l.end(reply.Limit.AtPeer())
	}
	if reply.Port == 0 || l.err != nil {
		return
	}
	if err := unix.Connect(l.fd, sockaddr(netip.AddrPortFrom(l.peer, reply.Port))); err != nil {
		l.end(err)
		return
	}
	l.reportUnreachable(0)
	l.session = rudp.New(l.ours, reply, l.out, l)
	l.tick(l.net.clock.Now())
}

// reportUnreachable sets whether the socket fails on an unreachable host, not
// only on a closed port. A dial should; an open link should outlast a bad moment.
func (l *udpLink) reportUnreachable(on int) {
	if l.peer.Is4() {
		prefer(l.fd, unix.IPPROTO_IP, unix.IP_RECVERR, on)
	} else {
		prefer(l.fd, unix.IPPROTO_IPV6, unix.IPV6_RECVERR, on)
	}
}

// forbidFragments has the kernel refuse a datagram over the path's MTU, and routers drop one.
func (l *udpLink) forbidFragments() error {
	level, option, value := unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_DO
	if l.peer.Is6() {
		level, option, value = unix.IPPROTO_IPV6, unix.IPV6_MTU_DISCOVER, unix.IPV6_PMTUDISC_DO
	}
	return os.NewSyscallError("setsockopt MTU_DISCOVER", unix.SetsockoptInt(l.fd, level, option, value))
}

// PathDatagram is what the kernel knows from its route and from ICMP.
func (l *udpLink) PathDatagram() int {
	level, option, headers := unix.IPPROTO_IP, unix.IP_MTU, 20+8
	if l.peer.Is6() {
		level, option, headers = unix.IPPROTO_IPV6, unix.IPV6_MTU, 40+8
	}
	mtu, err := unix.GetsockoptInt(l.fd, level, option)
	if err != nil {
		return wire.MaxDatagram // it has no route at the moment, and so knows no limit
	}
	return min(max(mtu-headers, wire.MinDatagram), wire.MaxDatagram)
}

func (l *udpLink) end(err error) {
	if l.err == nil {
		l.err = err
		l.timer.Schedule(0)
	}
}

// trouble takes the error of a send or a read. Most only mean that a datagram is lost.
func (l *udpLink) trouble(errno unix.Errno) {
	switch {
	case errno == 0 || again(errno) || errno == unix.ENOBUFS:
	case l.session == nil && errno != unix.EPERM: // a firewall gives that for a packet it drops
		l.end(errno)
	case l.session == nil:
	case errno == unix.ECONNREFUSED:
		l.end(ErrEnded)
	case errno == unix.EMSGSIZE:
		l.session.Shrink()
		l.timer.Schedule(0)
	}
}

func (l *udpLink) read(uint32) bool {
	n := l.net
	count, errno := 1, unix.Errno(0)
	if l.streaming {
		count, errno = recvmmsg(l.fd, n.messages[:])
	} else {
		var size int
		size, errno = recv(l.fd, n.buffers[0])
		n.messages[0].n = uint32(size)
	}
	if l.streaming = errno == 0; errno != 0 {
		if l.err != nil && errno != unix.EINTR {
			l.receiver.Broken(l.err)
			return true
		}
		l.trouble(errno)
		return !again(errno)
	}
	now, held := n.clock.Now(), l.out.Held()
	for i := 0; i < count && l.fd >= 0; i++ {
		if datagram := n.buffers[i][:n.messages[i].n]; l.session == nil {
			l.replied(datagram)
		} else if l.session.Receive(datagram, now) {
			l.end(ErrEnded)
		}
	}
	if l.running() {
		l.session.Flush(now)
		l.transmit()
		if held > 0 {
			l.receiver.Drained()
		}
	}
	return true
}

// Deliver, SendData and SendControl, with PathDatagram, make the link its session's rudp.Port.

func (l *udpLink) Deliver(data []byte) {
	if l.fd >= 0 {
		l.receiver.Feed(data)
	}
}

func (l *udpLink) SendData(p *wire.Packet, at int64) { l.net.batch.add(l, p, at) }

func (l *udpLink) SendControl(datagram []byte) {
	_, errno := send(l.fd, datagram)
	l.trouble(errno)
}
