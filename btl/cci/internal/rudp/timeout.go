package rudp

import (
	"time"

	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

// persistentTimeouts is the timeout by which packets that were sent over three
// timeouts' time are all unanswered: persistent congestion (RFC 9002, 7.6).
const persistentTimeouts = 3

// silence is a run of timeouts. Its cause may be loss, or a peer that is slow to read.
// So each timeout sends a ping ahead of the packet, and the first answer tells which.
type silence struct {
	open     bool
	ping     uint32 // the stamp of the first
	missing  flying // the packet that the first timeout sent again, as it was before
	timeouts int    // since anything was delivered

	collapsed bool
	lastEarly uint32     // the latest stamp before the collapse
	before    congestion // as the collapse found it
}

// timeout returns the oldest missing packet if it is time to send it again, and the
// stamp of the ping. The acknowledgement will show what else is missing.
func (s *sender) timeout(now time.Duration) (p *flying, ping uint32) {
	if s.timeoutAt == 0 || now < s.timeoutAt {
		return nil, 0
	}
	if s.oversize {
		s.recut()
	}
	s.timeouts++
	s.timeoutAt = 0
	p = s.first(func(f fate) bool { return f != arrived })
	q := &s.silence
	if !q.open {
		*q = silence{open: true, ping: s.stamp + 1, missing: *p}
	}
	if q.timeouts++; q.timeouts == persistentTimeouts && !q.collapsed {
		q.collapsed, q.lastEarly, q.before = true, s.stamp, s.congestion
		s.congestion.collapse(s.stamp)
	}
	ping = s.nextStamp()
	return s.transmit(p, now), ping
}

// endSilence takes the first packet that echoes one of the silence's stamps.
func (s *sender) endSilence(ack *wire.Packet, upTo int64) {
	q := s.silence
	s.silence = silence{}
	if q.collapsed && !later(ack.Echo, q.lastEarly) { // the path did carry packets meanwhile
		q.before.setPacket(s.congestion.packet)
		s.congestion = q.before
	}
	if upTo <= q.missing.at {
		s.noteLoss(&q.missing, q.ping)
	}
}
