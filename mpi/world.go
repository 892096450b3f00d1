package mpi

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	_ "unsafe" // for go:linkname

	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/join"
	"github.com/rankwire/rankwire/internal/rank/start"
	"github.com/rankwire/rankwire/internal/rank/value"
	"github.com/rankwire/rankwire/internal/rank/wireup"
)

// world is what the communicators of one rank share.
type world struct {
	*comm.World
	all         *comm.Comm
	parent      *Comm // nil unless the job was spawned
	self        atomic.Pointer[comm.Comm]
	elements    sync.Map // reflect.Type to checkedElement, for structs and arrays
	values      value.Cache
	allocations sync.Map // the first *byte to its *rma.Allocation
	closed      atomic.Bool
	closing     sync.Once
}

// Init joins the job, and returns the communicator of all its ranks. The program must Close
// it before it exits. Without a launcher, Init does as [InitAt] if RANKWIRE_COORDINATOR is set, or
// if torchrun's variables and a secret are. Otherwise it returns a world of one.
func Init() (*Comm, error) {
	rank, err := start.FromEnv()
	if err != nil {
		return nil, fmt.Errorf("mpi.Init: %w", err)
	}
	c := newWorld(rank)
	if parent := join.Parent(c.core); parent != nil {
		c.world.parent = c.world.wrap(parent)
	}
	return c, nil
}

// InitAt is Init for ranks that no launcher has started. Rank 0 listens at address, which is
// HOST:PORT, and the others call it. They may start in any order, and before the name resolves.
// All need the same size and secret, which has at least 16 bytes and should be random.
//
// InitAt returns when all ranks have come. If ctx ends first, the error names those that
// are missing; ctx has no effect afterwards. When a rank dies, the others get [ErrPeerLost].
func InitAt(ctx context.Context, address, secret string, rank, size int) (*Comm, error) {
	if ctx == nil {
		return nil, fmt.Errorf("mpi.InitAt: %w", invalid("the context is nil"))
	}
	started, err := start.At(ctx, start.Place{Address: address, Secret: secret, Rank: rank, Size: size})
	if err != nil {
		return nil, fmt.Errorf("mpi.InitAt: %w", err)
	}
	return newWorld(started), nil
}

// newWorld is also called by package mpitest, through the linker, so that it need not be exported.
//
//go:linkname newWorld
func newWorld(rank *wireup.Rank) *Comm {
	all := comm.NewWorld(rank)
	return (&world{World: all.World, all: all}).wrap(all)
}

var errWorldClosed = invalid("the world is closed already")

// close also waits for what a shutdown has left behind.
func (w *world) close() error {
	w.closed.Store(true)
	err := errWorldClosed
	w.closing.Do(func() { err = w.Close() })
	return err
}

// shutdown leaves a wait in the launcher's barrier behind, so that the others can still close.
func (w *world) shutdown(ctx context.Context) error {
	closed := make(chan error, 1)
	w.closed.Store(true)
	go func() { closed <- w.close() }()
	select {
	case err := <-closed:
		return err
	case <-ctx.Done():
		return errors.Join(fmt.Errorf("not every rank has closed its world: %w", ctx.Err()), w.Engine.Close())
	}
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
