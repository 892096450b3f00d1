package coll

import (
	"math/bits"

	"github.com/rankwire/rankwire/internal/rank/coll/algo"
)

// Scan leaves in dst, which may be src, the reduction over the ranks up to this one.
func (b *Builder) Scan(dst, src []byte, op Op) {
	b.use(algo.Scan, op, 0, len(src), 0)
	b.scan(b.choose(algo.Scan, len(src)), dst, src, 0)
}

// Exscan is Scan over the ranks before this one. Rank 0's dst stays as it is.
func (b *Builder) Exscan(dst, src []byte, op Op) {
	b.use(algo.Scan, op, exclusive, len(src), 0)
	me, before := b.team.me, dst
	if me+1 < b.team.n {
		b.send(me+1, src)
	}
	if me == 0 {
		return
	}
	if same(dst, src) {
		before = b.Take(len(src))
	}
	b.recv(me-1, before)
	b.fence()
	b.scan(b.choose(algo.Scan, len(src)), dst, before, 1)
}

// scan runs among the members from first on. Both algorithms start with a message
// from the member before, so ranks that disagree about the size always meet.
func (b *Builder) scan(a algo.Algorithm, dst, src []byte, first int) {
	me, n := b.team.me, b.team.n
	if a == algo.Chain {
		if me > first {
			b.fold(dst, src, me-1)
		} else {
			b.copy(dst, src)
		}
		if me+1 < n {
			b.send(me+1, dst)
		}
		return
	}
	src, next, then := b.alternate(dst, src, bits.Len(uint(me-first)))
	for d := 1; d < n-first; d *= 2 {
		if me+d < n {
			b.send(me+d, src)
		}
		if me-d >= first {
			b.fold(next, src, me-d)
			src, next, then = next, then, next
		}
	}
}
