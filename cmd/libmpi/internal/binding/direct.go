package binding

import (
	"slices"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/internal/rank/coll"
	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/view"
)

// Collectives in which each block goes straight to its rank: between two groups, and among neighbours.

func views(blocks []buffer) []view.Bytes {
	all := make([]view.Bytes, len(blocks))
	for i, b := range blocks {
		all[i] = b.view()
	}
	return all
}

func toAll(b buffer, n int) []view.Bytes { return slices.Repeat([]view.Bytes{b.view()}, n) }

func (k *collective) direct(recv, send []coll.Part) {
	k.Kind, k.Irregular = comm.Alltoall, &comm.Irregular{Recv: recv, Send: send}
}

// across takes a block for each rank of the other group, or none.
func (k *collective) across(recv, send []view.Bytes) {
	parts := func(blocks []view.Bytes) (all []coll.Part) {
		for rank, v := range blocks {
			all = append(all, coll.Part{Rank: k.c.remote + rank, Bytes: v})
		}
		return all
	}
	k.direct(parts(recv), parts(send))
}

func (k *collective) toRoot(root int, own data, blocks func(n int) []view.Bytes) {
	switch root {
	case abi.Root:
		k.across(blocks(k.c.peers), nil)
	case abi.ProcNull:
		k.direct(nil, nil)
	default:
		k.direct(nil, []coll.Part{{Rank: k.c.root(root), Bytes: own.buffer().view()}})
	}
}

func (k *collective) fromRoot(root int, own data, blocks func(n int) []buffer) {
	k.toRoot(root, own, func(n int) []view.Bytes { return views(blocks(n)) })
	k.direct(k.Irregular.Send, k.Irregular.Recv)
}

func (k *collective) amongNeighbours(c *communicator, recv, send func(n int) []buffer) {
	t := c.topology
	if k.on(c, comm.Alltoall); t == nil {
		refuse(abi.ErrTopology, "the communicator has none")
	}
	parts := func(ranks []int, blocks []buffer, crossed int) (all []coll.Part) {
		for i := range ranks {
			if i ^= crossed; ranks[i] != abi.ProcNull {
				all = append(all, coll.Part{Rank: ranks[i], Bytes: blocks[i].view()})
			}
		}
		return all
	}
	in, out := recv(len(t.sources)), send(len(t.targets))
	k.movesBytesOf(in, out)
	// One rank may be on both sides in a grid. What it sends downwards, which is first, comes from above.
	k.direct(parts(t.sources, in, flag(t.kind == abi.Cart)), parts(t.targets, out, 0))
	k.roomy()
}

func (d data) repeated(n int) []buffer { return slices.Repeat([]buffer{d.buffer()}, n) }

func planNeighborAllgather(k *collective, send, recv data, c *communicator) {
	k.amongNeighbours(c, recv.blocks, send.repeated)
}

func planNeighborAllgatherv(k *collective, send data, recv varying, c *communicator) {
	k.amongNeighbours(c, recv.blocks, send.repeated)
}

func planNeighborAlltoall(k *collective, send, recv data, c *communicator) {
	k.amongNeighbours(c, recv.blocks, send.blocks)
}

func planNeighborAlltoallv(k *collective, send, recv varying, c *communicator) {
	k.amongNeighbours(c, recv.blocks, send.blocks)
}

func planNeighborAlltoallw(k *collective, send, recv wideTyped, c *communicator) {
	k.amongNeighbours(c, recv.blocks, send.blocks)
}
