//go:build linux

package main

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rankwire/rankwire/mpi"
)

// onGoroutines times goroutines on ranks 0 and 1, which have a tag each, for each of several
// counts. Those take turns, since the machine's speed drifts.
func onGoroutines(world *mpi.Comm, counts []int, f func(n, tag int) error) ([]time.Duration, error) {
	runs := make([]func() error, len(counts))
	for i, n := range counts {
		runs[i] = func() error {
			errs := make([]error, n)
			var all sync.WaitGroup
			for tag := 0; tag < n && world.Rank() < 2; tag++ {
				all.Go(func() { errs[tag] = f(n, tag) })
			}
			all.Wait()
			return errors.Join(errs...)
		}
	}
	return medians(world, runs...)
}

// goroutines is the rate of 8-byte messages, from one goroutine and from eight, to as many.
func goroutines(world *mpi.Comm) error {
	const messages = 400_000
	counts := []int{1, 8}
	times, err := onGoroutines(world, counts, func(n, tag int) (err error) {
		buf := make([]int64, 1)
		for i := 0; i < messages/n && err == nil; i++ {
			if world.Rank() == 0 {
				_, err = mpi.Recv(world, buf, 1, tag)
			} else {
				err = mpi.Send(world, buf, 0, tag)
			}
		}
		return err
	})
	for i, took := range times {
		report(world, "8 B messages between %d goroutines on each side: %.1f million a second", counts[i], messages/took.Seconds()/1e6)
	}
	return err
}

// conversations is the rate of round trips, where each goroutine waits for its own answers.
func conversations(world *mpi.Comm) error {
	const trips = 40_000
	counts := []int{1, 2, 8, 64}
	times, err := onGoroutines(world, counts, func(n, tag int) error { return pingPong(world, trips/n, tag) })
	for i, took := range times {
		report(world, "8 B round trips of %d goroutines on each side: %.2f million a second", counts[i], trips/took.Seconds()/1e6)
	}
	return err
}

// parked is how long a sleeping goroutine of rank 1 takes to answer, just after another has stopped making calls.
func parked(world *mpi.Comm) error {
	const rounds, listenerTag = 200, 1
	for _, trips := range []int{1, 100, 10_000} {
		var times []time.Duration
		for i := 0; i < rounds && world.Rank() < 2; i++ {
			answered := make(chan error, 1)
			if world.Rank() == 1 {
				go func() { answered <- pingPong(world, 1, listenerTag) }()
			}
			time.Sleep(time.Millisecond)
			err := pingPong(world, trips, 0)
			if start := time.Now(); world.Rank() == 0 {
				answered <- pingPong(world, 1, listenerTag)
				times = append(times, time.Since(start))
			}
			if err = errors.Join(err, <-answered); err != nil {
				return err
			}
		}
		if slices.Sort(times); times != nil {
			report(world, "a parked goroutine answers in %v, after another has made %d round trips", times[rounds/2].Round(time.Microsecond), trips)
		}
	}
	return nil
}
