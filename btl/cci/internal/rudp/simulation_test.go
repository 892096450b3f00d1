package rudp

import (
	"bytes"
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl/cci/internal/sendq"
	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

const (
	testDatagram = 1472
	jumbo        = 8972
	testWindow   = 256 << 10
)

// weather is what a simulated link does to datagrams.
type weather struct {
	loss, duplicates float64
	delay, jitter    time.Duration
	// A bottleneck takes perPacket for each datagram, and drops those that would wait longer than buffer.
	perPacket, buffer time.Duration
	// A router drops datagrams over mtu, by default testDatagram. With icmp it tells their sender.
	mtu      int
	icmp     bool
	firstHop int // the largest datagram of the hosts' own links, if that is more
}

type inTransit struct {
	at       time.Duration
	to       *side
	datagram []byte // nil for ICMP
}

// simulation is two sessions, the link between them, and the time.
type simulation struct {
	weather
	random  *rand.Rand
	noise   *rand.ChaCha8
	now     time.Duration
	transit []inTransit // by time of arrival
	a, b    *side
}

type side struct {
	*Session
	sim       *simulation
	peer      *side
	out       *sendq.Queue
	sent, got []byte
	deaf      bool     // as a rank that does not poll
	unread    [][]byte // what its socket has held meanwhile
	route     int      // what its kernel takes for the largest datagram

	dataBytes, dataPackets, controlPackets, tooLarge int
	busyUntil                                        time.Duration
	drop                                             func(dataPacket int) bool
}

// newSimulation starts both streams, and both sides' stamps, just short of a wrap.
func newSimulation(seed uint64, w weather) *simulation {
	w.mtu = cmp.Or(w.mtu, testDatagram)
	s := &simulation{weather: w, random: rand.New(rand.NewPCG(seed, 0)), noise: rand.NewChaCha8([32]byte{}), now: time.Second}
	a := wire.Open{ID: math.MaxUint64 - 100, Datagram: max(w.mtu, w.firstHop), Window: testWindow}
	b := wire.Open{ID: math.MaxUint64 - 100_000, Datagram: jumbo, Window: testWindow}
	s.a, s.b = s.newSide(a, b), s.newSide(b, a)
	s.a.peer, s.b.peer = s.b, s.a
	return s
}

func (s *simulation) newSide(ours, theirs wire.Open) *side {
	d := &side{sim: s, route: ours.Datagram, out: sendq.New(new(sendq.Pool))}
	d.Session = New(ours, theirs, d.out, d)
	return d
}

func (d *side) write(n int) {
	data := d.out.Reserve(n)
	_, _ = d.sim.noise.Read(data)
	d.sent = append(d.sent, data...)
	d.Flush(d.sim.now)
}

func (d *side) writeMuch(n int) {
	for ; n > 0; n -= 64 << 10 {
		d.write(min(n, 64<<10))
	}
}

func (d *side) Deliver(data []byte) { d.got = append(d.got, data...) }

func (d *side) PathDatagram() int { return d.route }

func (d *side) SendData(p *wire.Packet, at int64) {
	datagram := make([]byte, wire.PacketHeaderSize)
	p.Put(datagram)
	for end := at + int64(p.Length); at < end; {
		piece := d.out.Piece(at, int(end-at))
		datagram = append(datagram, piece...)
		at += int64(len(piece))
	}
	d.dataBytes += p.Length
	if d.dataPackets++; d.drop == nil || !d.drop(d.dataPackets) {
		d.carry(datagram)
	}
}

func (d *side) SendControl(datagram []byte) {
	d.controlPackets++
	d.carry(bytes.Clone(datagram))
}

func (d *side) carry(datagram []byte) {
	s := d.sim
	if len(datagram) > s.mtu {
		d.tooLarge++
		if s.icmp {
			s.send(inTransit{at: s.now + s.delay, to: d})
		}
		return
	}
	if d.busyUntil-s.now > s.buffer {
		return
	}
	d.busyUntil = max(d.busyUntil, s.now) + s.perPacket
	for more := s.random.Float64() >= s.loss; more; more = s.random.Float64() < s.duplicates {
		at := d.busyUntil + s.delay + time.Duration(s.random.Int64N(int64(s.jitter)+1))
		s.send(inTransit{at, d.peer, datagram})
	}
}

func (s *simulation) send(item inTransit) {
	i, _ := slices.BinarySearchFunc(s.transit, item.at+1, func(t inTransit, at time.Duration) int { return cmp.Compare(t.at, at) })
	s.transit = slices.Insert(s.transit, i, item)
}

func (d *side) take(datagram []byte) {
	switch {
	case d.deaf:
		d.unread = append(d.unread, datagram)
		return
	case datagram == nil:
		d.route = d.sim.mtu
		d.Shrink()
	default:
		d.Receive(datagram, d.sim.now)
	}
	d.Flush(d.sim.now)
}

// resume has a deaf side read all that has come, as one batch.
func (d *side) resume() {
	d.Receive(slices.Concat(d.unread...), d.sim.now)
	d.deaf, d.unread = false, nil
	d.Flush(d.sim.now)
}

// transfer sends n bytes from a to b, and returns how long that took.
func (s *simulation) transfer(t *testing.T, n int) time.Duration {
	t.Helper()
	s.a.writeMuch(n)
	return s.finish(t)
}

// step advances to the next event.
func (s *simulation) step() {
	next := min(s.a.Deadline(), s.b.Deadline())
	if len(s.transit) > 0 && s.transit[0].at <= next {
		t := s.transit[0]
		s.now, s.transit = max(s.now, t.at), s.transit[1:]
		t.to.take(t.datagram)
		return
	}
	s.now = max(s.now, next)
	s.a.Tick(s.now)
	s.b.Tick(s.now)
}

func (s *simulation) runFor(d time.Duration) {
	for end := s.now + d; s.now < end; {
		s.step()
	}
}

// finish runs until all is acknowledged, checks both streams, and returns how long that took.
func (s *simulation) finish(t *testing.T) time.Duration {
	t.Helper()
	start := s.now
	for s.a.out.Held()+s.b.out.Held() > 0 {
		if s.step(); s.now-start > 10*time.Minute {
			t.Fatal("the streams are stuck")
		}
	}
	for _, d := range []*side{s.a, s.b} {
		require.True(t, bytes.Equal(d.sent, d.peer.got), "sent %d bytes, got %d", len(d.sent), len(d.peer.got))
		require.Zero(t, d.tx.held+d.tx.underway+d.tx.lost+d.rx.earlyCost)
	}
	return s.now - start
}
