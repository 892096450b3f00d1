package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/rankwire/rankwire/mpi"
)

// spawnMain runs one of the programs that spawn. Each also serves as what it spawns.
func spawnMain(name string, args []string) {
	mpi.Main(func(world *mpi.Comm) error {
		switch name {
		case "grow":
			return grow(world, args)
		case "words":
			return passWords(world)
		case "try":
			return trySpawn(world, args)
		case "replace":
			return replace(world)
		}
		return endChild(world, args[0])
	})
}

func spawner(args ...string) []string { return append([]string{os.Args[0], "spawn"}, args...) }

// grow has each generation spawn the next, together with all before it. Rank 0 prints who is where.
func grow(world *mpi.Comm, sizes []string) (err error) {
	all := world
	if parent := world.Parent(); parent != nil {
		if all = parent; parent.Parent() != nil || must(world.Dup()).Parent() != nil {
			return errors.New("only the world has a parent")
		}
	}
	for i, size := range sizes {
		n, argv, root := must(strconv.Atoi(size)), spawner(append([]string{"grow"}, sizes[i+1:]...)...), all.Size()-1
		if all.Rank() != root {
			n, argv = 0, nil
		}
		if all, err = mpi.Spawn(all, n, argv, root); err != nil {
			return err
		}
	}
	places, err := mpi.GatherValues(all, fmt.Sprintf("%d/%d%s", world.Rank(), world.Size(), os.Getenv("ON_HOST")), 0)
	if all.Rank() == 0 {
		fmt.Println(places)
	}
	return err
}

// passWords checks that arguments and the working folder reach a spawned rank.
func passWords(world *mpi.Comm) error {
	words := []string{"", "a  b", `'"\`, "$HOME `id` $(id)", "*", "-n", "two\nlines\n", "\xff\r", "x=y", string(slices.Repeat([]byte("long"), 3500)), ""}
	if world.Parent() == nil {
		check(os.Mkdir("a folder", 0o700))
		check(os.Symlink(must(os.Executable()), "a folder/rank"))
		check(os.Chdir("a folder"))
		_, err := mpi.Spawn(world, 1, append([]string{"./rank", "spawn", "words"}, words...), 0)
		return err
	}
	fmt.Println(slices.Equal(os.Args[3:], words))
	return nil
}

// trySpawn prints the error of a spawn, and then has another succeed. The last rank's context
// ends once the file "started" exists.
func trySpawn(world *mpi.Comm, argv []string) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		for world.Rank() == world.Size()-1 && ctx.Err() == nil {
			if _, err := os.Stat("started"); err == nil {
				cancel()
			}
			time.Sleep(time.Millisecond)
		}
	}()
	_, err := mpi.Spawn(world.WithContext(ctx), 2, argv, 0)
	fmt.Printf("missing=%t %v\n", errors.Is(err, fs.ErrNotExist), err)
	check(os.WriteFile("given up", nil, 0o600))
	return grow(world, []string{"1"})
}

// refill is the recipe of docs/failures.md.
func refill(c *mpi.Comm, size int) (*mpi.Comm, error) {
	survivors, err := c.Shrink()
	if err != nil || survivors.Size() == size {
		return survivors, err
	}
	defer survivors.Close()
	return mpi.Spawn(survivors, size-survivors.Size(), os.Args, 0)
}

// replace keeps three ranks at work. Rank 1 dies in step 1, and its replacement in step 3.
func replace(world *mpi.Comm) error {
	const size = 3
	c, step := world, 0
	if world.Parent() != nil {
		c = world.Parent()
		step = must(mpi.BcastValue(c, step, 0))
		check(c.Barrier())
	}
	for step < 5 {
		if step == 1 && c.Rank() == 1 || step == 3 && world.Parent() != nil {
			die()
		}
		sum := []int{1}
		err := mpi.Allreduce(c, sum, sum, mpi.Sum)
		if err != nil {
			c.Revoke()
		}
		if step++; c.Rank() == 0 && err == nil {
			fmt.Println("step", step, "had", sum[0])
		}
		if ok, err := c.Agree(err == nil); ok && err == nil {
			continue
		}
		c = must(refill(c, size))
		step = must(mpi.BcastValue(c, step, 0))
		check(c.Barrier())
	}
	return nil
}

// endChild spawns two ranks, of which the second ends as told. Until then it has spoken to no
// parent. The parents wait for any message, unless they are to end first.
func endChild(world *mpi.Comm, how string) error {
	if world.Parent() == nil {
		all, err := mpi.Spawn(world, 2, os.Args, 0)
		switch {
		case err != nil || how == "last":
			return err
		case how == "parent":
			os.Exit(4)
		}
		status, err := mpi.Recv[byte](all, nil, mpi.AnySource, 0)
		fmt.Println(status.Source, errors.Is(err, mpi.ErrPeerLost))
		return nil
	}
	switch {
	case how == "last":
		if _, err := mpi.Recv[byte](world.Parent(), nil, 0, 0); !errors.Is(err, mpi.ErrPeerLost) {
			return fmt.Errorf("want the parent to have left, and got %w", err)
		}
		fmt.Println("outlived")
		return nil
	case how == "wait" || how == "parent":
		fmt.Println("waiting")
		time.Sleep(time.Hour)
	case world.Rank() == 0:
		_, _ = mpi.Recv[byte](world, nil, 1, 0)
	case how == "abort":
		world.Abort(5)
	case how == "exit":
		os.Exit(3)
	default:
		die()
	}
	return nil
}
