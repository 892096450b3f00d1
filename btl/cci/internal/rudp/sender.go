package rudp

import (
	"time"

	"github.com/rankwire/rankwire/btl/cci/internal/sendq"
	"github.com/rankwire/rankwire/btl/cci/internal/wire"
	"github.com/rankwire/rankwire/internal/mem/fifo"
)

const (
	// reorderLimit is how many later packets must have arrived to call one lost.
	reorderLimit = 3
	// ackEvery is the most that is sent without asking for an acknowledgement.
	ackEvery = 256 << 10
)

type fate uint8

const (
	underway fate = iota
	arrived       // but something before it has not
	lost          // and not yet sent again
)

// flying is a packet that the cumulative acknowledgement has not passed.
type flying struct {
	at     int64 // in the queue
	n      int
	stamp  uint32 // of its latest transmission, so an echo is never ambiguous
	sentAt time.Duration
	fate   fate
}

func (p *flying) cost() int  { return p.n + overhead }
func (p *flying) end() int64 { return p.at + int64(p.n) }

// sender cuts the queue into packets, and finds out which must be sent again.
type sender struct {
	out     *sendq.Queue // nil once stopped
	payload int
	stamp   uint32
	packets fifo.Ring[flying]

	// The peer acknowledges only what it has read from its socket, so keeping
	// held within its window is flow control.
	held, window int
	underway     int // the part of held that counts against congestion
	lost         int // packets
	unasked      int // sent since an acknowledgement was last asked for

	congestion congestion
	rtt        roundTrip
	timeoutAt  time.Duration // 0 if nothing is held
	timeouts   int           // since the last sample of the round trip
}

func newSender(out *sendq.Queue, stamp uint32, payload, window int) sender {
	return sender{out: out, payload: payload, stamp: stamp, window: window, congestion: newCongestion(payload+overhead, window)}
}

func (s *sender) stop() { *s = sender{} }

// next returns the packet to send now, if any, and whether to ask for an acknowledgement.
func (s *sender) next(now time.Duration) (p *flying, ackNow bool) {
	if s.out == nil || s.underway >= s.congestion.window {
		return nil, false
	}
	if s.lost > 0 {
		return s.transmit(s.first(func(f fate) bool { return f == lost }), now), true
	}
	n := min(s.out.Unsent(), s.payload)
	if n == 0 || s.held > 0 && s.held+n+overhead > s.window {
		return nil, false
	}
	s.packets.Push(flying{at: s.out.Sent(), n: n})
	p = s.packets.At(s.packets.Len() - 1)
	s.out.Advance(n)
	s.held += p.cost()
	s.underway += p.cost()
	s.unasked += p.cost()
	if s.unasked >= min(s.congestion.window/2, ackEvery) || s.underway >= s.congestion.window {
		s.unasked, ackNow = 0, true
	}
	return s.transmit(p, now), ackNow
}

func (s *sender) first(match func(fate) bool) *flying {
	for i := range s.packets.Len() {
		if p := s.packets.At(i); match(p.fate) {
			return p
		}
	}
	return s.packets.At(0)
}

func (s *sender) transmit(p *flying, now time.Duration) *flying {
	s.setFate(p, underway)
	s.stamp++
	p.stamp, p.sentAt = s.stamp, now
	if s.timeoutAt == 0 {
		s.timeoutAt = now + s.rtt.timeout(s.timeouts)
	}
	return p
}

func (s *sender) setFate(p *flying, f fate) {
	s.count(p, -1)
	p.fate = f
	s.count(p, +1)
}

func (s *sender) count(p *flying, sign int) {
	switch p.fate {
	case underway:
		s.underway += sign * p.cost()
	case lost:
		s.lost += sign
	}
}

// timeout returns the oldest missing packet if it is time to send it again. Its
// acknowledgement will show what else is missing.
func (s *sender) timeout(now time.Duration) *flying {
	if s.timeoutAt == 0 || now < s.timeoutAt {
		return nil
	}
	s.timeouts++
	s.timeoutAt = 0
	return s.transmit(s.first(func(f fate) bool { return f != arrived }), now)
}

// acknowledged takes a packet that says all before position upTo has arrived.
func (s *sender) acknowledged(ack *wire.Packet, upTo int64, body []byte, now time.Duration) {
	if s.packets.Len() == 0 || upTo < s.packets.At(0).at || upTo > s.out.Sent() {
		return // nothing to learn, overtaken, or false
	}
	for s.packets.Len() > 0 && s.packets.At(0).end() <= upTo {
		s.delivered(s.packets.At(0), ack.Echo, now)
		p := s.packets.Pop()
		s.held -= p.cost()
		s.out.Release(p.end())
	}
	switch {
	case s.packets.Len() == 0:
		s.timeoutAt, s.unasked = 0, 0
	case ack.Kind == wire.PacketAck && (len(body) > 0 || later(ack.Echo, s.packets.At(0).stamp)):
		s.findLosses(ack.Echo, upTo, body, now)
	}
}

func (s *sender) delivered(p *flying, echo uint32, now time.Duration) {
	if p.fate == arrived {
		return
	}
	s.setFate(p, arrived)
	if p.stamp == echo {
		// Only a sample ends the backing off. On a path slower than the timeout,
		// every packet would otherwise go twice, and none would ever give one.
		s.rtt.sample(now - p.sentAt)
		s.timeouts = 0
	}
	s.congestion.delivered(p.cost(), p.stamp)
	s.timeoutAt = now + s.rtt.timeout(s.timeouts)
}

// findLosses walks the packets beside the ranges that arrived. A packet outside
// them that was sent before the echoed one has been overtaken.
func (s *sender) findLosses(echo uint32, base int64, ranges []byte, now time.Duration) {
	var r wire.Range
	taken, suspect := 0, false
	for i := range s.packets.Len() {
		p := s.packets.At(i)
		for len(ranges) > 0 && base+int64(r.End) < p.end() {
			r, ranges = wire.NextRange(ranges)
			taken++
		}
		past := base+int64(r.End) < p.end()
		if past && taken == wire.MaxRanges {
			break // the list is full, and says nothing of these
		}
		switch {
		case !past && base+int64(r.Start) <= p.at:
			s.delivered(p, echo, now)
		case p.fate != underway || !later(echo, p.stamp):
		case echo-p.stamp >= reorderLimit || now-p.sentAt > s.rtt.smooth*5/4:
			s.setFate(p, lost)
			s.congestion.lost(p.stamp, s.stamp)
		default:
			suspect = true
		}
	}
	if suspect { // it may only be late, but is not worth a whole timeout
		s.timeoutAt = min(s.timeoutAt, now+s.rtt.smooth/4+1)
	}
}
