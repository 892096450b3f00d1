package mpi

import (
	"context"

	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/pml"
)

// Comm is a communicator: a group of ranks, whose messages are apart from all others.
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
func (c *Comm) Rank() int { return c.rank }

// Size returns the number of ranks in c.
func (c *Comm) Size() int { return c.size }

// WithContext returns the same communicator, but with waits that end when ctx does.
// Once a cancelled call has returned, its buffer is not touched again and no message
// is lost: a transfer that is already matched finishes first, and succeeds.
// Cancelling a collective revokes the communicator. A request looks at ctx in Wait and
// Test, not in Done or OnComplete, and Close ignores it.
func (c *Comm) WithContext(ctx context.Context) *Comm {
	bound := *c
	if bound.ctx = ctx; ctx.Done() == nil {
		bound.ctx = nil
	}
	return &bound
}

// Close frees c, which may be the nil from Split. Operations that have started run on.
//
// On the world it ends this rank's part in the job: unmatched receives are cancelled,
// all else finishes, and Close returns when every rank has called it.
func (c *Comm) Close() error {
	if c == nil {
		return nil
	}
	if c.core == c.world.all {
		return c.fail("Close", c.world.close())
	}
	return c.fail("Close", c.pml.Close())
}

// Route says how messages of so many bytes travel between the caller and rank. The
// transport is a module, such as "shm". The protocol is "eager" or "rendezvous", and
// after a slash how the last such rendezvous from rank was moved. Both are empty
// until the two have exchanged a message. They are for display: a later release may
// add names.
func (c *Comm) Route(rank, bytes int) (transport, protocol string) {
	if rank < 0 || rank >= c.size {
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
