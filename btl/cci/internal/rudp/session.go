// Package rudp makes a reliable, ordered stream of bytes out of datagrams. It has
// no socket and no clock of its own, so a simulated network can drive it.
package rudp

import (
	"time"

	"github.com/rankwire/rankwire/btl/cci/internal/sendq"
	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

const (
	// ackDelay is how long an acknowledgement waits for data to ride on.
	ackDelay = 500 * time.Microsecond
	// ProbeInterval is the longest that a session sends nothing. UDP has no other
	// way to learn that a peer's process has ended: its kernel refuses the probe.
	ProbeInterval = 400 * time.Millisecond
	firstProbe    = 2 * time.Millisecond
	// overhead is charged to the windows for each packet, since a socket's buffer
	// is charged for more than the bytes.
	overhead = 512
)

// Port is a session's surroundings.
type Port interface {
	// SendData sends p, with p.Length bytes of the queue from position at.
	SendData(p *wire.Packet, at int64)
	// SendControl sends a whole datagram.
	SendControl(datagram []byte)
	// Deliver hands over the next bytes of the stream, which are borrowed for the call.
	Deliver(data []byte)
}

// Session is one end of a stream in each direction. A side's ID is also where
// its sequence numbers and stamps start.
type Session struct {
	port         Port
	ours, theirs wire.Open
	tx           sender
	rx           receiver

	heard   bool
	probeAt time.Duration
	backoff time.Duration // between probes, until the peer is heard
	packet  wire.Packet   // the one being sent
	control [wire.MinDatagram]byte
}

// New returns the session that two Open datagrams have agreed on. It sends what
// is appended to out, and releases it when it is acknowledged.
func New(ours, theirs wire.Open, out *sendq.Queue, port Port) *Session {
	s := &Session{port: port, ours: ours, theirs: theirs, backoff: firstProbe}
	// Several packets must fit in the peer's window, or none would follow a lost one.
	datagram := min(ours.Datagram, theirs.Datagram, max(theirs.Window/4, wire.MinDatagram))
	s.tx = newSender(out, uint32(ours.ID), datagram-wire.PacketHeaderSize, theirs.Window)
	s.rx = receiver{next: theirs.ID, echo: uint32(theirs.ID), window: ours.Window}
	return s
}

// Heard reports whether any packet has come from the peer.
func (s *Session) Heard() bool { return s.heard }

// Shrink lowers the size of new datagrams, when the path turns out to be narrower.
func (s *Session) Shrink(datagram int) {
	s.tx.payload = min(s.tx.payload, max(datagram, wire.MinDatagram)-wire.PacketHeaderSize)
}

// Receive takes a datagram, or several that are joined, and ignores what is not
// for this session. It reports whether the peer has closed. Flush should follow
// a batch of calls.
func (s *Session) Receive(datagrams []byte, now time.Duration) (closed bool) {
	var p wire.Packet
	for len(datagrams) > 0 {
		body, rest, err := p.Parse(datagrams)
		if err != nil || p.ID != s.ours.ID {
			return false
		}
		datagrams, s.heard = rest, true
		if p.Kind == wire.PacketClose {
			return true
		}
		s.tx.acknowledged(&p, int64(p.Ack-s.ours.ID), body, now)
		if p.Kind == wire.PacketData {
			s.rx.arrived(&p, body, now, s.port)
		}
	}
	return false
}

// Flush sends the data that the windows allow, and an acknowledgement if one is urgent.
func (s *Session) Flush(now time.Duration) {
	for p, ackNow := s.tx.next(now); p != nil; p, ackNow = s.tx.next(now) {
		s.sendData(p, ackNow)
	}
	if s.rx.urgent {
		s.sendControl(wire.PacketAck)
	}
}

// Tick runs the timers that are due.
func (s *Session) Tick(now time.Duration) {
	if p := s.tx.timeout(now); p != nil {
		s.sendData(p, true)
	}
	if s.rx.ackAt != 0 && now >= s.rx.ackAt {
		s.rx.urgent = true
	}
	if now >= s.probeAt {
		s.rx.urgent = true
		s.probeAt = now.Truncate(ProbeInterval) + ProbeInterval // sessions share their wake-ups
		if !s.heard {
			s.probeAt = now + s.backoff
			s.backoff = min(2*s.backoff, ProbeInterval)
		}
	}
	s.Flush(now)
}

// Deadline is when Tick is next needed.
func (s *Session) Deadline() time.Duration {
	at := s.probeAt
	if s.rx.ackAt != 0 {
		at = min(at, s.rx.ackAt)
	}
	if s.tx.timeoutAt != 0 {
		at = min(at, s.tx.timeoutAt)
	}
	return at
}

// Shutdown gives up sending. The session still acknowledges, starting now.
func (s *Session) Shutdown() {
	s.tx.stop()
	s.sendControl(wire.PacketAck)
}

// Close tells the peer, once and unreliably, that the session is gone.
func (s *Session) Close() { s.sendControl(wire.PacketClose) }

func (s *Session) sendData(p *flying, ackNow bool) {
	s.packet = wire.Packet{
		ID: s.theirs.ID, Kind: wire.PacketData, AckNow: ackNow, Length: p.n,
		Seq: s.ours.ID + uint64(p.at), Ack: s.rx.next, Stamp: p.stamp, Echo: s.rx.echo,
	}
	if len(s.rx.early) == 0 { // otherwise this header does not say it all
		s.rx.urgent, s.rx.ackAt = false, 0
	}
	s.port.SendData(&s.packet, p.at)
}

func (s *Session) sendControl(kind wire.PacketKind) {
	b := s.control[:wire.PacketHeaderSize]
	if kind == wire.PacketAck {
		b = s.rx.appendRanges(b)
	}
	s.packet = wire.Packet{ID: s.theirs.ID, Kind: kind, Length: len(b) - wire.PacketHeaderSize, Ack: s.rx.next, Echo: s.rx.echo}
	s.packet.Put(b)
	s.rx.urgent, s.rx.ackAt = false, 0
	s.port.SendControl(b)
}

// later compares stamps, which wrap.
func later(a, b uint32) bool { return int32(a-b) > 0 }
