// Package shm connects the ranks of one Linux host through shared memory.
//
// Two ranks share a segment with one ring each way, made when either first dials
// the other. Segments are anonymous, and travel over a Unix socket whose end also
// reports the peer's death, so nothing is left behind. RDMA is the kernel's copy
// between processes, where a probe finds that it is allowed.
package shm

import (
	"math/bits"

	"github.com/klauspost/cpuid/v2"
	"github.com/rankwire/rankwire/internal/mem/bulk"
)

// Options tune the module. The zero value gives the defaults.
type Options struct {
	// EagerLimit replaces the default: the size of the first data cache, and at least 32 KiB.
	// Only the default rises by itself, where that measures faster.
	EagerLimit int
	// NoRDMA keeps this rank from reading or writing the memory of its peers.
	NoRDMA bool
	// Bypass, unless it is nil, fixes whether large frames are written past the cache.
	// Otherwise that is measured, for each peer.
	Bypass *bool
	// LocalRanks is the number of ranks on the host. Rings shrink as it grows.
	LocalRanks int
	// Launcher is the pid of an ancestor of all the ranks. Under the Yama security
	// module, its descendants are allowed to copy from and to this process.
	Launcher int
}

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

// chooseGeometry keeps a ring within the L2 cache, so that the next pass finds it there.
func chooseGeometry(localRanks int) geometry {
	ring := min(maxRing, ringBudget/max(localRanks, 1), bulk.Uncached)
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
