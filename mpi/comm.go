package mpi

import (
	"context"

	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/pml"
)

// Comm is a communicator: a group of ranks, whose messages are apart from all others.
// A call on a nil Comm gives ErrInvalid or, if it returns no error, panics with that.
type Comm struct {
	pml        *pml.Comm
	ctx        context.Context // nil if it can never end
	rank, size int
	world      *world
	core       *comm.Comm
}

func (w *world) wrap(core *comm.Comm) *Comm {
	return &Comm{pml: core.PML, rank: core.Rank, size: core.Group.Size(), world: w, core: core}
}

// Rank returns the caller's rank in c, from 0.
func (c *Comm) Rank() int { return c.must("Rank").rank }

// Size returns the number of ranks in c.
func (c *Comm) Size() int { return c.must("Size").size }

// WithContext returns the same communicator, but with waits that end when ctx does.
// Once a cancelled call has returned, its buffer is not touched again and no message
// is lost: a transfer whose data has begun to move finishes first, and succeeds. A peer that
// does not run, such as a stopped process, delays the return by at most 50 ms until then.
// Cancelling a collective revokes the communicator. A request looks at ctx in Wait and
// Test, not in Done or OnComplete, and Close ignores it: see Shutdown. A nil ctx panics.
func (c *Comm) WithContext(ctx context.Context) *Comm {
	if ctx == nil {
		c.misuse("WithContext", errNilContext)
	}
	if c == nil {
		return nil
	}
	bound := *c
	if bound.ctx = ctx; ctx.Done() == nil {
		bound.ctx = nil
	}
	return &bound
}

var errNilContext = invalid("the context is nil: pass context.Background() for one that never ends")

// Close frees c, which may be the nil from Split. Operations that have started run on.
// Other messages for this rank on c are dropped, and a send that waits for one to be
// received ends with ErrPeerLost.
//
// On the world it ends this rank's part in the job: unmatched receives are cancelled,
// all else finishes, and Close returns when every rank has called it. Until then the
// rank's windows can be used by the others, and receives that it has freed can be matched.
func (c *Comm) Close() error {
	if c == nil {
		return nil
	}
	if c.core == c.world.all {
		return c.fail("Close", c.world.close())
	}
	if c.core == c.world.self.Load() {
		return nil
	}
	return c.fail("Close", c.core.Close())
}

// Shutdown is Close, but on the world it waits only until ctx ends. The rank then gives up
// what it has not finished, the other ranks find it lost, and Shutdown returns ctx's error.
// If the program then exits before they have closed, the launcher takes it to have failed.
func (c *Comm) Shutdown(ctx context.Context) error {
	switch {
	case ctx == nil:
		return c.fail("Shutdown", errNilContext)
	case c == nil || c.core != c.world.all:
		return c.Close()
	}
	return c.fail("Shutdown", c.world.shutdown(ctx))
}

// Route says how messages of so many bytes travel between the caller and rank. The
// transport is a module, such as "shm". The protocol is "eager" or "rendezvous", and
// after a slash how the last such rendezvous from rank was moved. Both are empty
// until the two have exchanged a message. They are for display: a later release may
// add names.
func (c *Comm) Route(rank, bytes int) (transport, protocol string) {
	if rank < 0 || rank >= c.must("Route").size {
		return "", ""
	}
	switch path := c.pml.Path(rank, bytes); {
	case path.Module == "":
		return "", ""
	case path.Eager:
		return path.Module, "eager"
	case path.Method == pml.Auto:
		return path.Module, "rendezvous"
	default:
		return path.Module, "rendezvous/" + path.Method.String()
	}
}
