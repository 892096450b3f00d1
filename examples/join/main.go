// Join merges two jobs that were started apart, and sums their ranks together.
//
//	export JOIN_SECRET=$(head -c 24 /dev/urandom | base64)
//	rankrun -n 2 ./examples/join listen 127.0.0.1:7000 &
//	rankrun -n 3 ./examples/join dial 127.0.0.1:7000
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/rankwire/rankwire/mpi"
)

func main() {
	mpi.Main(func(world *mpi.Comm) error {
		both, err := join(world, os.Args[1:], os.Getenv("JOIN_SECRET"))
		if err != nil {
			return err
		}
		sum := []int{both.Rank()}
		if err := mpi.Allreduce(both, sum, sum, mpi.Sum); err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Printf("%d ranks are now %d, whose numbers add up to %d\n", world.Size(), both.Size(), sum[0])
		}
		return both.Close()
	})
}

func join(world *mpi.Comm, args []string, secret string) (*mpi.Comm, error) {
	switch {
	case len(args) != 2 || args[0] != "listen" && args[0] != "dial":
		return nil, errors.New("usage: join listen|dial HOST:PORT, with a secret in JOIN_SECRET")
	case args[0] == "dial":
		return mpi.Dial(world, args[1], secret, "", 0)
	case world.Rank() != 0:
		return mpi.Accept(world, nil, nil, 0)
	}
	listener, err := mpi.Listen(args[1], secret)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	fmt.Println("listening at", listener.Addr())
	return mpi.Accept(world, listener, nil, 0)
}
