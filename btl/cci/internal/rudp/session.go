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
	// HeartbeatInterval is the longest that a session sends nothing. UDP has no other
	// way to learn that a peer's process has ended: its kernel refuses the heartbeat.
	HeartbeatInterval = 400 * time.Millisecond
	firstHeartbeat    = 2 * time.Millisecond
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
	// PathDatagram is the largest datagram that the host believes to reach the peer whole.
	PathDatagram() int
}

// Session is one end of a stream in each direction. A side's ID is also where
// its sequence numbers and stamps start.
type Session struct {
	port         Port
	ours, theirs wire.Open
	tx           sender
	rx           receiver

	heard       bool
	heartbeatAt time.Duration
	backoff     time.Duration // between heartbeats, until the peer is heard
	packet      wire.Packet   // the one being sent
	control     [wire.MinDatagram]byte
}

// New returns the session that two Open datagrams have agreed on. It sends what
// is appended to out, and releases it when it is acknowledged.
func New(ours, theirs wire.Open, out *sendq.Queue, port Port) *Session {
	s := &Session{port: port, ours: ours, theirs: theirs, backoff: firstHeartbeat}
	s.tx = newSender(out, uint32(ours.ID), s.fit(min(ours.Datagram, theirs.Datagram)), theirs.Window)
	s.rx = receiver{next: theirs.ID, echo: uint32(theirs.ID), probe: uint32(theirs.ID), window: ours.Window}
	return s
}

// fit bounds a size, so that several packets fit in the peer's window, or none would follow a lost one.
func (s *Session) fit(datagram int) int {
	return max(min(datagram, s.theirs.Window/4), wire.MinDatagram)
}

// Heard reports whether any packet has come from the peer.
func (s *Session) Heard() bool { return s.heard }

// Shrink follows a fall in Port.PathDatagram. The port's own methods may call it.
// What was too large goes again, in parts, with the next Flush or Tick.
func (s *Session) Shrink() {
	if datagram := s.fit(s.port.PathDatagram()); datagram < s.tx.path.high {
		s.tx.path.limit(datagram)
		s.tx.oversize = true
	}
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
		switch p.Kind {
		case wire.PacketData:
			s.rx.arrived(&p, body, now, s.port)
		case wire.PacketProbe:
			s.rx.probed(&p)
			s.sendControl(wire.PacketAck) // before a later stamp can hide this one
		}
	}
	return false
}

// Flush sends the data that the windows allow, and an acknowledgement if one is urgent.
func (s *Session) Flush(now time.Duration) {
	if s.tx.out != nil && s.tx.path.due(s.tx.out.Unsent(), now) {
		s.probePath(now)
	}
	for p, ackNow := s.tx.next(now); p != nil; p, ackNow = s.tx.next(now) {
		s.sendData(p, ackNow)
	}
	if s.rx.urgent {
		s.sendControl(wire.PacketAck)
	}
}

// Tick runs the timers that are due.
func (s *Session) Tick(now time.Duration) {
	if p, ping := s.tx.timeout(now); p != nil {
		s.sendProbe(ping, s.control[:wire.PacketHeaderSize])
		s.sendData(p, true)
	}
	if s.rx.ackAt != 0 && now >= s.rx.ackAt {
		s.rx.urgent = true
	}
	if now >= s.heartbeatAt {
		s.tx.trim()
		s.rx.urgent = true
		s.heartbeatAt = now.Truncate(HeartbeatInterval) + HeartbeatInterval // sessions share their wake-ups
		if !s.heard {
			s.heartbeatAt = now + s.backoff
			s.backoff = min(2*s.backoff, HeartbeatInterval)
		}
	}
	s.Flush(now)
}

// Deadline is when Tick is next needed.
func (s *Session) Deadline() time.Duration {
	at := s.heartbeatAt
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

// probePath tries a larger size. A ping follows, whose answer shows if that was lost.
func (s *Session) probePath(now time.Duration) {
	stamp := s.tx.nextStamp()
	if size := s.tx.path.startProbe(stamp, s.fit(s.port.PathDatagram()), now); size > 0 {
		s.sendProbe(stamp, make([]byte, size))
		s.sendProbe(s.tx.nextStamp(), s.control[:wire.PacketHeaderSize])
	}
}

func (s *Session) sendProbe(stamp uint32, datagram []byte) {
	s.packet = wire.Packet{
		ID: s.theirs.ID, Kind: wire.PacketProbe, Length: len(datagram) - wire.PacketHeaderSize,
		Ack: s.rx.next, Stamp: stamp, Echo: s.rx.echo,
	}
	s.packet.Put(datagram)
	s.port.SendControl(datagram)
}

func (s *Session) sendControl(kind wire.PacketKind) {
	b := s.control[:wire.PacketHeaderSize]
	if kind == wire.PacketAck {
		b = s.rx.appendRanges(b)
	}
	s.packet = wire.Packet{
		ID: s.theirs.ID, Kind: kind, Length: len(b) - wire.PacketHeaderSize,
		Ack: s.rx.next, Stamp: s.rx.probe, Echo: s.rx.echo,
	}
	s.packet.Put(b)
	s.rx.urgent, s.rx.ackAt = false, 0
	s.port.SendControl(b)
}

// later compares stamps, which wrap.
func later(a, b uint32) bool { return int32(a-b) > 0 }
