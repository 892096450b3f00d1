//go:build linux

package main

import (
	"errors"
	"sync"
	"time"

	"github.com/rankwire/rankwire/mpi"
)

// idle is the CPU time of a rank that waits for 2 s, in one goroutine and in a thousand.
func idle(world *mpi.Comm) error {
	const wait = 2 * time.Second
	for _, waiters := range []int{1, 1000} {
		errs := make([]error, waiters)
		before, _ := usage()
		var all sync.WaitGroup
		if world.Rank() == 1 {
			time.Sleep(wait)
		}
		for tag := range waiters {
			switch world.Rank() {
			case 0:
				all.Go(func() { _, errs[tag] = mpi.Recv[byte](world, nil, 1, tag) })
			case 1:
				errs[tag] = mpi.Send[byte](world, nil, 0, tag)
			}
		}
		all.Wait()
		after, _ := usage()
		if err := errors.Join(append(errs, world.Barrier())...); err != nil {
			return err
		}
		report(world, "blocked for 2 s in %d goroutines: %.2f%% of a CPU", waiters, 100*float64(after-before)/float64(wait))
	}
	return nil
}

// flood is the memory of a receiver that cannot keep up, and polls all the while.
func flood(world *mpi.Comm) error {
	const messages, between = 1_000_000, 100_000
	buf := make([]byte, 1024)
	for i := range messages {
		var err error
		switch world.Rank() {
		case 0:
			for start := time.Now(); i%between == 0 && time.Since(start) < 200*time.Millisecond && err == nil; {
				_, _, err = mpi.Iprobe[byte](world, 1, 1)
			}
			if err == nil {
				_, err = mpi.Recv(world, buf, 1, 0)
			}
		case 1:
			err = mpi.Send(world, buf, 0, 0)
		}
		if err != nil {
			return err
		}
	}
	_, peak := usage()
	report(world, "a million 1 KiB messages to a slow receiver: its peak is %d MiB", peak>>20)
	return nil
}
