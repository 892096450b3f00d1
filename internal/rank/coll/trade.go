package coll

import (
	"github.com/rankwire/rankwire/internal/rank/coll/algo"
	"github.com/rankwire/rankwire/pml"
)

// Between two ranks, a small collective is one message each way at most, and building
// its schedule would take as long as that message. Each function here fills in a trade
// whose Type and Elem are set. It has the very messages of the Builder's method, so the
// other rank may use either.

// Trades reports whether a collective on a buffer of size bytes can be a trade.
func (g *Group) Trades(size int) bool { return size < g.tradeLimit }

// TradeBarrier is Builder.Barrier.
func TradeBarrier(t *pml.Trade) {
	t.Stamp, t.Sends, t.Receive = stamp(algo.Barrier, algo.Auto, 0, 0, 0), true, pml.RecvStep
}

// TradeBcast is Builder.Bcast.
func TradeBcast(t *pml.Trade, rank int, buf []byte, root int) {
	if t.Stamp = stamp(algo.Bcast, algo.Auto, 0, len(buf), root); rank == root {
		t.Sends, t.Out, t.Receive = true, buf, pml.Fence
	} else {
		t.In, t.Receive = buf, pml.RecvStep
	}
}

// TradeAllreduce is Builder.Allreduce, for an op that is not the user's.
func TradeAllreduce(t *pml.Trade, rank int, dst, src []byte, op *Op) {
	t.Stamp = stamp(algo.Allreduce, algo.Auto, op.variant(t.Type), len(src), 0)
	t.Sends, t.Out, t.In, t.Combine, t.Receive = true, src, dst, op.Combine, pml.RecvAfter
	if rank == 1 {
		t.Receive = pml.RecvBefore
	}
}

// TradeAlltoall is Builder.Alltoall. It copies the rank's own block at once.
func TradeAlltoall(t *pml.Trade, rank int, dst, src []byte) {
	size := len(src) / 2
	own, other := rank*size, (1-rank)*size
	copy(dst[own:own+size], src[own:])
	t.Stamp = stamp(algo.Alltoall, algo.Auto, 0, size, 0)
	t.Sends, t.Out, t.In, t.Receive = true, src[other:other+size], dst[other:other+size], pml.RecvStep
}
