// Package rma is one-sided access to windows, without types. Offsets and counts are in elements.
//
// A rank maps the parts of its host, and uses them directly (access.go). For the others it
// gets and puts by RDMA (rdma.go), and sends the rest to a goroutine of the owner (remote.go),
// which does the same there. So all share the same atomics and locks.
package rma

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/segment"
	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/pml"
)

// Window is one rank's side of a window. Any goroutine may call it.
type Window struct {
	c       *comm.Comm   // a duplicate of the one that it was made on
	typ     reflect.Type // picks the kernels of ops
	mixed   *Mixed       // or this does
	size    int          // of an element
	targets []target
	closed  atomic.Bool

	own      part            // as the program and the serving goroutine see it
	segment  segment.Segment // has its header, and its elements unless they are the program's
	exposure *pml.Exposure
	keysOut  bool // other ranks may have the exposure's keys
	// The mappings that the targets' parts lie in: of the windows' own segments, and of the programs' allocations.
	segments, allocations [][]byte

	order       atomic.Uint32      // see showOrder
	sent        atomic.Uint32      // messages, for their tags
	unmapped    sync.RWMutex       // read-held for an access to a part that is not mapped, which Close waits for
	stopServing context.CancelFunc // or nil
	serving     sync.WaitGroup
}

type target struct {
	part   part // without mapped, the header may still be there; and all of this rank's own is
	mapped bool
	adds   bool // each element is an aligned word or half word, as fetchAdd needs
	count  int
	// Messages without a reply are counted, so that it is known when all have taken effect.
	posted, flushed atomic.Uint64
	held            atomic.Int32 // RLocks, or -1 for a Lock
	rdma
}

func (t *target) isFlushed() bool { return t.posted.Load() == t.flushed.Load() }

// Local returns this rank's elements. Close unmaps them, unless they are the program's.
func (w *Window) Local() []byte { return w.own.bytes(0, w.targets[w.c.Rank].count*w.size) }

// Shared returns a rank's elements, or nil if they are not mapped here.
func (w *Window) Shared(rank int) []byte {
	switch {
	case uint(rank) >= uint(len(w.targets)) || w.closed.Load():
		return nil
	case rank == w.c.Rank:
		return w.Local()
	case w.targets[rank].mapped:
		return w.targets[rank].part.bytes(0, w.targets[rank].count*w.size)
	}
	return nil
}

var errClosed = comm.Invalid("the window is closed")

// Fence is a collective, after which every rank's earlier accesses have taken effect.
func (w *Window) Fence(ctx context.Context) error {
	var errs []error
	for rank := range w.targets {
		if t := &w.targets[rank]; rank == w.c.Rank || !t.isFlushed() {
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
	w.unmapped.Lock()
	defer w.unmapped.Unlock()
	if w.closed.Swap(true) {
		return errClosed
	}
	// Other goroutines may have begun accesses since the fence. After the barrier, none can reach a program's memory.
	blanked := w.blank(w.allocations)
	if w.allocations = nil; err == nil {
		err = w.c.Barrier(ctx)
	}
	if err != nil {
		return errors.Join(err, blanked, w.abandon())
	}
	w.stop()
	w.exposure.Withdraw()
	return errors.Join(blanked, w.blank(w.segments), w.free(segment.Release))
}

// abandon frees what it can of a window that other ranks may use until they hear of this.
func (w *Window) abandon() error {
	w.c.PML.Revoke() // or messages to this rank would wait for ever
	w.stop()
	err := errors.Join(w.blank(w.allocations), w.blank(w.segments))
	switch {
	case w.exposure == nil:
	case !w.keysOut:
		w.exposure.Withdraw()
	case !w.exposure.Abandon(w.own.header.gate.shut()):
		return err
	}
	return errors.Join(err, w.free(segment.Leave))
}

func (w *Window) stop() {
	if w.stopServing != nil {
		w.stopServing()
	}
	w.serving.Wait()
	_ = w.c.Close() // it fails only if the world was closed first
}

// blank lets go of mappings. An access takes no lock, and may yet touch one. So its addresses stay until none can.
func (w *Window) blank(mappings [][]byte) error {
	var errs []error
	for _, memory := range mappings {
		errs = append(errs, segment.Blank(memory))
		runtime.AddCleanup(w, func(memory []byte) { _ = segment.Detach(memory) }, memory)
	}
	return errors.Join(errs...)
}

func (w *Window) free(how func(segment.Segment) error) error {
	if w.segment.Data == nil {
		return nil
	}
	if err := w.c.World.Engine.Forget(btl.Segment(w.segment)); err != nil {
		return err
	}
	return how(w.segment)
}
