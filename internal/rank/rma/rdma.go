package rma

import (
	"sync/atomic"
	"time"

	"github.com/rankwire/rankwire/pml"
)

// A Put or a Get by RDMA starts only when this rank's messages to its target have taken
// effect, and has itself taken effect when it returns. That keeps the two kinds in order.

// rdma is what is known of RDMA to one target.
type rdma struct {
	keys     pml.Keys
	least    atomic.Int64 // see pml.Comm.LeastRDMA
	answered atomic.Bool  // RDMA has succeeded since the last Flush, which so need not ask if the target lives
}

// worthAFlush is the size from which an access waits for earlier messages, and does not follow them as another.
const worthAFlush = 64 << 10

// reach carries out an access to another rank's part that is not mapped.
func (w *Window) reach(rank int, a *access) error {
	t := &w.targets[rank]
	if a.opcode == flush && t.answered.Swap(false) && t.isFlushed() {
		return w.c.PML.Trouble(rank)
	}
	if !w.suitsRDMA(rank, a) {
		return w.send(rank, a)
	}
	if !t.isFlushed() {
		if err := w.send(rank, &access{opcode: flush}); err != nil {
			return err
		}
	}
	if h := t.part.header; h != nil {
		if !h.gate.enter() {
			return pml.ErrRevoked // word of that is on its way
		}
		defer h.gate.leave()
	}
	if a.opcode == put && w.c.PML.Put(a.operand, rank, t.keys, a.at) || a.opcode == get && w.c.PML.Get(a.result, rank, t.keys, a.at) {
		t.answered.Store(true)
		return nil
	}
	return w.send(rank, a)
}

func (w *Window) suitsRDMA(rank int, a *access) bool {
	t := &w.targets[rank]
	if a.opcode != put && a.opcode != get || a.size == 0 || len(t.keys) == 0 || a.size < worthAFlush && !t.isFlushed() {
		return false
	}
	least := int(t.least.Load())
	if least == 0 {
		least = w.c.PML.LeastRDMA(rank, t.keys)
		t.least.Store(int64(least))
	}
	return least != 0 && a.size >= least
}

// gate counts the ranks of a host that are using a part by RDMA. The kernel copies for them
// whatever its owner has deregistered, so an owner that leaves early keeps them out by this.
type gate struct{ word atomic.Uint32 }

const (
	gateShut = 1 << 31
	// gatePatience bounds the wait for a rank that is stopped, or has died, inside the gate.
	gatePatience = time.Second
)

func (g *gate) enter() bool {
	if g.word.Add(1)&gateShut != 0 {
		g.leave()
		return false
	}
	return true
}

func (g *gate) leave() { g.word.Add(^uint32(0)) }

// shut lets no more in, and reports whether all have left.
func (g *gate) shut() bool {
	g.word.Or(gateShut)
	for start := time.Now(); g.word.Load() != gateShut; time.Sleep(maxLockPause) {
		if time.Since(start) > gatePatience {
			return false
		}
	}
	return true
}
