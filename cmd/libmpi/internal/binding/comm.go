package binding

import (
	"slices"
	"sync/atomic"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/pml"
)

// communicator is one of the core's. That of an inter-communicator has both groups, one after the other.
type communicator struct {
	core *comm.Comm
	// The local group starts at the core's rank local. The ranks that messages name start at remote.
	rank, size, local int
	peers, remote     int
	topology          *topology // or nil
	holds             atomic.Int32
	creations         map[uint64]int // under mu: how often each subgroup has been made without the others
	object
}

var comms = table[communicator]{null: abi.CommNull, class: abi.ErrComm}

// commHints are promises of the program's, which change nothing here.
var commHints = []entry{
	{"mpi_assert_no_any_tag", "false"}, {"mpi_assert_no_any_source", "false"},
	{"mpi_assert_exact_length", "false"}, {"mpi_assert_allow_overtaking", "false"},
}

func newIntra(core *comm.Comm, handler *errhandler) *communicator {
	c := &communicator{core: core, rank: core.Rank, size: core.Group.Size(), peers: core.Group.Size()}
	c.handler, c.hints.entries = handler, slices.Clone(commHints)
	c.holds.Store(1)
	return c
}

// newInter takes the size of the first group.
func newInter(core *comm.Comm, first int, handler *errhandler) *communicator {
	c := newIntra(core, handler)
	if core.Rank < first {
		c.size, c.remote, c.peers = first, first, c.size-first
	} else {
		c.rank, c.size, c.local, c.peers = c.rank-first, c.size-first, first, first
	}
	return c
}

func defineComm(h abi.Handle, name string, core *comm.Comm) *communicator {
	c := newIntra(core, errorsFatal)
	c.handle, c.name = h, name
	comms.define(h, c)
	return c
}

// register takes nil for MPI_COMM_NULL.
func (c *communicator) register() abi.Handle {
	if c == nil {
		return abi.CommNull
	}
	c.handle = comms.add(c)
	return c.handle
}

// release ends a hold: the program's, or a persistent request's.
func (c *communicator) release() {
	if c.holds.Add(-1) == 0 {
		_ = c.core.Close() // it fails only if the world was closed first
	}
}

//mpi:also Comm_disconnect
func mpiCommFree(h *abi.Handle) {
	c := comms.get(*h)
	if c == world || c == self {
		refuse(abi.ErrComm, "a predefined one cannot be freed")
	}
	if c.deleteAttributes(); *h == parent {
		parent = abi.CommNull
	}
	comms.remove(h)
	c.release()
}

func (c *communicator) isInter() bool { return c.local != c.remote }

func (c *communicator) mustBeIntra() *communicator {
	if c.isInter() {
		refuse(abi.ErrComm, "it must not be an inter-communicator")
	}
	return c
}

func (c *communicator) mustBeInter() *communicator {
	if !c.isInter() {
		refuse(abi.ErrComm, "it must be an inter-communicator")
	}
	return c
}

func (c *communicator) localGroup() group  { return c.core.Group.Members[c.local:][:c.size] }
func (c *communicator) remoteGroup() group { return c.core.Group.Members[c.remote:][:c.peers] }

// target returns the core's rank for a destination.
func (c *communicator) target(rank int) int {
	if uint(rank) < uint(c.peers) {
		return c.remote + rank
	}
	return c.nobody(rank)
}

func (c *communicator) source(rank int) int {
	if rank == abi.AnySource {
		return pml.AnySource
	}
	return c.target(rank)
}

func (c *communicator) nobody(rank int) int {
	if rank != abi.ProcNull {
		refuse(abi.ErrRank, "it is %d, and must be from 0 to %d", rank, c.peers-1)
	}
	return pml.ProcNull
}

func (c *communicator) root(rank int) int {
	if uint(rank) >= uint(c.peers) {
		refuse(abi.ErrRoot, "it is %d, and must be from 0 to %d", rank, c.peers-1)
	}
	return c.remote + rank
}

//mpi:constant
func mpiCommRank(c *communicator) int { return c.rank }

//mpi:constant
func mpiCommSize(c *communicator) int { return c.size }

func mpiCommGroup(c *communicator) abi.Handle       { return c.localGroup().register() }
func mpiCommTestInter(c *communicator) bool         { return c.isInter() }
func mpiCommRemoteSize(c *communicator) int         { return c.mustBeInter().peers }
func mpiCommRemoteGroup(c *communicator) abi.Handle { return c.mustBeInter().remoteGroup().register() }

func mpiCommCompare(a, b *communicator) int {
	if a == b {
		return abi.Ident
	}
	return max(abi.Congruent, mpiGroupCompare(a.localGroup(), b.localGroup()), mpiGroupCompare(a.remoteGroup(), b.remoteGroup()))
}
