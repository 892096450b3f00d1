package coll

import (
	"math/bits"

	"github.com/rankwire/rankwire/internal/rank/coll/algo"
)

// Reduce leaves the reduction of every src in the root's dst, which may be its src.
// The others' dst is not used.
func (b *Builder) Reduce(dst, src []byte, op Op, root int) {
	b.use(algo.Reduce, op, 0, len(src), root)
	g := b.group
	if g.all.me != root {
		dst = nil
	}
	if g.twoLevel(algo.Reduce, op.User) {
		var localRoot int
		if b.leaders, localRoot = g.levels(root); g.local.me == localRoot && dst == nil {
			dst = b.Take(len(src))
		}
		b.team = &g.local
		b.run(algo.Reduce, dst, src, len(src), localRoot)
		if g.local.me != localRoot {
			return
		}
		b.team, src, root = &b.leaders, dst, g.hostOf[root]
	}
	b.run(algo.Reduce, dst, src, len(src), root)
}

// reduce may use acc on any member, and needs it on the root.
func (b *Builder) reduce(a algo.Algorithm, acc, src []byte, root int) {
	if a == algo.Halving {
		b.onCube(a, acc, src, root)
		return
	}
	t := b.tree(a, root)
	b.treeReduce(&t, acc, src)
}

// Allreduce leaves the same bits in every dst, which may be src.
func (b *Builder) Allreduce(dst, src []byte, op Op) {
	b.use(algo.Allreduce, op, 0, len(src), 0)
	if b.group.twoLevel(algo.Allreduce, op.User) {
		b.upAndDown(algo.Allreduce, dst, src)
	} else {
		b.run(algo.Allreduce, dst, src, len(src), 0)
	}
}

func (b *Builder) allreduce(a algo.Algorithm, dst, src []byte) {
	switch {
	case a == algo.Linear && len(src) <= tinyBlock:
		b.reduceEverywhere(dst, src)
	case a == algo.Doubling || a == algo.Halving:
		b.onCube(a, dst, src, everyone)
	case a == algo.Binomial || a == algo.Flat:
		t := b.tree(a, 0)
		b.treeReduce(&t, dst, src)
		b.treeBcast(&t, dst)
	default:
		in := b.shares(src, int(b.Elem))
		out := blocks{data: dst, offsets: in.offsets}
		own := out.at(b.team.me)
		b.reduceScatter(a, own, &in)
		b.allgather(either(a == algo.Linear, a, algo.Ring), &out, own)
	}
}

// reduceEverywhere takes one round: each member gets every src, and combines them in the same order.
func (b *Builder) reduceEverywhere(dst, src []byte) {
	t := b.team
	all := blocks{data: b.Take(t.n * len(src)), size: len(src)}
	b.allgather(algo.Linear, &all, src)
	sum := all.at(0)
	for i := 1; i < t.n; i++ {
		b.merge(dst, sum, all.at(i), false)
		sum = dst
	}
	b.copy(dst, sum)
}

// everyone is the root of a reduction whose result all members get.
const everyone = -1

// cube is a power of two of a team's members. To make it, the first 2*pairs members
// pair off, and the first of each pair, or the root, acts for both.
type cube struct{ n, me, pairs, root int }

func (c *cube) corner(member int) int { return max(member/2, member-c.pairs) }

func (c *cube) member(corner int) int {
	switch {
	case corner >= c.pairs:
		return corner + c.pairs
	case corner == c.root>>1:
		return c.root
	}
	return 2 * corner
}

func (b *Builder) onCube(a algo.Algorithm, acc, src []byte, root int) {
	me, n := b.team.me, 1<<(bits.Len(uint(b.team.n))-1)
	c := cube{n: n, pairs: b.team.n - n, root: root}
	c.me = c.corner(me)
	if c.member(c.me) != me {
		b.send(me^1, src)
		b.fence()
		if root == everyone {
			b.recv(me^1, acc)
			b.fence()
		}
		return
	}
	if acc == nil {
		acc = b.Take(len(src))
	}
	if c.me < c.pairs {
		b.fold(acc, src, me^1)
		src = acc
	}
	if a == algo.Doubling {
		b.double(&c, acc, src)
	} else {
		b.halve(&c, acc, src, 1)
	}
	if c.me < c.pairs && root == everyone {
		b.send(me^1, acc)
		b.fence()
	}
}

// double exchanges whole partial results along each edge of the cube.
func (b *Builder) double(c *cube, dst, src []byte) {
	// A large buffer is sooner read by RDMA, in one step, than sent in fragments.
	if !b.direct(len(src), b.team.oneHost && !b.team.oversubscribed && len(src) <= largeShare) {
		for d := 1; d < c.n; d *= 2 {
			b.send(c.member(c.me^d), src)
			b.foldCopy(dst, src, c.member(c.me^d))
			src = dst
		}
		b.copy(dst, src)
		return
	}
	src, next, then := b.alternate(dst, src, bits.Len(uint(c.n))-1)
	for d := 1; d < c.n; d *= 2 {
		partner := c.member(c.me ^ d)
		b.send(partner, src)
		b.fold(next, src, partner)
		src, next, then = next, then, next
	}
}

// alternate serves rounds that each send one buffer while they fill another. It returns
// what to send first, and two buffers to fill in turn, so that the last is dst.
func (b *Builder) alternate(dst, src []byte, rounds int) (first, next, then []byte) {
	switch {
	case rounds == 0:
		b.copy(dst, src)
		return dst, nil, nil
	case rounds == 1 && !same(dst, src):
		return src, dst, nil
	}
	other := b.Take(len(src))
	if rounds%2 == 0 {
		return src, other, dst
	}
	if same(dst, src) {
		b.copy(other, src)
		src = other
	}
	return src, dst, other
}

// halve gives half of src away along edge d, reduces the other half along the further
// edges, and then brings the halves together. It reports whether acc has the result.
func (b *Builder) halve(c *cube, acc, src []byte, d int) bool {
	if d == c.n {
		b.copy(acc, src)
		return true
	}
	partner, elem := c.member(c.me^d), max(int(b.Elem), 1)
	middle := len(src) / elem / 2 * elem
	kept, given, own, out := acc[:middle], acc[middle:], src[:middle], src[middle:]
	if c.me&d != 0 {
		kept, given, own, out = given, kept, out, own
	}
	b.send(partner, out)
	b.fold(kept, own, partner)
	if !b.halve(c, kept, kept, 2*d) {
		return false
	}
	gets := c.root == everyone || (c.me^c.corner(c.root))&d == 0
	if c.root == everyone || !gets {
		b.send(partner, kept)
	}
	if gets {
		b.recv(partner, given)
	}
	b.fence()
	return gets
}
