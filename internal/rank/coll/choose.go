package coll

import "github.com/rankwire/rankwire/internal/rank/coll/algo"

const (
	// smallMessage is about where bytes start to cost more than messages.
	smallMessage = 8 << 10
	// tinyBlock is small enough to be worth forwarding, to save messages.
	tinyBlock = 256
	// fewRanks can all talk to each other at once.
	fewRanks = 8
	// largeShare is a rank's share of a buffer that pays for a round of its own.
	largeShare = 64 << 10
	// cachedBuffer is the most that two ranks had better both reduce in full, to save a round.
	cachedBuffer = 1 << 20
	// maxTransposed is the most of an Alltoall, over all ranks, that one rank should sort.
	maxTransposed = 256 << 10
)

// choose picks the team's algorithm for c. Size is the length of the buffer, or of one
// block in the collectives that have a block for each rank.
func (b *Builder) choose(c algo.Collective, size int) algo.Algorithm {
	a := b.group.forced.Algorithm[c]
	switch {
	case a != algo.Auto:
	case b.team.oversubscribed && b.team.n > 2:
		a = chooseOversubscribed(c, size, b.team.n)
	default:
		a = chooseDedicated(c, size, b.team.n)
	}
	if a == algo.Ring && b.UserOp && (c == algo.Allreduce || c == algo.ReduceScatter) {
		return algo.Pairwise // a ring starts each block at another rank, out of order
	}
	return a
}

// inOneRound reports whether a message to every member costs less than the rounds that it saves:
// two, unless the number of members is a power of two. Members that share a CPU add their costs up.
func (t *team) inOneRound() bool {
	if t.oversubscribed {
		return t.oneHost && t.n > 2 && t.n <= fewRanks/2
	}
	return t.oneHost && t.n <= fewRanks && t.n&(t.n-1) != 0
}

// chooseDedicated is for ranks that have a CPU each: the longest path counts.
func chooseDedicated(c algo.Collective, size, n int) algo.Algorithm {
	switch c {
	case algo.Barrier:
		return algo.Bruck
	case algo.Bcast:
		return either(n > 2 && size/n >= largeShare, algo.Ring, algo.Binomial)
	case algo.Reduce:
		return either(n > 2 && size >= largeShare, algo.Halving, algo.Binomial)
	case algo.Allreduce:
		if size <= smallMessage || n == 2 && size <= cachedBuffer {
			return algo.Doubling
		}
		// Halving moves the whole buffer twice more unless n is a power of two.
		return either(n&(n-1) != 0 && size/n >= smallMessage, algo.Ring, algo.Halving)
	case algo.Scan:
		return algo.Doubling
	case algo.ReduceScatter:
		if n > fewRanks && size <= tinyBlock {
			return algo.Binomial
		}
		return either(n > 2 && size <= smallMessage, algo.Linear, algo.Pairwise)
	case algo.Gather, algo.Scatter:
		return either(n > fewRanks && size <= tinyBlock, algo.Binomial, algo.Flat)
	case algo.Allgather:
		return either(size <= smallMessage, algo.Bruck, algo.Ring)
	default:
		if n > fewRanks && size <= tinyBlock {
			return algo.Bruck
		}
		return either(n > fewRanks && size > smallMessage, algo.Pairwise, algo.Linear)
	}
}

// chooseOversubscribed is for ranks that take turns on the CPUs. Each round costs every
// rank a context switch, so the number of rounds and the total work count.
func chooseOversubscribed(c algo.Collective, size, n int) algo.Algorithm {
	switch c {
	case algo.Scan:
		return either(size <= smallMessage, algo.Doubling, algo.Chain)
	case algo.ReduceScatter, algo.Allgather:
		return either(size <= smallMessage, algo.Flat, algo.Linear)
	case algo.Allreduce:
		return either(size/n <= largeShare, algo.Flat, algo.Linear)
	case algo.Alltoall:
		if n > 1<<flatBits {
			return either(size <= tinyBlock, algo.Bruck, algo.Linear)
		}
		// All at once needs n² connections, each with cold memory.
		return either(n > fewRanks && n*n*size <= maxTransposed, algo.Flat, algo.Linear)
	default:
		return algo.Flat
	}
}

func either(first bool, a, b algo.Algorithm) algo.Algorithm {
	if first {
		return a
	}
	return b
}

// run adds the steps of c, by the algorithm that size calls for.
//
// Ranks that disagree about the size could pick algorithms in which each waits for a
// rank that never writes to it. So beside its own first round, a rank exchanges empty
// messages in the pattern of the smallest size. Some message then reaches a rank
// with another stamp. Two ranks, or all talking at once, meet anyway.
func (b *Builder) run(c algo.Collective, dst, src []byte, size, root int) {
	a := b.choose(c, size)
	if (c == algo.Barrier || c == algo.Allreduce) && size <= tinyBlock && b.group.forced.Algorithm[c] == algo.Auto && b.team.inOneRound() {
		a = algo.Linear
	}
	if b.team.n > 2 && a != algo.Linear {
		if least := b.choose(c, 0); least != a && least != algo.Linear {
			start := len(b.Steps)
			b.runBy(c, least, nil, nil, 0, root)
			b.unfence(start)
		}
	}
	b.runBy(c, a, dst, src, size, root)
}

func (b *Builder) runBy(c algo.Collective, a algo.Algorithm, dst, src []byte, size, root int) {
	switch c {
	case algo.Barrier:
		b.barrier(a)
	case algo.Bcast:
		b.bcast(a, dst, root)
	case algo.Reduce:
		b.reduce(a, dst, src, root)
	case algo.Allreduce:
		b.allreduce(a, dst, src)
	case algo.ReduceScatter:
		b.reduceScatter(a, dst, &blocks{data: src, size: size})
	case algo.Gather:
		b.gather(a, dst, src, root)
	case algo.Scatter:
		b.scatter(a, dst, src, root)
	case algo.Allgather:
		b.allgather(a, &blocks{data: dst, size: size}, src)
	default:
		b.alltoall(a, &blocks{data: dst, size: size}, &blocks{data: src, size: size})
	}
}
