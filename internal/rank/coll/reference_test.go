package coll

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"

	"github.com/rankwire/rankwire/internal/rank/coll/algo"
)

const elem = 8

var le = binary.LittleEndian

func elementwise(f func(a, b uint64) uint64) func(dst, a, b []byte) {
	return func(dst, a, b []byte) {
		for i := 0; i < len(dst); i += elem {
			le.PutUint64(dst[i:], f(le.Uint64(a[i:]), le.Uint64(b[i:])))
		}
	}
}

func sum() Op { return Op{Combine: elementwise(func(a, b uint64) uint64 { return a + b })} }

// compose chains maps x → px+q, which does not commute. P is odd, so nothing is ever lost.
func compose() Op {
	return Op{User: true, Combine: elementwise(func(a, b uint64) uint64 {
		p, q, r, s := uint32(a>>32)|1, uint32(a), uint32(b>>32)|1, uint32(b)
		return uint64(p*r)<<32 | uint64(q*r+s)
	})}
}

// trial is one call on all ranks.
type trial struct {
	n, size, root int // size is that of a block
	op            Op
	inputs        [][]byte // n blocks for each rank
}

func newTrial(n, size, root int, op Op) *trial {
	t := &trial{n: n, size: size, root: root, op: op}
	random := rand.NewChaCha8([32]byte{byte(n), byte(size)})
	for range n {
		input := make([]byte, n*size)
		_, _ = random.Read(input)
		t.inputs = append(t.inputs, input)
	}
	return t
}

func (t *trial) block(data []byte, i int) []byte { return data[i*t.size:][:t.size] }

// input returns a copy of block i of a rank's data.
func (t *trial) input(rank, i int) []byte { return slices.Clone(t.block(t.inputs[rank], i)) }

// reduced is the serial reduction of block i of the first so many ranks.
func (t *trial) reduced(ranks, i int) []byte {
	acc := t.input(0, i)
	for rank := 1; rank < ranks; rank++ {
		t.op.Combine(acc, acc, t.block(t.inputs[rank], i))
	}
	return acc
}

func (t *trial) joined(part func(rank int) []byte) (all []byte, counts []int) {
	for rank := range t.n {
		p := part(rank)
		all, counts = append(all, p...), append(counts, len(p)/elem)
	}
	return all, counts
}

// column is block i of every rank.
func (t *trial) column(i int) []byte {
	all, _ := t.joined(func(rank int) []byte { return t.block(t.inputs[rank], i) })
	return all
}

// ragged is what one rank has for another in a v-form: some of a block, and often none.
func (t *trial) ragged(from, to int) []byte {
	return t.block(t.inputs[from], to)[:t.size/elem*((from+2*to+1)%3)/2*elem]
}

// pair returns a copy of src, and a dst that is it or is as long.
func pair(src []byte, inPlace bool) (dst, own []byte) {
	if own = slices.Clone(src); inPlace {
		return own, own
	}
	return make([]byte, len(src)), own
}

// within returns src, moved to its place in whole if that is asked for.
func within(whole []byte, offset int, src []byte, inPlace bool) []byte {
	if !inPlace {
		return src
	}
	return append(whole[offset:offset], src...)
}

func total(counts []int) (bytes int) {
	for _, count := range counts {
		bytes += count * elem
	}
	return bytes
}

// form is a collective with its serial reference. Call builds one rank's part, and
// returns the buffer that will hold the result, and what that should be.
type form struct {
	name            string
	collective      algo.Collective
	reduces, rooted bool
	call            func(t *trial, b *Builder, rank int, inPlace bool) (got, want []byte)
}

