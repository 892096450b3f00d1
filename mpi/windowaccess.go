package mpi

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/exposed"
	"github.com/rankwire/rankwire/internal/segment"
)

// window is a Window without its type.
type window struct {
	c       *Comm // a duplicate, with the caller's context
	plain   *Comm // the same without it: an order that has begun is never given up
	typ     reflect.Type
	updater exposed.Updater
	segment btl.Segment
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
	plain := c.WithContext(context.Background())
	if c = plain; parent.ctx != nil {
		c = c.WithContext(parent.ctx)
	}
	w := &window{c: c, plain: plain, typ: t, targets: make([]target, c.size), stopServing: func() {}}
	w.updater = exposed.Updater{Rank: c.rank, ElementSize: int(e.size), Lost: c.pml.Lost}
	own := windowCard{count: int64(e.count(size)), element: e}
	// A rank that is out of memory goes on, so that the others do not wait for it.
	s, ref, ownErr := c.world.newSegment(exposed.Size(size))
	if own.ref, own.ready = ref, ownErr == nil; own.ready {
		w.segment = s
	}
	if err := errors.Join(ownErr, w.meet(parent, own)); err != nil {
		c.Revoke() // after a death, other ranks may have succeeded
		return nil, errors.Join(err, w.release())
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

const (
	eagerTries   = 100
	maxLockPause = 500 * time.Microsecond
	// Readers are not known by name. So after a death, waiting this long for them is an error.
	readerPatience = 500 * time.Millisecond
)

func (w *window) lock(name string, rank int, exclusive bool) error {
	start := time.Now()
	for tries := 0; rank != ProcNull; tries++ {
		var holder [1]int32
		if err := w.access(name, rank, 0, 0, &order{verb: tryLock, exclusive: exclusive, result: bytesOf(holder[:])}); err != nil {
			return err
		}
		if holder[0] == exposed.Acquired {
			w.targets[rank].held.Add(weight(exclusive))
			break
		}
		if err := w.reasonToGiveUp(int(holder[0]), time.Since(start)); err != nil {
			return w.failOn(name, rank, err)
		}
		if tries > eagerTries {
			time.Sleep(min(time.Duration(tries-eagerTries)*time.Microsecond, maxLockPause))
		}
	}
	return nil
}

func weight(exclusive bool) int32 {
	if exclusive {
		return -1
	}
	return 1
}

func (w *window) reasonToGiveUp(holder int, waited time.Duration) error {
	switch {
	case w.c.ctx != nil && w.c.ctx.Err() != nil:
		return w.c.ctx.Err()
	case holder != exposed.Shared:
		return w.c.pml.Lost(holder)
	case waited > readerPatience:
		return w.c.pml.Lost(AnySource)
	}
	return nil
}

func (w *window) unlock(rank int) error {
	o := order{verb: unlock}
	for uint(rank) < uint(len(w.targets)) {
		held := w.targets[rank].held.Load()
		if held == 0 {
			return w.failOn("Unlock", rank, invalid("this rank holds no lock there"))
		}
		if o.exclusive = held < 0; w.targets[rank].held.CompareAndSwap(held, held-weight(o.exclusive)) {
			break
		}
	}
	return w.access("Unlock", rank, 0, 0, &o)
}

func (w *window) fence() error {
	var errs []error
	for rank := range w.targets {
		if t := &w.targets[rank]; rank == w.c.rank || t.posted.Load() != t.flushed.Load() {
			errs = append(errs, w.access("Fence", rank, 0, 0, &order{verb: flush}))
		}
	}
	// The others wait in the barrier, whatever has failed here.
	return errors.Join(append(errs, w.c.fail("Window.Fence", w.c.Barrier()))...)
}

func (w *window) close() error {
	err := w.fence()
	w.inUse.Lock()
	defer w.inUse.Unlock()
	if w.closed {
		return w.c.fail("Window.Close", errWindowClosed)
	}
	if err == nil {
		// Other goroutines may have begun accesses since the fence. After this, no rank has any under way.
		err = w.c.fail("Window.Close", w.c.Barrier())
	}
	if err != nil {
		w.c.Revoke() // or orders to this rank would wait for ever
	}
	return errors.Join(err, w.c.fail("Window.Close", w.release()))
}

func (w *window) release() error {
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
	if err := w.c.world.Engine.Forget(w.segment); err != nil {
		return errors.Join(append(errs, err)...)
	}
	return errors.Join(append(errs, segment.Release(w.segment))...)
}
