package binding

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/pml"
)

// The calls that make communicators. Their names and colors are those of package mpi, whose ranks may take part.

var le = binary.LittleEndian

// like returns a communicator with the groups and the topology of c.
func (c *communicator) like(core *comm.Comm) *communicator {
	dup := newIntra(core, c.errhandler())
	dup.rank, dup.size, dup.local, dup.peers, dup.remote, dup.topology = c.rank, c.size, c.local, c.peers, c.remote, c.topology
	return dup
}

func (c *communicator) finishDup(core *comm.Comm, hints *info, h *abi.Handle) {
	dup := c.like(core)
	dup.hints.update(hints)
	*h = dup.register()
	if code := c.copyAttributes(&dup.object); code != 0 {
		mpiCommFree(h)
		checkCode(code)
	}
}

func mpiCommDup(c *communicator, h *abi.Handle) { mpiCommDupWithInfo(c, nil, h) }

func mpiCommDupWithInfo(c *communicator, hints *info, h *abi.Handle) {
	c.finishDup(must(c.core.Dup(forever)), hints, h)
}

func mpiCommIdup(c *communicator, h *abi.Handle) abi.Handle { return mpiCommIdupWithInfo(c, nil, h) }

func mpiCommIdupWithInfo(c *communicator, hints *info, h *abi.Handle) abi.Handle {
	core, started, finish := c.core.StartDup()
	c.finishDup(core, hints, h)
	r := newRequest(&c.object, started)
	r.finish = finish
	return r.handle
}

// split returns nil for a negative color, and for one that a group of an inter-communicator lacks.
func (c *communicator) split(name string, color, key int) *communicator {
	if c.isInter() {
		key += min(c.local, 1) << 40 // the groups stay apart, and in order
	}
	core := must(c.core.Split(forever, name, int64(color), int64(key)))
	switch {
	case core == nil:
		return nil
	case !c.isInter():
		return newIntra(core, c.errhandler())
	}
	first := len(group(core.Group.Members).filter(c.core.Group.Members[:max(c.local, c.remote)], true))
	if first == 0 || first == core.Group.Size() {
		check(core.Close())
		return nil
	}
	return newInter(core, first, c.errhandler())
}

func mpiCommSplit(c *communicator, color, key int) abi.Handle {
	if color < 0 && color != abi.Undefined {
		refuse(abi.ErrArg, "the color is %d, and must be MPI_UNDEFINED or at least 0", color)
	}
	return c.split("Split", color, key).register()
}

func mpiCommSplitType(c *communicator, kind, key int, hints *info) abi.Handle {
	color := -1
	if kind == abi.CommTypeShared || kind == abi.CommTypeHWGuided && slices.Contains(hints.all(), entry{"mpi_hw_resource_type", "mpi_shared_memory"}) {
		if color = c.core.Rank; c.core.World.SharesMemory() {
			color = c.core.Group.Leader(color)
		}
	}
	return c.split("SplitNode", color, key).register()
}

func mpiCommCreate(c *communicator, g group) abi.Handle {
	ranks, key, color := c.localGroup().ranksOf(g), mpiGroupRank(g), -1
	if key != abi.Undefined {
		if color = ranks[0]; c.isInter() {
			color = 0
		}
	}
	return c.split("Split", color, key).register()
}

func mpiIntercommMerge(c *communicator, high bool) abi.Handle {
	return newIntra(must(c.mustBeInter().core.Split(forever, "Split", 0, int64(flag(high)))), c.errhandler()).register()
}

func mpiCommCreateGroup(c *communicator, g group, tag int) abi.Handle {
	ranks := c.mustBeIntra().localGroup().ranksOf(g)
	if mpiGroupRank(g) == abi.Undefined {
		return abi.CommNull
	}
	key := comm.IDOf(append([]int{int(c.core.ID()), tag}, ranks...)...)
	c.mu.Lock()
	if c.creations == nil {
		c.creations = map[uint64]int{}
	}
	c.creations[key]++
	id := comm.IDOf(int(key), c.creations[key])
	c.mu.Unlock()
	return newIntra(assemble(id, g), c.errhandler()).register()
}

// assemble makes a communicator whose members know its id, but have no other in common. A rank drops
// messages for an id that it does not know, so they all meet in a barrier before any returns.
func assemble(id uint64, g group) *comm.Comm {
	ranks := world.localGroup().ranksOf(g)
	core := world.core.World.NewComm(id, world.core.Group.Include(ranks))
	n, tag, empty := len(ranks), int(id>>1&math.MaxInt32), &pml.Buffer{Elem: 1}
	for d := 1; d < n; d *= 2 {
		must(private.PML.Sendrecv(forever, empty, ranks[(core.Rank+d)%n], tag, empty, ranks[(core.Rank+n-d)%n], tag))
	}
	return core
}

func mpiIntercommCreate(c *communicator, leader int, bridge abi.Handle, otherLeader, tag int) abi.Handle {
	k := comm.Collective{Name: "IntercommCreate", Shape: comm.Shape{Element: element.Bytes(), Root: c.mustBeIntra().root(leader)}}
	own := world.localGroup().ranksOf(c.localGroup())
	if c.rank == leader {
		k.Src = swapGroups(comms.get(bridge), otherLeader, sendTag(tag), own)
	}
	told := comm.ReadCounts(must(c.core.Bcastv(forever, &k)))
	id, theirs := uint64(told[0]), told[1:]
	if len(world.localGroup().include(theirs).filter(c.localGroup(), true)) > 0 {
		refuse(abi.ErrComm, "the two groups overlap")
	}
	if theirs[0] < own[0] {
		own, theirs = theirs, own
	}
	return newInter(assemble(id, world.localGroup().include(slices.Concat(own, theirs))), len(own), c.errhandler()).register()
}

// swapGroups returns an id that both leaders have drawn, and then the other group's ranks in the world.
func swapGroups(bridge *communicator, leader, tag int, own []int) []byte {
	out := make([]byte, 8)
	_, _ = rand.Read(out) // it never fails
	out = comm.AppendCounts(out, own...)
	in, peer, kind := make([]byte, 8*(1+world.size)), bridge.root(leader), uint32(element.Counts().Signature)
	status, err := bridge.core.PML.Sendrecv(forever, &pml.Buffer{Data: out, Type: kind, Elem: 8}, peer, tag, &pml.Buffer{Data: in, Type: kind, Elem: 8}, peer, tag)
	if err == nil && status.Count < 2 {
		err = fmt.Errorf("%w: rank %d has sent another message with this tag", pml.ErrDisagree, leader)
	}
	check(err)
	le.PutUint64(in, (le.Uint64(in)^le.Uint64(out))&^1)
	return in[:8*status.Count]
}
