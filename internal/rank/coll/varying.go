package coll

import (
	"iter"

	"github.com/rankwire/rankwire/internal/rank/coll/algo"
)

// The collectives whose blocks vary in length. In a large group, the small blocks of a gather
// or a scatter are forwarded along a tree, and the others go straight between their rank and the root.

// Large reports whether g has too many ranks for one to talk to all.
func (g *Group) Large() bool { return g.all.n > 1<<flatBits }

// CountSize is the length of a count in a message.
const CountSize = 8

func (b *Builder) countsTree(c algo.Collective, root int) tree {
	return b.tree(b.choose(c, CountSize), root)
}

// GatherCounts is the Gather before a Gatherv in a large group. It returns where the counts
// will be of the ranks whose blocks pass through this one.
func (b *Builder) GatherCounts(own []byte, root int) []byte {
	b.stamp(algo.Gather, 0, CountSize, root)
	t := b.countsTree(algo.Gather, root)
	from, to := t.run(t.me, t.height)
	all := blocks{data: make([]byte, (to-from)*CountSize), size: CountSize, first: from}
	b.copy(all.at(t.me), own)
	b.treeGather(&t, &all, all.at(t.me))
	return all.data
}

// ScatterCounts is the like before a Scatterv. It also returns which of the counts is this rank's.
func (b *Builder) ScatterCounts(counts []byte, root int) (passing []byte, own int) {
	b.stamp(algo.Scatter, 0, CountSize, root)
	t := b.countsTree(algo.Scatter, root)
	from, to := t.run(t.me, t.height)
	if t.me != root {
		counts = make([]byte, (to-from)*CountSize)
	}
	all := blocks{data: counts, size: CountSize, first: from}
	b.treeScatter(&t, all.at(t.me), &all)
	return counts, t.me - from
}

// Gatherv is Gather with blocks of so many elements. Only the root needs counts, or
// in a large group each rank those from GatherCounts.
func (b *Builder) Gatherv(dst, src []byte, counts []int, root int) {
	b.stamp(algo.Gather, varying, 0, root)
	t, all, forwarded := b.forwarding(algo.Gather, dst, counts, root)
	if !b.isDirect(src) {
		b.treeGather(&t, &forwarded, src)
	} else if b.treeGather(&t, &forwarded, nil); t.me != root {
		b.send(root, src)
	} else {
		b.copy(all.at(root), src)
	}
	for rank := 0; t.me == root && !same(forwarded.data, dst) && rank < t.n; rank++ {
		if block := all.at(rank); !b.isDirect(block) {
			b.copy(block, forwarded.at(rank))
		} else if rank != root {
			b.recv(rank, block)
		}
	}
}

// Scatterv is the reverse of Gatherv.
func (b *Builder) Scatterv(dst, src []byte, counts []int, root int) {
	b.stamp(algo.Scatter, varying, 0, root)
	t, all, forwarded := b.forwarding(algo.Scatter, src, counts, root)
	packs := t.me == root && !same(forwarded.data, src)
	for rank := 0; packs && rank < t.n; rank++ {
		if block := all.at(rank); !b.isDirect(block) {
			b.copy(forwarded.at(rank), block)
		}
	}
	if !b.isDirect(dst) {
		b.treeScatter(&t, dst, &forwarded)
	} else if b.treeScatter(&t, nil, &forwarded); t.me != root {
		b.recv(root, dst)
	} else {
		b.copy(dst, all.at(root))
	}
	for rank := 0; packs && rank < t.n; rank++ {
		if block := all.at(rank); b.isDirect(block) && rank != root {
			b.send(rank, block)
		}
	}
}

// GathervDirect is Gatherv where only the root has counts, however large the group.
func (b *Builder) GathervDirect(dst, src []byte, counts []int, root int) {
	b.stamp(algo.Gather, varying|1, 0, root)
	t, all := b.star(root), b.counted(dst, counts)
	b.treeGather(&t, &all, src)
}

// ScattervDirect is the reverse of GathervDirect.
func (b *Builder) ScattervDirect(dst, src []byte, counts []int, root int) {
	b.stamp(algo.Scatter, varying|1, 0, root)
	t, all := b.star(root), b.counted(src, counts)
	b.treeScatter(&t, dst, &all)
}

func (b *Builder) isDirect(block []byte) bool { return len(block) > smallMessage && b.group.Large() }

// forwarding cuts the root's buffer into blocks, and gives room for those that are forwarded.
// That is the root's buffer itself if they all are.
func (b *Builder) forwarding(c algo.Collective, whole []byte, counts []int, root int) (t tree, all, forwarded blocks) {
	if all = b.counted(whole, counts); !b.group.Large() {
		return b.star(root), all, all
	}
	t = b.countsTree(c, root)
	end := 0
	forwarded = b.cut(whole, len(counts), func(i int) int {
		if size := counts[i] * int(b.Elem); size <= smallMessage {
			end += size
		}
		return end
	})
	if forwarded.first, _ = t.run(t.me, t.height); t.me != root || end != len(whole) {
		forwarded.data = b.Take(end)
	}
	return t, all, forwarded
}

// Alltoallv is Alltoall with blocks of so many elements, and with dst apart from src. An empty one is not sent.
func (b *Builder) Alltoallv(dst, src []byte, dstCounts, srcCounts []int) {
	b.stamp(algo.Alltoall, varying, 0, 0)
	t := b.team
	// No rank knows the others' sizes, so the choice cannot rest on them.
	if b.group.forced.Algorithm[algo.Alltoall] == algo.Pairwise {
		in, out := b.counted(dst, dstCounts), b.counted(src, srcCounts)
		for round := range t.n {
			partner := (round + t.n - t.me) % t.n
			if partner != t.me && srcCounts[partner] > 0 {
				b.send(partner, out.at(partner))
			}
			if partner != t.me && dstCounts[partner] > 0 {
				b.recv(partner, in.at(partner))
			}
			b.fence()
		}
		b.copy(in.at(t.me), out.at(t.me))
		return
	}
	var ownDst, ownSrc []byte
	for rank, block := range b.filled(src, srcCounts) {
		if rank == t.me {
			ownSrc = block
		} else {
			b.send(rank, block)
		}
	}
	for rank, block := range b.filled(dst, dstCounts) {
		if rank == t.me {
			ownDst = block
		} else {
			b.recv(rank, block)
		}
	}
	b.copy(ownDst, ownSrc)
}

// filled yields the blocks that have elements, from this member's on, so that not all start with the same.
func (b *Builder) filled(data []byte, counts []int) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		me, at := b.team.me, 0
		for _, count := range counts[:me] {
			at += count * int(b.Elem)
		}
		for i := range counts {
			rank := (me + i) % len(counts)
			if rank == 0 {
				at = 0
			}
			size := counts[rank] * int(b.Elem)
			if counts[rank] > 0 && !yield(rank, data[at:][:size]) {
				return
			}
			at += size
		}
	}
}

// Shift sends src to the rank so many places on, and receives dst from the one as many back. An empty one is not sent.
func (b *Builder) Shift(dst, src []byte, places int) {
	b.stamp(algo.Alltoall, varying|1, places, 0)
	if len(src) > 0 {
		b.send(b.team.after(places), src)
	}
	if len(dst) > 0 {
		b.recv(b.team.after(-places), dst)
	}
}
