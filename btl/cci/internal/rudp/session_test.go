package rudp

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

const hop = 50 * time.Microsecond

func TestStreamsSurviveLossDuplicatesReorderingAndWrap(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := newSimulation(seed, weather{loss: 0.3, duplicates: 0.2, delay: hop, jitter: time.Duration(seed) * hop})
			for range 200 {
				s.a.write(1 + s.random.IntN(1<<s.random.IntN(16)))
				s.b.write(1 + s.random.IntN(3000))
				for range s.random.IntN(20) {
					s.step()
				}
			}
			s.finish(t)
			assert.Less(t, s.a.rx.next, uint64(math.MaxUint32), "the sequence numbers wrapped")
			assert.Less(t, s.a.tx.stamp, uint32(math.MaxUint16), "the stamps wrapped")
		})
	}
}

func TestCleanLinkSendsNothingTwice(t *testing.T) {
	s := newSimulation(1, weather{delay: hop})
	s.a.writeMuch(4 << 20)
	s.finish(t)
	assert.Equal(t, 4<<20, s.a.dataBytes)
	assert.Less(t, s.b.controlPackets, s.a.dataPackets/10)
}

func TestAcknowledgementsRideOnReplies(t *testing.T) {
	s := newSimulation(1, weather{delay: hop})
	s.runFor(time.Millisecond) // past the heartbeats that open a session
	before := s.a.controlPackets + s.b.controlPackets
	for d, i := s.a, 0; i < 200; d, i = d.peer, i+1 {
		for d.write(8); len(d.peer.got) < len(d.sent); {
			s.step()
		}
	}
	assert.LessOrEqual(t, s.a.controlPackets+s.b.controlPackets-before, 4, "no more than the heartbeats")
}

func TestOnlyLostPacketsAreSentAgainAndWithoutATimeout(t *testing.T) {
	s := newSimulation(1, weather{delay: hop})
	s.transfer(t, 2*testDatagram) // finds the path's MTU
	s.a.dataPackets = 0
	s.a.drop = func(n int) bool { return n == 2 || n == 5 || n == 6 }
	payload := testDatagram - wire.PacketHeaderSize
	s.a.write(12 * payload)
	assert.Less(t, s.finish(t), timeoutSlack)
	assert.Equal(t, 12+3, s.a.dataPackets)
}

func TestMoreGapsThanAnAcknowledgementListsAreMended(t *testing.T) {
	s := newSimulation(1, weather{delay: hop})
	s.a.writeMuch(1 << 20) // opens the congestion window
	s.finish(t)
	before := s.a.dataPackets
	const packets = 6 * wire.MaxRanges
	s.a.drop = func(n int) bool { return n <= before+packets && n%2 == 0 }
	for range packets {
		s.a.write(10)
	}
	s.finish(t)
	assert.Less(t, s.a.dataPackets-before, packets*3/2+10)
}

func TestTimeoutFollowsTheRoundTrip(t *testing.T) {
	for _, delay := range []time.Duration{hop, 30 * time.Millisecond} {
		s := newSimulation(1, weather{delay: delay})
		for range 30 {
			s.a.write(8)
			s.finish(t)
		}
		before := s.a.dataPackets
		s.a.drop = func(n int) bool { return n == before+1 }
		s.a.write(8)
		assert.InDelta(t, 4*delay, s.finish(t), float64(delay/2+3*time.Millisecond))
		assert.Equal(t, before+2, s.a.dataPackets)
	}
}

func TestSenderFillsABottleneckWithoutFloodingIt(t *testing.T) {
	const perPacket = 12 * time.Microsecond
	s := newSimulation(1, weather{delay: hop, perPacket: perPacket, buffer: 20 * perPacket})
	const size = 8 << 20
	s.a.writeMuch(size)
	ideal := perPacket * size / (testDatagram - wire.PacketHeaderSize)
	assert.Less(t, s.finish(t), ideal*5/4)
	assert.Less(t, s.a.dataBytes, size*21/20)
}

func TestSenderStopsAtTheWindowOfAReceiverThatDoesNotRead(t *testing.T) {
	s := newSimulation(1, weather{delay: hop})
	s.a.writeMuch(1 << 20)
	s.finish(t)
	s.b.deaf = true
	s.a.writeMuch(1 << 20)
	s.runFor(5 * time.Second)
	assert.LessOrEqual(t, s.a.out.Held()-s.a.out.Unsent(), testWindow)
	s.b.deaf = false
	s.finish(t)
}

func TestIdleSessionSendsOnlyHeartbeats(t *testing.T) {
	s := newSimulation(1, weather{delay: hop})
	s.runFor(time.Second)
	before := s.a.controlPackets
	s.runFor(10 * HeartbeatInterval)
	assert.InDelta(t, 10, s.a.controlPackets-before, 1)
}

func TestSessionThatIsShutDownKeepsAcknowledging(t *testing.T) {
	s := newSimulation(1, weather{loss: 0.3, delay: hop})
	s.b.Shutdown()
	s.a.write(50_000)
	s.finish(t)
}

func packet(p wire.Packet, body []byte) []byte {
	b := make([]byte, wire.PacketHeaderSize)
	p.Length = len(body)
	p.Put(b)
	return append(b, body...)
}

func TestPacketsWithAnotherIDAreIgnored(t *testing.T) {
	s := newSimulation(1, weather{})
	id := s.b.ours.ID
	s.b.Receive(packet(wire.Packet{ID: id + 1, Kind: wire.PacketData, Seq: s.a.ours.ID}, []byte("forged")), s.now)
	assert.Empty(t, s.b.got)
	assert.False(t, s.b.Receive(packet(wire.Packet{ID: id + 1, Kind: wire.PacketClose}, nil), s.now))
	assert.False(t, s.b.Heard())
	assert.True(t, s.b.Receive(packet(wire.Packet{ID: id, Kind: wire.PacketClose}, nil), s.now))
}

// FuzzReceive has a peer that knows the ID send what it likes.
func FuzzReceive(f *testing.F) {
	s := newSimulation(1, weather{})
	ours, theirs := s.a.ours.ID, s.b.ours.ID
	data := func(at uint64) []byte {
		return packet(wire.Packet{ID: ours, Kind: wire.PacketData, Seq: theirs + at, Ack: ours + at}, make([]byte, 100))
	}
	ranges := wire.Range{Start: 9000, End: 10}.Append(wire.Range{Start: 2000, End: math.MaxUint32}.Append(nil))
	f.Add(packet(wire.Packet{ID: ours, Kind: wire.PacketProbe, Stamp: 7}, make([]byte, 2000)))
	f.Add(append(data(50), data(0)...))
	f.Add(append(data(1<<63), data(testWindow)...))
	f.Add(packet(wire.Packet{ID: ours, Kind: wire.PacketAck, Ack: ours + 700, Echo: 5}, ranges))
	f.Fuzz(func(t *testing.T, datagrams []byte) {
		s := newSimulation(1, weather{})
		s.a.write(20_000)
		s.a.Receive(datagrams, s.now)
		s.a.Tick(s.now + time.Second)
		require.LessOrEqual(t, s.a.rx.earlyCost, testWindow)
		require.LessOrEqual(t, len(s.a.got), len(datagrams))
		require.GreaterOrEqual(t, s.a.tx.underway, 0)
		require.GreaterOrEqual(t, s.a.out.Held(), s.a.out.Unsent())
	})
}
