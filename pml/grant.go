package pml

import "math"

// How the eager limit rises where the tuner finds that RDMA does not pay.

// grant spares a peer the handshakes until the next probe, if the data would come in frames anyway.
func (p *peer) grant(t *tuner, size int) {
	if t.current == Fragments && t.period > 1 && size <= p.best.MaxEager {
		rest := t.period - t.samples%t.period
		p.send(control{kind: kindGrant, offset: uint64(power(size)), length: uint64(rest * maxSample)})
		t.samples, t.period, t.current = t.samples+rest, 0, candidates[0]
	}
}

func (p *peer) onGrant(c *control) {
	if p.grants == nil {
		p.grants = map[uint8]int{}
	}
	p.grants[uint8(c.offset)] = int(min(c.length, math.MaxInt32))
}

func (p *peer) useGrant(size int) bool {
	granted := size <= p.best.MaxEager && p.grants[power(size)] > 0
	if granted {
		p.grants[power(size)]--
	}
	return granted
}
