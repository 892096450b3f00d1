package comm

import (
	"github.com/rankwire/rankwire/internal/rank/coll"
	"github.com/rankwire/rankwire/internal/rank/view"
	"github.com/rankwire/rankwire/pml"
)

// Irregular is the rest of a Collective whose blocks are not all alike. Each rank knows the
// lengths of those that it receives, so it takes one schedule, and can be nonblocking or persistent.
type Irregular struct {
	DstCounts, SrcCounts []int       // in elements, for the buffer that has a block for each rank
	Layout               *pml.Layout // of a Bcast
	Recv, Send           []coll.Part
	// Roomy lets a block be shorter than its room, unless the job is checked. It is for a Gather, a Scatter and parts.
	Roomy bool
}

func (c *Comm) addIrregularSteps(b *coll.Builder, k *Collective) {
	b.Roomy = k.Irregular.Roomy && !c.World.Settings.Check
	switch v := k.Irregular; k.Kind {
	case Bcast:
		buf := k.Dst
		if c.Rank == k.Root {
			buf = k.Src
		}
		b.BcastView(view.Bytes{Data: buf, Layout: v.Layout}, k.Root)
	case Gather:
		b.GathervDirect(k.Dst, k.Src, v.DstCounts, k.Root)
	case Scatter:
		b.ScattervDirect(k.Dst, k.Src, v.SrcCounts, k.Root)
	case Allgather:
		b.Allgatherv(k.Dst, k.Src, v.DstCounts)
	case ReduceScatter:
		b.ReduceScatterv(k.Dst, k.Src, v.SrcCounts, *k.Op)
	default:
		b.Parts(v.Recv, v.Send)
	}
}

// Alltoallw returns the parts of a collective with a block for each rank. Empty ones are
// sent only in a small group, where they show a rank that expects more.
func (c *Comm) Alltoallw(block func(rank int) view.Bytes) (parts []coll.Part) {
	for i, n := 0, c.Group.Size(); i < n; i++ {
		rank := (c.Rank + 1 + i) % n
		if v := block(rank); len(v.Data) > 0 || !c.placement.Large() {
			parts = append(parts, coll.Part{Rank: rank, Bytes: v})
		}
	}
	return parts
}
