package main

import (
	"fmt"

	"github.com/rankwire/rankwire/mpi"
)

func (b *bench) barrier() error { return b.world.Barrier() }

// allreduce sums as many float64 as fit in the size.
func (b *bench) allreduce() error {
	if b.terms == nil {
		var err error
		if b.terms, b.sums, err = buffers[float64](b, b.size/8); err != nil {
			return err
		}
	}
	if !b.verify {
		return mpi.Allreduce(b.world, b.sums, b.terms, mpi.Sum)
	}
	// Whole numbers add up exactly, in any order.
	b.sent++
	term := func(i int) float64 { return float64((patternStart(0, b.sent) + uint64(i)*patternStep) >> 44) }
	for i := range b.terms {
		b.terms[i] = term(i) * float64(b.world.Rank()+1)
	}
	if err := mpi.Allreduce(b.world, b.sums, b.terms, mpi.Sum); err != nil {
		return err
	}
	n := b.world.Size()
	for i, got := range b.sums {
		if want := term(i) * float64(n*(n+1)/2); got != want {
			return fmt.Errorf("allreduce %d: element %d of %d is %v, not %v", b.sent, i, len(b.sums), got, want)
		}
	}
	return nil
}

// alltoall sends size bytes to each rank.
func (b *bench) alltoall() error {
	if !b.verify {
		return mpi.Alltoall(b.world, b.in, b.out)
	}
	rank, n := b.world.Rank(), b.world.Size()
	b.sent += uint64(n)
	for to := range n {
		fill(b.out[to*b.size:][:b.size], rank, b.sent+uint64(to))
	}
	err := mpi.Alltoall(b.world, b.in, b.out)
	for from := 0; from < n && err == nil; from++ {
		err = check(b.in[from*b.size:][:b.size], b.size, from, b.sent+uint64(rank))
	}
	return err
}

// bcast moves the root on each time, so that broadcasts cannot pipeline.
func (b *bench) bcast() error {
	root, buf := b.root, b.out[:b.size]
	if b.root++; b.root == b.world.Size() {
		b.root = 0
	}
	if !b.verify {
		return mpi.Bcast(b.world, buf, root)
	}
	if b.sent++; root == b.world.Rank() {
		fill(buf, root, b.sent)
	}
	if err := mpi.Bcast(b.world, buf, root); err != nil {
		return err
	}
	return check(buf, b.size, root, b.sent)
}
