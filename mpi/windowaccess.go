package mpi

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/segment"
	"github.com/rankwire/rankwire/internal/rank/exposed"
)

// window is a Window without its type.
type window struct {
	c       *Comm // a duplicate, without a context: an order that has begun is never given up
	typ     reflect.Type
	updater exposed.Updater
	segment segment.Segment
	targets []target
	orders  atomic.Uint32

	stopServing context.CancelFunc
	serving     sync.WaitGroup

	inUse  sync.RWMutex // read-held while the memory may be touched
	closed bool
}

type target struct {
	part  exposed.Part // nil unless it is mapped here
	count int
	// Orders without a reply are counted, so that Flush knows when there is nothing to do.
	posted, flushed atomic.Uint64
	held            atomic.Int32 // RLocks, or -1 for a Lock
}

// windowCard is what a rank tells the others of its part.
type windowCard struct {
	ref     segment.Ref
	count   int64
	element element
	ready   bool
}

func newWindow(parent *Comm, t reflect.Type, e element, size int) (*window, error) {
	c, err := parent.Dup()
	if err != nil {
		return nil, err
	}
	c.pml.Follow(parent.pml)
	w := &window{c: c, typ: t, targets: make([]target, c.size), stopServing: func() {}}
	w.updater = exposed.Updater{Rank: c.rank, ElementSize: int(e.size), Lost: c.pml.Lost}
	own := windowCard{count: int64(e.count(size)), element: e}
	// A rank that is out of memory goes on, so that the others do not wait for it.
	s, ref, ownErr := c.world.newSegment(exposed.Size(size))
	if own.ref, own.ready = ref, ownErr == nil; own.ready {
		w.segment = s
	}
	if err := errors.Join(ownErr, w.meet(parent, own)); err != nil {
		c.Revoke() // after a death, other ranks may have succeeded
		return nil, errors.Join(err, w.release(segment.Leave))
	}
	return w, nil
}

// meet maps the parts that it can, and serves this one if some rank cannot.
// It talks on the parent, since a death may have left some rank without the duplicate.
func (w *window) meet(c *Comm, own windowCard) error {
	cards := make([]windowCard, c.size)
	if err := Allgather(c, cards, []windowCard{own}); err != nil {
		return err
	}
	messages := []bool{false}
	for rank, card := range cards {
		t := &w.targets[rank]
		switch t.count = int(card.count); {
		case !card.ready:
			return errors.New(rankName(rank) + " could not make its part of the window")
		case card.element != own.element:
			return fmt.Errorf("%w: %s has elements of %v, and this rank of %v", ErrTypeMismatch, rankName(rank), card.element.signature, own.element.signature)
		case rank == c.rank:
			t.part = w.segment.Data
		case c.hosts[rank] == c.hosts[c.rank] && c.world.SharesMemory():
			t.part, _ = segment.Attach(card.ref) // without it, orders go as messages
		}
		messages[0] = messages[0] || t.part == nil
	}
	if err := Allreduce(c, messages, messages, LogicalOr); err != nil || !messages[0] {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	w.stopServing = cancel
	w.serving.Go(func() { w.serve(ctx) })
	return nil
}

var errWindowClosed = invalid("the window is closed")

// access checks an order, and carries it out here or has its target do so.
func (w *window) access(name string, rank, offset, count int, o *order) error {
	w.inUse.RLock()
	defer w.inUse.RUnlock()
	var err error
	o.at, o.size = offset*w.updater.ElementSize, count*w.updater.ElementSize
	switch {
	case w.closed:
		err = errWindowClosed
	case rank == ProcNull:
	case uint(rank) >= uint(len(w.targets)):
		err = invalid("the rank must be from 0 to %d, or ProcNull", len(w.targets)-1)
	case offset < 0 || count > w.targets[rank].count-offset:
		err = invalid("%d elements at offset %d leave that rank's %d", count, offset, w.targets[rank].count)
	case w.targets[rank].part != nil:
		if err = w.c.pml.Trouble(rank); err == nil {
			err = w.perform(w.targets[rank].part, w.c.rank, o)
		}
	default:
		err = w.send(rank, o)
	}
	return w.failOn(name, rank, err)
}

func (w *window) failOn(name string, rank int, err error) error {
	if err == nil {
		return nil
	}
	return &callError{w.c.where("Window."+name) + ", at " + rankName(rank), err}
}

func (w *window) fence(ctx context.Context) error {
	var errs []error
	for rank := range w.targets {
		if t := &w.targets[rank]; rank == w.c.rank || t.posted.Load() != t.flushed.Load() {
			errs = append(errs, w.access("Fence", rank, 0, 0, &order{verb: flush}))
		}
	}
	// The others wait in the barrier, whatever has failed here.
	return errors.Join(append(errs, w.c.fail("Window.Fence", w.c.WithContext(ctx).Barrier()))...)
}

func (w *window) close(ctx context.Context) error {
	err := w.fence(ctx)
	w.inUse.Lock()
	defer w.inUse.Unlock()
	if w.closed {
		return w.c.fail("Window.Close", errWindowClosed)
	}
	if err == nil {
		// Other goroutines may have begun accesses since the fence. After this, no rank has any under way.
		err = w.c.fail("Window.Close", w.c.WithContext(ctx).Barrier())
	}
	if err == nil {
		return w.c.fail("Window.Close", w.release(segment.Release))
	}
	w.c.Revoke() // or orders to this rank would wait for ever
	// Until they hear of that, other ranks may still read this part.
	return errors.Join(err, w.c.fail("Window.Close", w.release(segment.Leave)))
}

func (w *window) release(free func(segment.Segment) error) error {
	w.closed = true
	w.stopServing()
	w.serving.Wait()
	_ = w.c.pml.Close() // it fails only if the world was closed first
	var errs []error
	for rank := range w.targets {
		if part := w.targets[rank].part; part != nil && rank != w.c.rank {
			errs = append(errs, segment.Detach(part))
		}
	}
	if w.segment.Data == nil {
		return errors.Join(errs...)
	}
	if err := w.c.world.Engine.Forget(btl.Segment(w.segment)); err != nil {
		return errors.Join(append(errs, err)...)
	}
	return errors.Join(append(errs, free(w.segment))...)
}
