package rudp

import "time"

const (
	firstTimeout = 10 * time.Millisecond
	// timeoutSlack covers the peer's delayed acknowledgement.
	timeoutSlack = 2 * ackDelay
	// Windows, in packets.
	firstWindow = 16
	leastWindow = 4
)

// roundTrip estimates the round trip as TCP does (RFC 6298).
type roundTrip struct{ smooth, spread time.Duration }

func (r *roundTrip) sample(d time.Duration) {
	if r.smooth == 0 {
		r.smooth, r.spread = max(d, 1), d/2
		return
	}
	r.spread += ((r.smooth - d).Abs() - r.spread) / 4
	r.smooth += (d - r.smooth) / 8
}

// timeout is how long to wait for an acknowledgement, after so many waits in vain.
func (r *roundTrip) timeout(failures int) time.Duration {
	d := firstTimeout
	if r.smooth != 0 {
		d = r.smooth + 4*r.spread + timeoutSlack
	}
	return min(d<<min(failures, 10), HeartbeatInterval)
}

// congestion is a NewReno window, in bytes with their overhead.
type congestion struct {
	window, threshold int
	packet, most      int
	credit            int    // acknowledged since the window last grew
	recovering        bool   // a loss has halved the window, and
	recovery          uint32 // packets up to this stamp were sent before that
}

func newCongestion(packet, most int) congestion {
	return congestion{window: min(firstWindow*packet, most), threshold: most, packet: packet, most: most}
}

// setPacket follows the path's MTU, since the first and the least window count packets.
func (c *congestion) setPacket(packet int) {
	least := leastWindow
	if c.threshold == c.most { // nothing was lost yet
		least = firstWindow
	}
	c.packet, c.window = packet, min(max(c.window, least*packet), c.most)
}

// collapse starts again from the least window, in slow start.
func (c *congestion) collapse(latest uint32) {
	c.lost(latest, latest)
	c.window = min(leastWindow*c.packet, c.most)
}

func (c *congestion) delivered(cost int, stamp uint32) {
	if c.recovering && !later(stamp, c.recovery) {
		return
	}
	c.recovering = c.recovering && stamp-c.recovery < 1<<30 // older losses may yet be found, but stamps wrap
	if c.window < c.threshold {
		c.window += cost
	} else if c.credit += cost; c.credit >= c.window {
		c.credit = 0
		c.window += c.packet
	}
	c.window = min(c.window, c.most)
}

func (c *congestion) lost(stamp, latest uint32) {
	if c.recovering && !later(stamp, c.recovery) {
		return
	}
	c.recovering, c.recovery, c.credit = true, latest, 0
	c.window = min(max(c.window/2, leastWindow*c.packet), c.most)
	c.threshold = c.window
}
