package main

import (
	"context"
	"log"
	"sync"
	"time"

	"github.com/rankwire/rankwire/mpi"
)

// stopTag dismisses a worker. Questions have the other tags.
const stopTag = 0

type question struct {
	N       uint64
	Timeout time.Duration // not a time of day, since the hosts' clocks may differ
}

type answer struct {
	Factors  []uint64
	TimedOut bool
}

// work answers every question under its tag, even one that has timed out: rank 0's Discard waits for that.
func work(world *mpi.Comm, solve func(context.Context, uint64) answer) error {
	var running sync.WaitGroup
	for {
		q, status, err := mpi.RecvValue[question](world, 0, mpi.AnyTag)
		if err != nil {
			return err
		}
		if status.Tag == stopTag {
			running.Wait()
			return mpi.SendValue(world, answer{}, 0, stopTag)
		}
		running.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), q.Timeout)
			defer cancel()
			if err := mpi.SendValue(world, solve(ctx, q.N), 0, status.Tag); err != nil {
				log.Print(err)
			}
		})
	}
}

// factor tries divisors, so a large prime takes many seconds.
func factor(ctx context.Context, n uint64) answer {
	var factors []uint64
	for d := uint64(2); d <= n/d; {
		if n%d == 0 {
			factors, n = append(factors, d), n/d
		} else if d++; d%4096 == 0 && ctx.Err() != nil {
			return answer{TimedOut: true}
		}
	}
	return answer{Factors: append(factors, n)}
}
