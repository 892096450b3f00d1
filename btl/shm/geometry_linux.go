//go:build !portable

package shm

import (
	"math/bits"

	"github.com/klauspost/cpuid/v2"
	"github.com/rankwire/rankwire/internal/mem/bulk"
)

const (
	leastEagerLimit = 32 << 10 // by default
	eagerReach      = 4        // times that, the handshake is a small part of a message
	minRing         = 32 << 10
	maxRing         = 1 << 20
	// ringBudget is what a rank's incoming rings may add up to, while they can still shrink.
	ringBudget = 4 << 20
)

// geometry is the shape of a pair's rings. The dialler chooses it.
type geometry struct {
	Cell uint32 // frames start on cells, which are cache lines
	Ring uint32
}

// chooseGeometry leaves half of the L2 cache to the buffers, beside a ring in each direction.
func chooseGeometry(localRanks int) geometry {
	ring := min(maxRing, ringBudget/max(localRanks, 1), max(bulk.Uncached/4, 2*eagerReach*leastEagerLimit))
	g := geometry{Cell: 64, Ring: 1 << (bits.Len(uint(max(ring, minRing))) - 1)}
	if cpuid.CPU.CacheLine > 64 {
		g.Cell = 128
	}
	return g
}

func (g geometry) valid() bool {
	return (g.Cell == 64 || g.Cell == 128) && g.Ring >= minRing && g.Ring <= maxRing && bits.OnesCount32(g.Ring) == 1
}

// maxPayload leaves room for a frame even while a quarter of the ring is consumed
// but not yet returned.
func (g geometry) maxPayload() int { return int(g.Ring)/4 - stampSize }

// ringBytes adds the slack that the last frame of a pass may run into.
func (g geometry) ringBytes() int { return int(g.Ring + g.Ring/4) }

func (g geometry) segmentBytes() int { return controlBytes + 2*g.ringBytes() }
