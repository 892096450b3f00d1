package mpi

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	_ "unsafe" // for go:linkname

	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/wireup"
)

// world is what the communicators of one rank share.
type world struct {
	*comm.World
	all         *comm.Comm
	elements    sync.Map // reflect.Type to checkedElement, for structs and arrays
	values      sync.Map // reflect.Type to element.Type, for encoded values
	allocations sync.Map // the first *byte to its segment.Segment
	nesting     nesting
	closed      atomic.Bool
}

// Init joins the job, and returns the communicator of all its ranks. Without a
// launcher that is a world of one. The program must Close it before it exits.
func Init() (*Comm, error) {
	rank, err := wireup.FromEnv()
	if err != nil {
		return nil, fmt.Errorf("mpi.Init: %w", err)
	}
	return newWorld(rank), nil
}

// newWorld is also called by package mpitest, through the linker, so that it need not be exported.
//
//go:linkname newWorld
func newWorld(rank *wireup.Rank) *Comm {
	all := comm.NewWorld(rank)
	return (&world{World: all.World, all: all}).wrap(all)
}

func (w *world) close() error {
	if w.closed.Swap(true) {
		return fmt.Errorf("%w: the world is closed already", ErrInvalid)
	}
	return w.Close()
}

// Main calls Init, run and Close. An error or a panic is printed with the rank, and
// ends the whole job, with exit code 1 or 2.
func Main(run func(world *Comm) error) {
	c, err := Init()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fail := func(code int, what string) {
		fmt.Fprintf(os.Stderr, "rank %d: %s\n", c.rank, what)
		c.Abort(code)
	}
	// Close waits for the other ranks, so it must not run while a panic is unreported.
	err = errors.New("the function given to mpi.Main ended its goroutine")
	defer func() {
		if cause := recover(); cause != nil {
			fail(2, fmt.Sprintf("panic: %v\n\n%s", cause, debug.Stack()))
		}
		if err == nil && !c.world.closed.Load() {
			err = c.Close()
		}
		if err != nil {
			fail(1, err.Error())
		}
	}()
	err = run(c)
}

// Abort ends every rank of the job. The launcher exits with code.
func (c *Comm) Abort(code int) { c.must("Abort").world.Abort(code) }
