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
func (p *flying) size() int  { return p.n + wire.PacketHeaderSize }
func (p *flying) end() int64 { return p.at + int64(p.n) }

// sender cuts the queue into packets, and finds out which must be sent again.
type sender struct {
	out       *sendq.Queue // nil once stopped
	stamp     uint32
	packets   fifo.Ring[flying]
	trimmedAt uint32 // a stamp

	// The peer acknowledges only what it has read from its socket, so keeping
	// held within its window is flow control.
	held, window int
	underway     int // the part of held that counts against congestion
	lost         int // packets
	unasked      int // sent since an acknowledgement was last asked for

	path     pathMTU
	oversize bool // packets may be larger than the path now allows

	congestion congestion
	rtt        roundTrip
	timeoutAt  time.Duration // 0 if nothing is held
	timeouts   int           // since the last sample of the round trip
	silence    silence
}

func newSender(out *sendq.Queue, stamp uint32, datagram, window int) sender {
	s := sender{out: out, stamp: stamp, window: window, path: newPathMTU(datagram)}
	s.congestion = newCongestion(s.payload()+overhead, window)
	return s
}

func (s *sender) payload() int { return s.path.size - wire.PacketHeaderSize }

func (s *sender) nextStamp() uint32 {
	s.stamp++
	return s.stamp
}

// recut replaces each missing packet that is too large by lost ones that fit.
func (s *sender) recut() {
	s.oversize = false
	payload := s.payload()
	s.congestion.setPacket(payload + overhead)
	for range s.packets.Len() {
		p := s.packets.Pop()
		if p.fate == arrived || p.n <= payload {
			s.packets.Push(p)
			continue
		}
		s.count(&p, -1)
		s.held -= p.cost()
		for at := p.at; at < p.end(); at += int64(payload) {
			part := flying{at: at, n: min(payload, int(p.end()-at)), stamp: p.stamp, sentAt: p.sentAt, fate: lost}
			s.count(&part, +1)
			s.held += part.cost()
			s.packets.Push(part)
		}
	}
}

// trim gives up the room that a burst has left, if nothing was sent since the last trim.
func (s *sender) trim() {
	if s.packets.Len() == 0 && s.stamp == s.trimmedAt {
		s.packets = fifo.Ring[flying]{}
	}
	s.trimmedAt = s.stamp
}

func (s *sender) stop() { *s = sender{} }

// next returns the packet to send now, if any, and whether to ask for an acknowledgement.
func (s *sender) next(now time.Duration) (p *flying, ackNow bool) {
	if s.oversize {
		s.recut()
	}
	if s.out == nil || s.underway >= s.congestion.window {
		return nil, false
	}
	if s.lost > 0 {
		return s.transmit(s.first(func(f fate) bool { return f == lost }), now), true
	}
	n := min(s.out.Unsent(), s.payload())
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
	p.stamp, p.sentAt = s.nextStamp(), now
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

// acknowledged takes a packet that says all before position upTo has arrived.
func (s *sender) acknowledged(ack *wire.Packet, upTo int64, body []byte, now time.Duration) {
	if s.path.probe != 0 && ack.Kind == wire.PacketAck {
		s.path.acknowledged(ack)
		s.congestion.setPacket(s.payload() + overhead)
	}
	if s.silence.open && !later(s.silence.ping, ack.Echo) {
		s.endSilence(ack, upTo)
	}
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
	s.path.delivered(p.size())
	s.silence.timeouts = 0
	s.timeoutAt = now + s.rtt.timeout(s.timeouts)
}

// noteLoss takes a packet that a later one has overtaken, and the last stamp of its round trip.
func (s *sender) noteLoss(p *flying, roundEnd uint32) {
	s.congestion.lost(p.stamp, s.stamp)
	if s.path.lost(p.size(), p.stamp, roundEnd) {
		s.oversize = true
	}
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
			s.noteLoss(p, s.stamp)
		default:
			suspect = true
		}
	}
	if suspect { // it may only be late, but is not worth a whole timeout
		s.timeoutAt = min(s.timeoutAt, now+s.rtt.smooth/4+1)
	}
}
