package main

import (
	"errors"
	"slices"
	"time"

	"github.com/rankwire/rankwire/mpi"
)

const (
	batches   = 9
	batchTime = 10 * time.Millisecond
)

// measure returns the time of one operation, in microseconds.
func measure(world *mpi.Comm, opt options, size int) (usec float64, err error) {
	b := &bench{world: world, size: size, verify: opt.verify, alloc: opt.alloc}
	defer func() { err = errors.Join(err, b.free()) }()
	bytes := size
	if opt.test.name == "alltoall" {
		bytes *= world.Size()
	}
	if b.out, b.in, err = buffers[byte](b, bytes); err != nil {
		return 0, err
	}
	if _, err := b.batch(opt.test, 2); err != nil { // connects the ranks
		return 0, err
	}
	steps := 1
	for ; ; steps *= 2 {
		took, err := b.batch(opt.test, steps)
		if err != nil {
			return 0, err
		}
		if took >= batchTime {
			break
		}
	}
	times := make([]time.Duration, batches)
	for i := range times {
		if times[i], err = b.batch(opt.test, steps); err != nil {
			return 0, err
		}
	}
	slices.Sort(times)
	return times[batches/2].Seconds() * 1e6 / float64(steps*opt.test.operations), nil
}

// buffers returns two of n ones, which are written so that every page is real.
func buffers[T byte | float64](b *bench, n int) (out, in []T, err error) {
	var both [2][]T
	for i := range both {
		if !b.alloc {
			both[i] = make([]T, n)
		} else if both[i], err = mpi.Alloc[T](b.world, n); err != nil {
			return nil, nil, err
		} else {
			b.allocated = append(b.allocated, func() error { return mpi.Free(b.world, both[i]) })
		}
		for j := range both[i] {
			both[i][j] = 1
		}
	}
	return both[0], both[1], nil
}

func (b *bench) free() (err error) {
	for _, free := range b.allocated {
		err = errors.Join(err, free())
	}
	return err
}

// batch returns the time of the slowest rank.
func (b *bench) batch(t test, steps int) (time.Duration, error) {
	if err := b.world.Barrier(); err != nil {
		return 0, err
	}
	start := time.Now()
	for range steps {
		if err := t.step(b); err != nil {
			return 0, err
		}
	}
	return mpi.AllreduceValue(b.world, time.Since(start), mpi.Max)
}