func plainForms() []form {
	return []form{
		{"Bcast", algo.Bcast, false, true, func(t *trial, b *Builder, rank int, _ bool) (_, _ []byte) {
			buf := t.input(rank, 0)
			b.Bcast(buf, t.root)
			return buf, t.input(t.root, 0)
		}},
		{"Reduce", algo.Reduce, true, true, func(t *trial, b *Builder, rank int, inPlace bool) (_, _ []byte) {
			dst, src := pair(t.input(rank, 0), inPlace)
			b.Reduce(dst, src, t.op, t.root)
			if rank != t.root {
				return src, t.input(rank, 0)
			}
			return dst, t.reduced(t.n, 0)
		}},
		{"Allreduce", algo.Allreduce, true, false, func(t *trial, b *Builder, rank int, inPlace bool) (_, _ []byte) {
			dst, src := pair(t.input(rank, 0), inPlace)
			b.Allreduce(dst, src, t.op)
			return dst, t.reduced(t.n, 0)
		}},
		{"Scan", algo.Scan, true, false, func(t *trial, b *Builder, rank int, inPlace bool) (_, _ []byte) {
			dst, src := pair(t.input(rank, 0), inPlace)
			b.Scan(dst, src, t.op)
			return dst, t.reduced(rank+1, 0)
		}},
		{"Exscan", algo.Scan, true, false, func(t *trial, b *Builder, rank int, inPlace bool) (_, _ []byte) {
			dst, src := pair(t.input(rank, 0), inPlace)
			b.Exscan(dst, src, t.op)
			if rank == 0 {
				return dst, slices.Clone(dst)
			}
			return dst, t.reduced(rank, 0)
		}},
		{"ReduceScatter", algo.ReduceScatter, true, false, func(t *trial, b *Builder, rank int, inPlace bool) (_, _ []byte) {
			src := slices.Clone(t.inputs[rank])
			dst, _ := pair(t.input(rank, 0), false)
			if inPlace {
				dst = t.block(src, rank*(rank/2%2)) // its own block, or the first
			}
			b.ReduceScatter(dst, src, t.op)
			return dst, t.reduced(t.n, rank)
		}},
		{"Gather", algo.Gather, false, true, func(t *trial, b *Builder, rank int, inPlace bool) (_, _ []byte) {
			if rank != t.root {
				b.Gather(nil, t.input(rank, 0), t.root)
				return nil, nil
			}
			dst := make([]byte, t.n*t.size)
			b.Gather(dst, within(dst, rank*t.size, t.input(rank, 0), inPlace), t.root)
			return dst, t.column(0)
		}},
		{"Scatter", algo.Scatter, false, true, func(t *trial, b *Builder, rank int, inPlace bool) (_, _ []byte) {
			dst, src := make([]byte, t.size), []byte(nil)
			if rank == t.root {
				if src = slices.Clone(t.inputs[rank]); inPlace {
					dst = t.block(src, rank)
				}
			}
			b.Scatter(dst, src, t.root)
			return dst, t.input(t.root, rank)
		}},
		{"Allgather", algo.Allgather, false, false, func(t *trial, b *Builder, rank int, inPlace bool) (_, _ []byte) {
			dst := make([]byte, t.n*t.size)
			b.Allgather(dst, within(dst, rank*t.size, t.input(rank, 0), inPlace))
			return dst, t.column(0)
		}},
		{"Alltoall", algo.Alltoall, false, false, func(t *trial, b *Builder, rank int, inPlace bool) (_, _ []byte) {
			dst, src := pair(t.inputs[rank], inPlace)
			b.Alltoall(dst, src, t.size)
			return dst, t.column(rank)
		}},
	}
}

func varyingForms() []form {
	return []form{
		{"Gatherv", algo.Gather, false, true, func(t *trial, b *Builder, rank int, _ bool) (_, _ []byte) {
			if rank != t.root {
				b.Gatherv(nil, t.ragged(rank, 0), nil, t.root)
				return nil, nil
			}
			want, counts := t.joined(func(from int) []byte { return t.ragged(from, 0) })
			dst := make([]byte, len(want))
			b.Gatherv(dst, t.ragged(rank, 0), counts, t.root)
			return dst, want
		}},
		{"Scatterv", algo.Scatter, false, true, func(t *trial, b *Builder, rank int, _ bool) (_, _ []byte) {
			var src []byte
			var counts []int
			if rank == t.root {
				src, counts = t.joined(func(to int) []byte { return t.ragged(rank, to) })
			}
			dst, want := pair(t.ragged(t.root, rank), false)
			b.Scatterv(dst, src, counts, t.root)
			return dst, want
		}},
		{"Allgatherv", algo.Allgather, false, false, func(t *trial, b *Builder, rank int, inPlace bool) (_, _ []byte) {
			want, counts := t.joined(func(from int) []byte { return t.ragged(from, 0) })
			dst := make([]byte, len(want))
			b.Allgatherv(dst, within(dst, total(counts[:rank]), t.ragged(rank, 0), inPlace), counts)
			return dst, want
		}},
		{"Alltoallv", algo.Alltoall, false, false, func(t *trial, b *Builder, rank int, _ bool) (_, _ []byte) {
			src, srcCounts := t.joined(func(to int) []byte { return t.ragged(rank, to) })
			want, dstCounts := t.joined(func(from int) []byte { return t.ragged(from, rank) })
			dst := make([]byte, len(want))
			b.Alltoallv(dst, src, dstCounts, srcCounts)
			return dst, want
		}},
	}
}
