// Command python is a manager in Go whose workers run worker.py on mpi4py. Together they estimate π:
//
//	go build -buildmode=c-shared -o libmpi.so.12 ./cmd/libmpi
//	rankrun --libmpi -n 1 ./examples/python : -n 4 python examples/python/worker.py
package main

import (
	"errors"
	"fmt"

	"github.com/rankwire/rankwire/mpi"
)

// The tags are those of worker.py.
const taskTag, stopTag, resultTag = 1, 2, 3

const tasks, steps = 100, 10_000

func main() { mpi.Main(manage) }

func manage(world *mpi.Comm) error {
	if world.Rank() != 0 || world.Size() < 2 {
		return errors.New("the manager must be rank 0, and needs a worker: add : -n 4 python worker.py")
	}
	// An int64 is MPI_INT64_T or MPI_LONG, and a float64 is MPI_DOUBLE. Go's int has no twin.
	if err := mpi.Bcast(world, []int64{steps}, 0); err != nil {
		return err
	}
	pi, given, result := 0.0, 0, make([]float64, 1)
	for working := world.Size() - 1; working > 0; {
		status, err := mpi.Recv(world, result, mpi.AnySource, resultTag)
		if err != nil {
			return err
		}
		if pi += result[0]; given < tasks {
			err = mpi.Send(world, []float64{float64(given) / tasks, float64(given+1) / tasks}, status.Source, taskTag)
			given++
		} else {
			err = mpi.Send[float64](world, nil, status.Source, stopTag)
			working--
		}
		if err != nil {
			return err
		}
	}
	done := make([]int64, 1)
	if err := mpi.Reduce(world, done, []int64{0}, mpi.Sum, 0); err != nil {
		return err
	}
	fmt.Printf("π is about %.9f, from %d tasks on %d workers\n", pi, done[0], world.Size()-1)
	return nil
}
