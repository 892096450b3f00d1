// Hello has every rank send rank 0 a greeting.
//
//	rankrun -n 4 ./examples/hello
package main

import (
	"fmt"
	"io"
	"os"

	"github.com/rankwire/rankwire/mpi"
)

func main() {
	mpi.Main(func(world *mpi.Comm) error { return hello(world, os.Stdout) })
}

func hello(world *mpi.Comm, out io.Writer) error {
	greeting := fmt.Sprintf("hello from rank %d of %d", world.Rank(), world.Size())
	if world.Rank() != 0 {
		return mpi.SendValue(world, greeting, 0, 0)
	}
	fmt.Fprintln(out, greeting)
	for rank := 1; rank < world.Size(); rank++ {
		greeting, _, err := mpi.RecvValue[string](world, rank, 0)
		if err != nil {
			return err
		}
		fmt.Fprintln(out, greeting)
	}
	return nil
}
