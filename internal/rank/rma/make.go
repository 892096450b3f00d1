package rma

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/rankwire/rankwire/internal/mem/bulk"
	"github.com/rankwire/rankwire/internal/mem/segment"
	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/pml"
)

// Allocation is memory of the program's that the ranks of its host can map.
type Allocation struct {
	Segment segment.Segment
	Ref     segment.Ref
}

// Holds reports whether buf lies inside a.
func (a *Allocation) Holds(buf []byte) bool {
	size := uint64(len(a.Segment.Data))
	return a.offsetOf(buf) < size && uint64(len(buf)) <= size-a.offsetOf(buf)
}

func (a *Allocation) offsetOf(buf []byte) uint64 {
	return bulk.Address(buf) - bulk.Address(a.Segment.Data)
}

// version is that of partInfo, of a part's header, and of the messages in remote.go.
const version = 1

// place says where a part's elements are.
type place uint8

const (
	afterHeader place = iota
	inAllocation
	unmappable
)

// partInfo is what a rank tells the others of its part.
type partInfo struct {
	Version    uint8
	Ready      bool
	Place      place
	KeysSize   uint16
	Element    element.Type
	Count      int64
	Segment    segment.Ref
	Allocation segment.Ref
	Offset     uint64 // in the allocation
}

// New makes a window in which this rank has count elements of t. It is a collective.
func New(ctx context.Context, parent *comm.Comm, t reflect.Type, e element.Type, count int) (*Window, error) {
	return open(ctx, parent, "NewWindow", &Window{typ: t}, partInfo{Element: e, Count: int64(count)}, nil, nil)
}

// Over is New with the program's memory for the elements. In is the allocation that holds it, or nil.
func Over(ctx context.Context, parent *comm.Comm, t reflect.Type, e element.Type, memory []byte, in *Allocation) (*Window, error) {
	own := partInfo{Element: e}
	own.locate(memory, in)
	return open(ctx, parent, "WindowOver", &Window{typ: t}, own, memory, in)
}

func (info *partInfo) locate(memory []byte, in *Allocation) {
	info.Count, info.Place = int64(info.Element.Count(len(memory))), unmappable
	if len(memory) == 0 {
		info.Place = afterHeader
	} else if in != nil {
		info.Place, info.Allocation, info.Offset = inAllocation, in.Ref, in.offsetOf(memory)
	}
}

func open(ctx context.Context, parent *comm.Comm, name string, w *Window, own partInfo, memory []byte, in *Allocation) (*Window, error) {
	c, err := parent.Dup(ctx)
	if err != nil {
		return nil, err
	}
	c.PML.Follow(parent.PML)
	c.PML.Linger() // slower ranks may use the window after this one has closed its world
	w.c, w.size, w.targets = c, int(own.Element.Size), make([]target, c.Group.Size())
	// A rank that is out of memory goes on, so that the others do not wait for it.
	var keys pml.Keys
	if err = w.makePart(&own, memory, in); err == nil && w.isDynamic() {
		w.exposure, _ = c.World.Engine.Expose(nil)
	} else if err == nil {
		w.exposure, keys = c.World.Engine.Expose(w.Local())
	}
	own.Version, own.Ready, own.KeysSize = version, err == nil, uint16(len(keys))
	if err := errors.Join(err, w.attach(ctx, parent, name, own, keys)); err != nil {
		return nil, errors.Join(err, w.abandon()) // after a death, other ranks may have succeeded
	}
	return w, nil
}

// makePart makes this rank's part. Its own accesses go through second mappings, which Close can blank.
func (w *Window) makePart(own *partInfo, memory []byte, in *Allocation) (err error) {
	t := &w.targets[w.c.Rank]
	t.count = int(own.Count)
	if w.segment, own.Segment, err = w.c.World.NewSegment(partSize(t.count*w.size - len(memory))); err != nil {
		return err
	}
	if w.own = partIn(w.segment.Data); own.Place != afterHeader {
		w.own.data = memory
	}
	err = w.mapPart(t, own,
		func() ([]byte, error) { return segment.Alias(w.segment) },
		func() ([]byte, error) { return segment.Alias(in.Segment) })
	if own.Place == unmappable {
		t.part.data = memory
	}
	return err
}

