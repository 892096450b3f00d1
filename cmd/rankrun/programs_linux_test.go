package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"github.com/rankwire/rankwire/mpi"
)

// mpiMain runs one of the MPI programs that the tests launch. A comment of one word
// marks a line that reports should name.
func mpiMain(name string, args []string) {
	if name == "survive" && args[1] == "before Init" && os.Getenv("RANKWIRE_RANK") == args[0] {
		die()
	}
	mpi.Main(func(world *mpi.Comm) error { return programs(args)[name](world) })
}

func programs(args []string) map[string]func(*mpi.Comm) error {
	return map[string]func(*mpi.Comm) error{
		"survive": func(world *mpi.Comm) error { return survive(world, must(strconv.Atoi(args[0])), args[1]) },
	}
}

func die() {
	check(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	select {}
}

// survive has the other ranks wait for any message. None has ever connected to the victim,
// so only the launcher can tell them.
func survive(world *mpi.Comm, victim int, how string) error {
	if world.Rank() == victim {
		switch how {
		case "exit 0":
			os.Exit(0)
		case "exit 3":
			os.Exit(3)
		case "abort":
			world.Abort(5)
		case "host":
			check(syscall.Kill(os.Getppid(), syscall.SIGKILL))
			select {}
		}
		die()
	}
	_, err := mpi.Recv[byte](world, nil, mpi.AnySource, 0)
	if !errors.Is(err, mpi.ErrPeerLost) {
		return fmt.Errorf("want a lost peer, and got %w", err)
	}
	fmt.Println(err)
	rest, err := world.Shrink()
	if err != nil {
		return err
	}
	return rest.Barrier()
}
