//go:build !portable

package link

import (
	"golang.org/x/sys/unix"

	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

const (
	// maxSegments is the most datagrams that every kernel with GSO cuts from one send.
	maxSegments = 64
	// inlineSize is the most data that is cheaper to copy behind its header than to point at.
	inlineSize = 512
	// packetParts is more than the runs of a queue that one packet can span.
	packetParts = 256
)

// batch gathers the packets of one link for one system call. It points into the
// link's queue, and so is sent before anything else can happen.
type batch struct {
	messages [16]mmsghdr
	cuts     [16]segmentation
	count    int
	parts    [1024]unix.Iovec
	used     int // of parts
	headers  [16 << 10]byte
	filled   int // of headers

	// The last message, which takes more packets for as long as they are of one size.
	first, segment, segments, bytes int
}

func (b *batch) add(l *udpLink, p *wire.Packet, at int64) {
	size := wire.PacketHeaderSize + p.Length
	joins := l.gso && b.count > 0 && size <= b.segment && b.bytes == b.segment*b.segments &&
		b.segments < maxSegments && b.bytes+size <= wire.MaxDatagram
	if !joins && b.count == len(b.messages) || b.used+packetParts > len(b.parts) ||
		b.filled+wire.PacketHeaderSize+inlineSize > len(b.headers) {
		b.send(l)
		joins = false
	}
	if !joins {
		b.count++
		b.first, b.segment, b.segments, b.bytes = b.used, size, 0, 0
	}
	b.segments++
	b.bytes += size

	header := b.headers[b.filled : b.filled+wire.PacketHeaderSize]
	p.Put(header)
	headerPart := &b.parts[b.used]
	b.used++
	for left := p.Length; left > 0; {
		piece := l.out.Piece(at+int64(p.Length-left), left)
		left -= len(piece)
		if p.Length <= inlineSize {
			header = append(header, piece...)
		} else {
			b.parts[b.used] = iovec(piece)
			b.used++
		}
	}
	*headerPart = iovec(header)
	b.filled += len(header)

	m := &b.messages[b.count-1].Msghdr
	*m = message(b.parts[b.first:b.used])
	if b.segments > 1 {
		b.cuts[b.count-1].attach(m, b.segment)
	}
}

// send empties the batch. What the kernel does not take is lost, and is sent again like any loss.
func (b *batch) send(l *udpLink) {
	if b.used == 1 {
		l.SendControl(b.headers[:b.filled])
		b.count = 0
	}
	for rest := b.messages[:b.count]; len(rest) > 0; {
		n, errno := sendmmsg(l.fd, rest)
		if errno == unix.EMSGSIZE { // which may be ICMP's report of an earlier datagram
			l.trouble(errno)
			n, errno = sendmmsg(l.fd, rest)
		}
		if rest[0].Control != nil && (errno == unix.EIO || errno == unix.EINVAL || errno == unix.EMSGSIZE) {
			if int(b.cuts[b.count-len(rest)].size) > l.PathDatagram() {
				errno = unix.EMSGSIZE
			} else {
				l.gso = false // the device cannot do it
			}
		}
		l.trouble(errno)
		rest = rest[max(n, 1):]
	}
	clear(b.parts[:b.used])
	b.count, b.used, b.filled = 0, 0, 0
}
