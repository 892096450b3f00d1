// Writebox writes a 3-D array, whose elements are their own indices, from a grid of ranks. It
// prints the seconds of WriteBox alone, and those from Create to Close. See bench/files.
//
//	rankrun -n 4 ./bench/writebox FILE 256x256x512 1x2x2
package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpiio"
)

func main() { mpi.Main(run) }

func run(world *mpi.Comm) error {
	if len(os.Args) != 4 {
		return errors.New("usage: writebox FILE AxBxC IxJxK")
	}
	var dims, grid, start, size [3]int
	if _, err := fmt.Sscanf(os.Args[2]+" "+os.Args[3], "%dx%dx%d %dx%dx%d", &dims[0], &dims[1], &dims[2], &grid[0], &grid[1], &grid[2]); err != nil {
		return fmt.Errorf("the array and the grid must look like 1x2x2: %w", err)
	}
	if grid[0]*grid[1]*grid[2] != world.Size() {
		return fmt.Errorf("the grid %v does not have %d ranks", grid, world.Size())
	}
	for d, rest := 2, world.Rank(); d >= 0; d, rest = d-1, rest/grid[d] {
		start[d] = dims[d] * (rest % grid[d]) / grid[d]
		size[d] = dims[d]*(rest%grid[d]+1)/grid[d] - start[d]
	}
	data := make([]float64, 0, size[0]*size[1]*size[2])
	for i := range size[0] {
		for j := range size[1] {
			for k := range size[2] {
				data = append(data, float64(((start[0]+i)*dims[1]+start[1]+j)*dims[2]+start[2]+k))
			}
		}
	}

	var f *mpiio.File
	var ends []time.Time
	for _, step := range []func() error{
		func() error { return nil },
		func() (err error) { f, err = mpiio.Create(world, os.Args[1]); return err },
		func() error { return mpiio.WriteBox(f, mpi.Whole(data), dims[:], start[:], size[:]) },
		func() error { return f.Close() },
	} {
		if err := errors.Join(step(), world.Barrier()); err != nil {
			return err
		}
		ends = append(ends, time.Now())
	}
	if world.Rank() == 0 {
		fmt.Println(ends[2].Sub(ends[1]).Seconds(), ends[3].Sub(ends[0]).Seconds())
	}
	return nil
}
