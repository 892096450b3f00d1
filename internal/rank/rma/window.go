// Package rma is one-sided access to windows, without types. Offsets and counts are in elements.
//
// A rank maps the parts of its host, and uses them directly (access.go). For the others it
// sends a message to a goroutine of the owner (remote.go), which does the same there. So
// all share the same atomics and locks.
package rma

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/segment"
	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/pml"
)

// Window is one rank's side of a window. Any goroutine may call it.
type Window struct {
	c       *comm.Comm   // a duplicate of the one that it was made on
	typ     reflect.Type // picks the kernels of ops
	size    int          // of an element
	segment segment.Segment
	targets []target
	closed  atomic.Bool

	sent        atomic.Uint32 // messages, for their tags
	sending     sync.RWMutex  // read-held for an access by messages, which Close waits for
	stopServing context.CancelFunc
	serving     sync.WaitGroup
}

type target struct {
	part  part // nil unless it is mapped here
	count int
	// Messages without a reply are counted, so that Fence knows when there is nothing to do.
	posted, flushed atomic.Uint64
	held            atomic.Int32 // RLocks, or -1 for a Lock
}

// partInfo is what a rank tells the others of its part.
type partInfo struct {
	Ref     segment.Ref
	Count   int64
	Element element.Type
	Ready   bool
}

// New makes a window in which this rank has count elements of t. It is a collective.
func New(ctx context.Context, parent *comm.Comm, t reflect.Type, e element.Type, count int) (*Window, error) {
	c, err := parent.Dup(ctx)
	if err != nil {
		return nil, err
	}
	c.PML.Follow(parent.PML)
	c.PML.Linger() // slower ranks may use the window after this one has closed its world
	w := &Window{c: c, typ: t, size: int(e.Size), targets: make([]target, c.Group.Size()), stopServing: func() {}}
	// A rank that is out of memory goes on, so that the others do not wait for it.
	own := partInfo{Count: int64(count), Element: e}
	if w.segment, own.Ref, err = c.World.NewSegment(partSize(count * w.size)); err == nil {
		w.targets[c.Rank].part, err = segment.Alias(w.segment)
	}
	own.Ready = err == nil
	if err := errors.Join(err, w.attach(ctx, parent, own)); err != nil {
		c.PML.Revoke() // after a death, other ranks may have succeeded
		return nil, errors.Join(err, w.release(segment.Leave))
	}
	return w, nil
}

// attach maps the parts that it can, and serves this one if some rank cannot.
// It talks on the parent, since a death may have left some rank without the duplicate.
func (w *Window) attach(ctx context.Context, c *comm.Comm, own partInfo) error {
	block, _ := binary.Append(nil, le, own) // its size is fixed
	blocks, err := c.Allgather(ctx, "NewWindow", block)
	if err != nil {
		return err
	}
	infos := make([]partInfo, len(w.targets))
	_, _ = binary.Decode(blocks, le, infos)
	needsServer := []byte{0}
	for rank, info := range infos {
		t := &w.targets[rank]
		switch t.count = int(info.Count); {
		case !info.Ready:
			return fmt.Errorf("rank %d could not make its part of the window", rank)
		case info.Element != own.Element:
			return fmt.Errorf("%w: rank %d has elements of %v, and this rank of %v", pml.ErrTypeMismatch, rank, info.Element.Signature, own.Element.Signature)
		case rank != c.Rank && c.Group.Hosts[rank] == c.Group.Hosts[c.Rank] && c.World.SharesMemory():
			t.part, _ = segment.Attach(info.Ref) // without it, accesses go as messages
		}
		if t.part == nil {
			needsServer[0] = 1
		}
	}
	needs, err := c.Allgather(ctx, "NewWindow", needsServer)
	if err != nil || !slices.Contains(needs, 1) {
		return err
	}
	serving, cancel := context.WithCancel(context.Background())
	w.stopServing = cancel
	w.serving.Go(func() { w.serve(serving) })
	return nil
}

// Local returns this rank's elements, which are unmapped by Close.
func (w *Window) Local() []byte {
	return part(w.segment.Data).bytes(0, w.targets[w.c.Rank].count*w.size)
}

var errClosed = comm.Invalid("the window is closed")

// Fence is a collective, after which every rank's earlier accesses have taken effect.
func (w *Window) Fence(ctx context.Context) error {
	var errs []error
	for rank := range w.targets {
		if t := &w.targets[rank]; rank == w.c.Rank || t.posted.Load() != t.flushed.Load() {
			if err := w.do(rank, 0, 0, &access{opcode: flush, ctx: ctx}); err != nil {
				errs = append(errs, fmt.Errorf("at rank %d: %w", rank, err))
			}
		}
	}
	// The others wait in the barrier, whatever has failed here.
	return errors.Join(append(errs, w.c.Barrier(ctx))...)
}

// Close is a Fence that then frees the window, even if it fails, unless a request still uses memory of Local.
func (w *Window) Close(ctx context.Context) error {
	err := w.Fence(ctx)
	w.sending.Lock()
	defer w.sending.Unlock()
	if w.closed.Swap(true) {
		return errClosed
	}
	if err == nil {
		// Other goroutines may have begun accesses since the fence. After this, no rank has a message under way.
		err = w.c.Barrier(ctx)
	}
	if err == nil {
		return w.release(segment.Release)
	}
	w.c.PML.Revoke() // or messages to this rank would wait for ever
	// Until they hear of that, other ranks may still read this part.
	return errors.Join(err, w.release(segment.Leave))
}

func (w *Window) release(free func(segment.Segment) error) error {
	w.stopServing()
	w.serving.Wait()
	_ = w.c.Close() // it fails only if the world was closed first
	var errs []error
	for rank := range w.targets {
		// An access takes no lock, and may yet touch the part. So its addresses stay until none can.
		if p := w.targets[rank].part; p != nil {
			errs = append(errs, segment.Blank(p))
			runtime.AddCleanup(w, func(p part) { _ = segment.Detach(p) }, p)
		}
	}
	if w.segment.Data == nil {
		return errors.Join(errs...)
	}
	if err := w.c.World.Engine.Forget(btl.Segment(w.segment)); err != nil {
		return errors.Join(append(errs, err)...)
	}
	return errors.Join(append(errs, free(w.segment))...)
}
