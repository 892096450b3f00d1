package coll

import (
	"iter"

	"github.com/rankwire/rankwire/internal/rank/coll/algo"
)

// tree joins aligned runs of 1, k, k², … members, where k is 1<<bits. A run's head is
// the root if it holds it, and otherwise its first member. Every subtree is thus a
// run of adjacent ranks, whatever the root, which keeps reductions in rank order and
// gathered blocks in one piece.
type tree struct {
	n, me, root int
	bits        int
	height      int // this member heads a run of 1<<height
}

// flatBits bounds a flat tree's fan-out, so that no rank's work grows with n.
const flatBits = 6

func (b *Builder) tree(a algo.Algorithm, root int) tree {
	t := tree{n: b.team.n, me: b.team.me, root: root, bits: 1}
	if a == algo.Flat {
		t.bits = flatBits
	}
	for 1<<t.height < t.n && t.head(t.me, t.height+t.bits) == t.me {
		t.height += t.bits
	}
	return t
}

// run returns the bounds of the run of 1<<level members that holds member i.
func (t *tree) run(i, level int) (from, to int) {
	from = i >> level << level
	return from, min(from+1<<level, t.n)
}

func (t *tree) head(i, level int) int {
	if i>>level == t.root>>level {
		return t.root
	}
	return i >> level << level
}

func (t *tree) parent() int { return t.head(t.me, t.height+t.bits) }

// children yields each child and the level of its run, from the nearest outwards, so
// that each adjoins those before it.
func (t *tree) children() iter.Seq2[int, int] {
	return func(yield func(child, level int) bool) {
		for level := 0; level < t.height; level += t.bits {
			if !t.childrenAt(level, yield) {
				return
			}
		}
	}
}

// largestFirst is children for data that goes down, where the deepest subtree should start first.
func (t *tree) largestFirst() iter.Seq2[int, int] {
	return func(yield func(child, level int) bool) {
		for level := t.height - t.bits; level >= 0; level -= t.bits {
			if !t.childrenAt(level, yield) {
				return
			}
		}
	}
}

func (t *tree) childrenAt(level int, yield func(child, level int) bool) bool {
	from, to := t.run(t.me, level+t.bits)
	own, step := t.me>>level<<level, 1<<level
	for child := own - step; child >= from; child -= step {
		if !yield(child, level) {
			return false
		}
	}
	for child := own + step; child < to; child += step {
		if !yield(child, level) {
			return false
		}
	}
	return true
}

func (b *Builder) treeBcast(t *tree, buf []byte) {
	if t.me != t.root {
		b.recv(t.parent(), buf)
		b.fence()
	}
	for child := range t.largestFirst() {
		b.send(child, buf)
	}
	b.fence()
}

// maxBatch bounds the scratch for children's contributions that are received at once.
const maxBatch = maxIdleScratch

// treeReduce leaves the result in the root's acc. The others may have none, and lose its content.
func (b *Builder) treeReduce(t *tree, acc, src []byte) {
	if from, to := t.run(t.me, t.height); to-from > 1 {
		if acc == nil {
			acc = b.Take(len(src))
		}
		if batch := min(to-from-1, 1<<t.bits-1, maxBatch/max(len(src), 1)); batch > 1 {
			b.foldInBatches(t, acc, src, batch)
		} else {
			for child := range t.children() {
				b.fold(acc, src, child)
				src = acc
			}
		}
		src = acc
	}
	if t.me == t.root {
		b.copy(acc, src)
	} else {
		b.send(t.parent(), src)
		b.fence()
	}
}

// foldInBatches takes several children's messages as they come, and merges them in a fixed order.
func (b *Builder) foldInBatches(t *tree, acc, src []byte, batch int) {
	slots := blocks{data: b.spare(batch * len(src)), size: len(src)}
	var waiting [1 << flatBits]int
	count := 0
	flush := func() {
		b.fence()
		for i, child := range waiting[:count] {
			b.merge(acc, src, slots.at(i), child < t.me)
			src = acc
		}
		count = 0
	}
	for child := range t.children() {
		b.recv(child, slots.at(count))
		waiting[count] = child
		if count++; count == batch {
			flush()
		}
	}
	flush()
}

// treeGather collects the blocks of this member's subtree in all, and passes them up.
func (b *Builder) treeGather(t *tree, all *blocks, own []byte) {
	from, to := t.run(t.me, t.height)
	if to-from > 1 || t.me == t.root {
		for child, level := range t.children() {
			b.recv(child, all.span(t.run(child, level)))
		}
		b.copy(all.at(t.me), own)
		b.fence()
		own = all.span(from, to)
	}
	if t.me != t.root {
		b.send(t.parent(), own)
		b.fence()
	}
}

// treeScatter is the reverse of treeGather.
func (b *Builder) treeScatter(t *tree, own []byte, all *blocks) {
	if t.me != t.root {
		from, to := t.run(t.me, t.height)
		if to-from == 1 {
			b.recv(t.parent(), own)
			b.fence()
			return
		}
		b.recv(t.parent(), all.span(from, to))
		b.fence()
	}
	for child, level := range t.largestFirst() {
		b.send(child, all.span(t.run(child, level)))
	}
	b.copy(own, all.at(t.me))
	b.fence()
}

// window returns the root's buffer as blocks, or on other members room for their subtree's.
func (b *Builder) window(t *tree, whole []byte, size int) blocks {
	from, to := t.run(t.me, t.height)
	if t.me != t.root && to-from > 1 {
		whole = b.Take((to - from) * size)
	}
	return blocks{data: whole, size: size, first: from}
}
