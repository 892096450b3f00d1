package coll

import (
	"github.com/rankwire/rankwire/internal/rank/coll/algo"
	"github.com/rankwire/rankwire/internal/rank/view"
	"github.com/rankwire/rankwire/pml"
)

// Part is what goes to, or comes from, one rank.
type Part struct {
	Rank int
	view.Bytes
}

// Parts moves them all at once. Those of one rank pair off in order.
func (b *Builder) Parts(recv, send []Part) {
	b.stamp(algo.Alltoall, varying|2, 0, 0)
	for _, part := range send {
		b.send(part.Rank, part.Data)
		b.Steps[len(b.Steps)-1].Layout = part.Layout
	}
	for _, part := range recv {
		b.recv(part.Rank, part.Data)
		b.Steps[len(b.Steps)-1].Layout = part.Layout
	}
}

// BcastView is Bcast of the packed form, so other ranks may have any other layout, or none.
func (b *Builder) BcastView(v view.Bytes, root int) {
	packed := b.Take(v.Size())
	if b.team.me == root {
		*b.add(pml.PackStep) = pml.Step{Action: pml.PackStep, Dst: packed, A: v.Data, Layout: v.Layout}
	}
	if b.Bcast(packed, root); b.group.all.me != root {
		b.fence()
		*b.add(pml.UnpackStep) = pml.Step{Action: pml.UnpackStep, Dst: v.Data, A: packed, Layout: v.Layout}
	}
}
