package coll

import "github.com/rankwire/rankwire/internal/rank/coll/algo"

// ReduceScatter leaves in dst the reduction of this rank's block of every src. Dst may
// be that block of src, or its first.
func (b *Builder) ReduceScatter(dst, src []byte, op Op) {
	b.use(algo.ReduceScatter, op, 0, len(dst), 0)
	result := dst
	if same(dst, src) && b.team.me > 0 {
		result = b.Take(len(dst))
	}
	b.run(algo.ReduceScatter, result, src, len(dst), 0)
	b.copy(dst, result)
}

// ReduceScatterv is ReduceScatter with blocks of so many elements.
func (b *Builder) ReduceScatterv(dst, src []byte, counts []int, op Op) {
	b.use(algo.ReduceScatter, op, varying, len(src), 0)
	all, result := b.counted(src, counts), dst
	if same(dst, src) && !same(dst, all.at(b.team.me)) {
		result = b.Take(len(dst))
	}
	// The two start alike, so ranks that disagree about the size meet.
	b.reduceScatter(either(b.team.n > fewRanks || len(src) > b.team.n*smallMessage, algo.Pairwise, algo.Linear), result, &all)
	b.fence()
	b.copy(dst, result)
}

func (b *Builder) reduceScatter(a algo.Algorithm, dst []byte, src *blocks) {
	switch {
	case b.team.n == 1:
		b.copy(dst, src.data)
	case a == algo.Ring:
		b.ringReduceScatter(dst, src)
	case a == algo.Pairwise:
		b.pairwiseReduceScatter(dst, src)
	case a == algo.Linear:
		b.linearReduceScatter(dst, src)
	default:
		t := b.tree(a, 0)
		var acc []byte
		if t.height > 0 {
			acc = b.Take(len(src.data))
		}
		b.treeReduce(&t, acc, src.data)
		b.treeScatter(&t, dst, &blocks{data: acc, size: src.size})
	}
}

// ringReduceScatter needs an op that commutes, and no block longer than the first.
func (b *Builder) ringReduceScatter(dst []byte, src *blocks) {
	t := b.team
	var partials [2][]byte
	out := src.at(t.after(-1))
	for d := 2; d <= t.n; d++ {
		own, next := src.at(t.after(-d)), dst
		if d < t.n {
			if partials[d%2] == nil {
				partials[d%2] = b.Take(len(src.at(0)))
			}
			next = partials[d%2][:len(own)]
		}
		b.send(t.after(1), out)
		b.fold(next, own, t.after(-1))
		out = next
	}
}

// pairwiseReduceScatter hears from the earlier members, nearest first, and then from
// the later ones, farthest first. To keep the order, those are reduced on their own.
func (b *Builder) pairwiseReduceScatter(dst []byte, src *blocks) {
	t := b.team
	own := src.at(t.me)
	var later, incoming []byte
	for d := 1; d < t.n; d++ {
		from := t.after(-d)
		b.send(t.after(d), src.at(t.after(d)))
		switch {
		case from < t.me || !b.UserOp:
			b.fold(dst, own, from)
			own = dst
		case from == t.n-1:
			later, incoming = b.Take(len(dst)), b.spare(len(dst))
			b.recv(from, later)
			b.fence()
		default:
			b.recv(from, incoming)
			b.fence()
			b.merge(later, later, incoming, true)
		}
	}
	if later != nil {
		b.merge(dst, own, later, false)
	}
}

func (b *Builder) linearReduceScatter(dst []byte, src *blocks) {
	t := b.team
	// Slot d-1 is for the member d places back.
	slots := blocks{data: b.spare((t.n - 1) * len(dst)), size: len(dst), first: 1}
	for d := 1; d < t.n; d++ {
		b.send(t.after(d), src.at(t.after(d)))
	}
	for d := 1; d < t.n; d++ {
		b.recv(t.after(-d), slots.at(d))
	}
	b.fence()
	own := src.at(t.me)
	for d := 1; d <= t.me; d++ {
		b.merge(dst, own, slots.at(d), true)
		own = dst
	}
	for d := t.n - 1; d > t.me; d-- {
		b.merge(dst, own, slots.at(d), false)
		own = dst
	}
}
