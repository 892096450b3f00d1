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
	return min(d<<min(failures, 10), ProbeInterval)
}

// congestion is a NewReno window, in bytes with their overhead. A timeout alone
// does not shrink it: here that mostly means that the peer is computing.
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

func (c *congestion) delivered(cost int, stamp uint32) {
	if c.recovering && !later(stamp, c.recovery) {
		return
	}
	c.recovering = false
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
