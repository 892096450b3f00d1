// Command meet is the smallest job that uses the network: its ranks meet at a barrier,
// and rank 0 says how many there are.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/rankwire/rankwire/mpi"
)

func main() {
	late := flag.Duration("late", 0, "have the last rank come so much later")
	memory := flag.Bool("memory", false, "then report the mean memory of a rank")
	routes := flag.Bool("routes", false, "then report how rank 0 reaches each other rank")
	outlive := flag.Bool("outlive", false, "then wait for the last two ranks to be lost, and meet again")
	flag.Parse()
	mpi.Main(func(world *mpi.Comm) error {
		if world.Rank() == world.Size()-1 {
			time.Sleep(*late)
		}
		switch err := meet(world); {
		case err != nil:
			return err
		case *memory:
			return reportMemory(world)
		case *routes:
			return reportRoutes(world)
		case *outlive:
			return meetAgain(world)
		}
		return nil
	})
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

// reportMemory gives the resident size, which counts a shared page in every rank, and the
// proportional size, which divides it among them.
func reportMemory(world *mpi.Comm) error {
	text, err := os.ReadFile("/proc/self/smaps_rollup")
	if err != nil {
		return err
	}
	kib := make([]int64, 2)
	for i, name := range []string{"\nRss:", "\nPss:"} {
		_, rest, _ := strings.Cut(string(text), name)
		if _, err := fmt.Sscan(rest, &kib[i]); err != nil {
			return fmt.Errorf("%q in smaps_rollup: %w", name, err)
		}
	}
	if err := mpi.Allreduce(world, kib, kib, mpi.Sum); err != nil {
		return err
	}
	if n := int64(world.Size()); world.Rank() == 0 {
		fmt.Printf("a rank holds %d KiB resident, %d KiB proportional\n", kib[0]/n, kib[1]/n)
	}
	return nil
}
