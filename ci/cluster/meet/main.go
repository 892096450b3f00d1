// Command meet is the smallest job that uses the network: its ranks meet at a barrier,
// and rank 0 says how many there are.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/rankwire/rankwire/mpi"
)

func main() {
	late := flag.Duration("late", 0, "have the last rank come so much later")
	footprint := flag.Bool("footprint", false, "at the end, report the most that any rank holds")
	routes := flag.Bool("routes", false, "then report how rank 0 reaches each other rank")
	outlive := flag.Bool("outlive", false, "then wait for the last two ranks to be lost, and meet again")
	spawn := flag.Int("spawn", 0, "first spawn so many more ranks, and have all meet")
	flag.Parse()
	mpi.Main(func(world *mpi.Comm) error {
		if world.Rank() == world.Size()-1 {
			time.Sleep(*late)
		}
		world, err := grow(world, *spawn)
		if err == nil {
			err = meet(world)
		}
		if err == nil && *routes {
			err = errors.Join(reportRoutes(world), world.Barrier()) // a rank of another job that has left has no route
		}
		if err == nil && *outlive {
			err = meetAgain(world)
		}
		if err == nil && *footprint {
			err = reportFootprint(world)
		}
		return err
	})
}

func grow(world *mpi.Comm, n int) (*mpi.Comm, error) {
	switch {
	case n == 0:
		return world, nil
	case world.Parent() != nil:
		return world.Parent(), nil
	}
	return mpi.Spawn(world, n, os.Args, 0)
}

func meet(c *mpi.Comm) error {
	err := c.Barrier()
	if err == nil && c.Rank() == 0 {
		fmt.Printf("a world of %d met\n", c.Size())
	}
	return err
}

func meetAgain(world *mpi.Comm) error {
	for rank := world.Size() - 2; rank < world.Size(); rank++ {
		if _, err := mpi.Recv[byte](world, nil, rank, 0); !errors.Is(err, mpi.ErrPeerLost) {
			return fmt.Errorf("rank %d was not lost: %w", rank, err)
		}
	}
	survivors, err := world.Shrink()
	if err != nil {
		return err
	}
	return meet(survivors)
}

func reportRoutes(world *mpi.Comm) error {
	if world.Rank() != 0 {
		return mpi.Ssend[byte](world, nil, 0, 0)
	}
	for rank := 1; rank < world.Size(); rank++ {
		if _, err := mpi.Recv[byte](world, nil, rank, 0); err != nil {
			return err
		}
		transport, _ := world.Route(rank, 0)
		fmt.Println("rank", rank, "by", transport)
	}
	return nil
}
