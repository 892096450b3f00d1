package coll

import "github.com/rankwire/rankwire/internal/rank/coll/algo"

// Gather puts each rank's src in its block of the root's dst, where the root's own may
// be already. The others' dst is not used.
func (b *Builder) Gather(dst, src []byte, root int) {
	b.stamp(algo.Gather, 0, len(src), root)
	b.run(algo.Gather, dst, src, len(src), root)
}

func (b *Builder) gather(a algo.Algorithm, dst, src []byte, root int) {
	t := b.treeOrStar(a, root)
	all := b.window(&t, dst, len(src))
	b.treeGather(&t, &all, src)
}

// Scatter is the reverse of Gather.
func (b *Builder) Scatter(dst, src []byte, root int) {
	b.stamp(algo.Scatter, 0, len(dst), root)
	b.run(algo.Scatter, dst, src, len(dst), root)
}

func (b *Builder) scatter(a algo.Algorithm, dst, src []byte, root int) {
	t := b.treeOrStar(a, root)
	all := b.window(&t, src, len(dst))
	b.treeScatter(&t, dst, &all)
}

// star is a tree of one level, however many members there are: no block is forwarded.
func (b *Builder) star(root int) tree {
	t := tree{n: b.team.n, me: b.team.me, root: root, bits: 30}
	if t.me == root {
		t.height = t.bits
	}
	return t
}

func (b *Builder) treeOrStar(a algo.Algorithm, root int) tree {
	if a == algo.Flat {
		return b.star(root)
	}
	return b.tree(a, root)
}

// Allgather is Gather to every rank.
func (b *Builder) Allgather(dst, src []byte) {
	b.stamp(algo.Allgather, 0, len(src), 0)
	if b.group.twoLevel(algo.Allgather, true) {
		b.allgatherByHost(&blocks{data: dst, size: len(src)}, src)
	} else {
		b.run(algo.Allgather, dst, src, len(src), 0)
	}
}

// Allgatherv is Gatherv to every rank, each of which has the same counts.
func (b *Builder) Allgatherv(dst, src []byte, counts []int) {
	b.stamp(algo.Allgather, varying, len(dst), 0)
	if all := b.counted(dst, counts); b.group.twoLevel(algo.Allgather, true) {
		b.allgatherByHost(&all, src)
	} else {
		b.allgather(b.choose(algo.Allgather, len(dst)/b.team.n), &all, src)
	}
}

// allgatherByHost needs each host's ranks to be adjacent.
func (b *Builder) allgatherByHost(all *blocks, src []byte) {
	g := b.group
	first := g.local.ranks[0]
	here := b.cut(all.span(first, first+g.local.n), g.local.n, func(i int) int { return len(all.span(first, first+i+1)) })
	b.team = &g.local
	t := b.star(0)
	b.treeGather(&t, &here, src)
	if g.local.me == 0 {
		b.team = &g.leaders
		hosts := b.cut(all.data, g.leaders.n, func(i int) int {
			if i+1 == g.leaders.n {
				return len(all.data)
			}
			return len(all.span(0, g.leaders.ranks[i+1]))
		})
		// Bruck and the ring start alike, so leaders that disagree about the size meet.
		b.allgather(b.choose(algo.Allgather, len(all.data)/g.leaders.n), &hosts, here.data)
		b.team = &g.local
	}
	b.run(algo.Bcast, all.data, nil, len(all.data), 0)
}

func (b *Builder) allgather(a algo.Algorithm, all *blocks, own []byte) {
	t := b.team
	switch {
	case a == algo.Flat:
		tree := b.tree(a, 0)
		b.treeGather(&tree, all, own)
		b.treeBcast(&tree, all.data)
	case a == algo.Linear || t.n <= 2:
		for d := 1; d < t.n; d++ {
			b.send(t.after(d), own)
		}
		b.recvFromAll(all, own)
		b.fence()
	case a == algo.Ring:
		b.copy(all.at(t.me), own)
		for d := range t.n - 1 {
			b.send(t.after(1), all.at(t.after(-d)))
			b.recv(t.after(-1), all.at(t.after(-d-1)))
			b.fence()
		}
	default:
		// Before round d a member has the d blocks that end with its own.
		b.copy(all.at(t.me), own)
		for d := 1; d < t.n; d *= 2 {
			count := min(d, t.n-d)
			b.wrapped(b.send, t.after(d), all, t.me+1, count)
			b.wrapped(b.recv, t.after(-d), all, t.after(-d)+1, count)
			b.fence()
		}
	}
}

// wrapped moves the count blocks before block end: in two messages if they wrap
// round, which spares the rotation of the whole buffer.
func (b *Builder) wrapped(move func(peer int, buf []byte), peer int, all *blocks, end, count int) {
	move(peer, all.span(max(end-count, 0), end))
	if count > end {
		move(peer, all.span(b.team.n+end-count, b.team.n))
	}
}
