//go:build linux

// Scenario measures what a ping-pong does not show. Its argument names one of the
// scenarios below, and bench/scenarios runs them all.
package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/rankwire/rankwire/mpi"
)

func main() {
	scenarios := map[string]func(*mpi.Comm) error{
		"idle": idle, "flood": flood, "reverse": reverse, "overlap": overlap, "peers": peers,
		"goroutines": goroutines, "conversations": conversations, "parked": parked, "connect": connect,
	}
	mpi.Main(func(world *mpi.Comm) error {
		if len(os.Args) != 2 || scenarios[os.Args[1]] == nil || world.Size() < 2 {
			return fmt.Errorf("usage, on two or more ranks: scenario %v", slices.Sorted(maps.Keys(scenarios)))
		}
		if err := world.Barrier(); err != nil {
			return err
		}
		return scenarios[os.Args[1]](world)
	})
}

// median times nine runs of f, which all ranks of c start together.
func median(c *mpi.Comm, f func() error) (time.Duration, error) {
	times, err := medians(c, f)
	if err != nil {
		return 0, err
	}
	return times[0], nil
}

// medians is median for several functions, which take turns.
func medians(c *mpi.Comm, fs ...func() error) ([]time.Duration, error) {
	const runs = 9
	times := make([][]time.Duration, len(fs))
	for run := range runs * len(fs) {
		err := c.Barrier()
		start, i := time.Now(), run%len(fs)
		if err = errors.Join(err, fs[i]()); err != nil {
			return nil, err
		}
		times[i] = append(times[i], time.Since(start))
	}
	middle := make([]time.Duration, len(fs))
	for i := range fs {
		slices.Sort(times[i])
		middle[i] = times[i][runs/2]
	}
	return middle, nil
}

func report(world *mpi.Comm, format string, args ...any) {
	if world.Rank() == 0 {
		fmt.Printf(format+"\n", args...)
	}
}
