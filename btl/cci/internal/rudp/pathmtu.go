package rudp

import (
	"time"

	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

const (
	// baseDatagram is the size to start from. It fits the least MTU of IPv6.
	baseDatagram = 1200
	// maxMisses losses in a row show that a size does not pass.
	maxMisses = 3
	// raiseInterval is how long after a search a wider path is looked for.
	raiseInterval = 10 * time.Minute
)

// pathMTU finds the largest datagram that reaches the peer, with or without ICMP
// (RFC 8899). A datagram counts as lost only once a later one has arrived, and never
// by a timer, so a peer that is slow to read cannot make the path seem narrow.
type pathMTU struct {
	size    int           // of the datagrams that are sent
	high    int           // the search is over when size has reached it
	bisect  bool          // high itself, which usually passes, has been tried
	raiseAt time.Duration // 0 until the first search

	probe       int // the size of the probe that is underway, or 0
	probeStamp  uint32
	probeMisses int

	// Round trips in a row that lost data, with nothing as large as the latest loss delivered.
	misses     int
	missedSize int
	roundEnd   uint32
}

func newPathMTU(high int) pathMTU { return pathMTU{size: min(baseDatagram, high), high: high} }

// limit starts a search up to high.
func (m *pathMTU) limit(high int) {
	m.size, m.high = min(m.size, high), high
	m.bisect, m.probe, m.probeMisses, m.misses = false, 0, 0, 0
}

// due reports whether to probe. A search starts only when there is data for a larger
// datagram, and then runs to its end, a probe each round trip.
func (m *pathMTU) due(unsent int, now time.Duration) bool {
	wanted := unsent+wire.PacketHeaderSize > m.size
	if m.size < m.high {
		return m.probe == 0 && (wanted || m.raiseAt != 0)
	}
	return wanted && now >= m.raiseAt
}

// startProbe returns the size to try, or 0 if ceiling allows no larger one.
func (m *pathMTU) startProbe(stamp uint32, ceiling int, now time.Duration) int {
	if m.size == m.high || ceiling < m.high {
		m.limit(max(ceiling, m.size))
	}
	m.raiseAt = now + raiseInterval
	if m.size == m.high {
		return 0
	}
	m.probe, m.probeStamp = m.high, stamp
	if m.bisect {
		m.probe = (m.size + m.high + 1) / 2
	}
	return m.probe
}

// acknowledged takes a PacketAck while a probe is underway.
func (m *pathMTU) acknowledged(ack *wire.Packet) {
	switch {
	case ack.Stamp == m.probeStamp:
		m.size, m.probe, m.probeMisses = m.probe, 0, 0
	case later(ack.Echo, m.probeStamp):
		if m.probeMisses++; m.probeMisses == maxMisses {
			m.high, m.bisect, m.probeMisses = m.probe-1, true, 0
		}
		m.probe = 0
	}
}

func (m *pathMTU) delivered(size int) {
	if size >= m.missedSize {
		m.misses = 0
	}
}

// lost takes a datagram of data, and the latest stamp of its round trip. It reports
// a black hole: the path has narrowed without a word, and size has been lowered.
func (m *pathMTU) lost(size int, stamp, latest uint32) bool {
	if size <= wire.MinDatagram || size > m.size || m.misses > 0 && !later(stamp, m.roundEnd) {
		return false
	}
	m.missedSize, m.roundEnd = size, latest
	if m.misses++; m.misses < maxMisses {
		return false
	}
	m.limit(m.size) // the cause may have been congestion, which one probe will show
	if m.size = baseDatagram; size <= baseDatagram {
		m.size = wire.MinDatagram
	}
	return true
}
