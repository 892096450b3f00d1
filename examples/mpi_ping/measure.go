package main

import (
	"bytes"
	"slices"
	"time"

	"github.com/rankwire/rankwire/mpi"
)

const (
	batches   = 9
	batchTime = 10 * time.Millisecond
)

// measure returns the time of one operation, in microseconds.
func measure(world *mpi.Comm, opt options, size int) (float64, error) {
	b := &bench{world: world, size: size, verify: opt.verify}
	b.out, b.in = bytes.Repeat([]byte{1}, size*world.Size()), bytes.Repeat([]byte{1}, size*world.Size())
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
		var err error
		if times[i], err = b.batch(opt.test, steps); err != nil {
			return 0, err
		}
	}
	slices.Sort(times)
	return times[batches/2].Seconds() * 1e6 / float64(steps*opt.test.operations), nil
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
