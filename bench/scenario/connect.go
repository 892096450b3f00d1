//go:build linux

package main

import (
	"errors"
	"time"

	"github.com/rankwire/rankwire/mpi"
)

// connect is the time that all ranks take to send each other their first message.
func connect(world *mpi.Comm) error {
	n, start := world.Size(), time.Now()
	before, _ := usage()
	var requests []mpi.Request
	for step := 1; step < n; step++ {
		requests = append(requests,
			mpi.Irecv(world, make([]int64, 1), (world.Rank()+n-step)%n, 0),
			mpi.Isend(world, make([]int64, 1), (world.Rank()+step)%n, 0))
	}
	if err := errors.Join(mpi.WaitAll(requests...), world.Barrier()); err != nil {
		return err
	}
	after, _ := usage()
	took, cpu := time.Since(start), []int64{int64(after - before)}
	if err := mpi.Allreduce(world, cpu, cpu, mpi.Sum); err != nil {
		return err
	}
	report(world, "%d ranks all send to each other: %.2f s, and %d us of their CPU time a pair",
		n, took.Seconds(), time.Duration(cpu[0]).Microseconds()/int64(n*(n-1)/2))
	return nil
}
