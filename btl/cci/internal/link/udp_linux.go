//go:build !portable

package link

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/rankwire/rankwire/btl/cci/internal/shrink"
	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

// Every link has a connected socket of its own. The kernel then sorts datagrams
// by peer, gives each peer its own buffer, knows the path's MTU, and reports a
// peer whose port has closed. A listener only answers Open datagrams, with the
// port of the socket that it made for the dialler.

const (
	// socketBuffer is what is asked for; net.core.rmem_max and wmem_max cap it.
	socketBuffer = 4 << 20
	// readBurst is the number of reads in one system call, each of up to readSize.
	readBurst = 8
	readSize  = 64 << 10
)

// caller identifies a dialler's attempt, whose Open may come several times.
type caller struct {
	from netip.AddrPort
	id   uint64
}

type udpNetwork struct {
	*poller
	accepted shrink.Map[caller, *udpLink]
	batch    batch
	// Every link reads into these, and keeps nothing there.
	buffers  [readBurst][]byte
	parts    [readBurst]unix.Iovec
	messages [readBurst]mmsghdr
}

// NewUDP returns the network of cci-sock.
func NewUDP(clock *Clock) (Network, error) {
	p, err := newPoller(clock)
	if err != nil {
		return nil, err
	}
	n := &udpNetwork{poller: p}
	for i := range n.buffers {
		n.buffers[i] = make([]byte, readSize)
		n.parts[i] = iovec(n.buffers[i])
		n.messages[i].Msghdr = message(n.parts[i : i+1])
	}
	return n, nil
}

func tuneUDP(fd int) {
	prefer(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, socketBuffer)
	prefer(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, socketBuffer)
}

func (n *udpNetwork) Listen(addr netip.Addr, accept func(Link)) (netip.AddrPort, error) {
	fd, at, err := openSocket(unix.SOCK_DGRAM, addr, tuneUDP, func(int) error { return nil })
	if err != nil {
		return at, err
	}
	s := new(socket)
	s.ready = func(uint32) bool {
		for range acceptBurst {
			size, from, err := unix.Recvfrom(fd, n.buffers[0], 0)
			if err != nil {
				break
			}
			if reply := n.answer(addr, addrPort(from), n.buffers[0][:size], accept); reply != nil {
				_ = unix.Sendto(fd, reply, 0, from) // the dialler asks again
			}
		}
		return true
	}
	return at, n.addListener(s, fd)
}

// answer returns the reply to a datagram at a listener, which is never the longer of the two.
func (n *udpNetwork) answer(local netip.Addr, from netip.AddrPort, datagram []byte, accept func(Link)) []byte {
	request, err := wire.ParseOpen(datagram)
	if notice := wire.VersionNotice(); errors.Is(err, wire.ErrVersion) && len(datagram) > len(notice) {
		return notice
	}
	if err != nil || request.Port != 0 || request.Limit != 0 {
		return nil
	}
	who := caller{from, request.ID}
	l := n.accepted.Get(who)
	if l == nil {
		var port uint16
		if l, port, err = n.newLink(local, from); err != nil {
			return refusal(request, LimitOf(err))
		}
		l.caller, l.theirs = who, request
		l.ours.Echo, l.ours.Port = request.ID, port
		n.accepted.Put(who, l)
		accept(l)
	}
	return l.ours.Append(nil)
}

// refusal is the reply to a request that got no socket. Without one the dialler asks again.
func refusal(request wire.Open, limit wire.Limit) []byte {
	if limit == 0 {
		return nil
	}
	request.Echo, request.Limit = request.ID, limit
	return request.Append(nil)
}

func (n *udpNetwork) Dial(from netip.Addr, to netip.AddrPort) (Link, error) {
	l, _, err := n.newLink(from, to)
	if err != nil {
		return nil, err
	}
	l.reportUnreachable(1)
	return l, nil
}

func (n *udpNetwork) newLink(from netip.Addr, to netip.AddrPort) (*udpLink, uint16, error) {
	fd, local, err := dialSocket(unix.SOCK_DGRAM, from, to, tuneUDP)
	if err != nil {
		return nil, 0, err
	}
	l := &udpLink{net: n, peer: to.Addr(), openBackoff: firstOpenRetry}
	l.timer = n.clock.NewTimer(l.tick)
	l.ready, l.fail = l.read, func(err error) { l.receiver.Broken(err) }
	if err := n.add(&l.socket, fd); err != nil {
		return nil, 0, err
	}
	if err := l.forbidFragments(); err != nil {
		n.remove(&l.socket)
		return nil, 0, err
	}
	prefer(fd, unix.SOL_UDP, unix.UDP_GRO, 1)
	l.gso = prefer(fd, unix.SOL_UDP, unix.UDP_SEGMENT, 0)
	var id [8]byte
	rand.Read(id[:])
	// The kernel reports twice the size, half being meant for its own records.
	buffer, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
	l.ours = wire.Open{ID: binary.LittleEndian.Uint64(id[:]), Datagram: l.PathDatagram(), Window: max(buffer/2, 16<<10)}
	return l, local.Port(), nil
}