// mapPart maps a target's header, and then its elements unless they are unmappable.
func (w *Window) mapPart(t *target, info *partInfo, mapSegment, mapAllocation func() ([]byte, error)) error {
	memory, err := mapSegment()
	if err != nil {
		return err
	}
	w.segments, t.part = append(w.segments, memory), partIn(memory)
	if info.Place == inAllocation {
		if memory, err = mapAllocation(); err != nil {
			return err
		}
		w.allocations, t.part.data = append(w.allocations, memory), memory[info.Offset:][:t.count*w.size]
	}
	t.mapped = info.Place != unmappable
	t.adds = (w.size == wordSize || w.size == halfWord) && isAligned(t.part.data, w.size)
	return nil
}

// attach maps the parts that it can, gets keys for the others, and serves this one if some rank
// has not mapped one. It talks on the parent, since a death may have left some rank without the duplicate.
func (w *Window) attach(ctx context.Context, c *comm.Comm, name string, own partInfo, keys pml.Keys) error {
	block, _ := binary.Append(nil, le, own) // its size is fixed
	blocks, err := c.Allgather(ctx, name, block)
	if err != nil {
		return err
	}
	infos := make([]partInfo, len(w.targets))
	_, _ = binary.Decode(blocks, le, infos)
	needsServer, keysSize := []byte{0}, 0
	for rank := range infos {
		t, info := &w.targets[rank], &infos[rank]
		if err := info.agreesWith(&own, rank); err != nil {
			return err
		}
		if t.count = int(info.Count); rank != c.Rank && w.sharesMemoryWith(rank) {
			_ = w.mapPart(t, info, // without it, accesses go as messages
				func() ([]byte, error) { return segment.Attach(info.Segment) },
				func() ([]byte, error) { return segment.Attach(info.Allocation) })
		}
		if keysSize = max(keysSize, int(info.KeysSize)); !t.mapped && rank != c.Rank {
			needsServer[0] = 1
		}
	}
	needs, err := c.Allgather(ctx, name, needsServer)
	if err != nil || !slices.Contains(needs, 1) {
		return err
	}
	w.keysOut = true
	if blocks, err = c.Allgather(ctx, name, append(keys, make([]byte, keysSize-len(keys))...)); err != nil {
		return err
	}
	for rank, info := range infos {
		// RDMA through shared memory must pass the gate in the header.
		if t := &w.targets[rank]; !w.sharesMemoryWith(rank) || t.part.header != nil {
			t.keys = blocks[rank*keysSize:][:info.KeysSize]
		}
	}
	serving, cancel := context.WithCancel(context.Background())
	w.stopServing = cancel
	w.serving.Go(func() { w.serve(serving) })
	return nil
}

func (w *Window) sharesMemoryWith(rank int) bool {
	return w.c.Group.Hosts[rank] == w.c.Group.Hosts[w.c.Rank] && w.c.World.SharesMemory()
}

// agreesWith says why a rank's part cannot be in one window with this rank's.
func (info *partInfo) agreesWith(own *partInfo, rank int) error {
	switch {
	case info.Version != version:
		return fmt.Errorf("rank %d has version %d of windows and this rank %d: build all ranks with one release of Rankwire", rank, info.Version, version)
	case !info.Ready:
		return fmt.Errorf("rank %d could not make its part of the window", rank)
	case info.Element != own.Element:
		return fmt.Errorf("%w: rank %d has elements of %v, and this rank of %v", pml.ErrTypeMismatch, rank, info.Element.Signature, own.Element.Signature)
	}
	return nil
}
