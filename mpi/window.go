package mpi

import (
	"context"
	"reflect"
	"unsafe"

	"github.com/rankwire/rankwire/internal/rank/exposed"
)

// Window is memory on every rank of a communicator, which the others read and write
// while its owner makes no call. On one host that is done by plain loads, stores and
// CPU atomics. Offsets are in elements.
//
// Get, FetchAndOp and CompareAndSwap have ended when they return. Put and Accumulate
// may still be on their way, until Flush, Unlock or Fence. One goroutine's operations
// on one rank take effect in order. Accumulate, FetchAndOp and CompareAndSwap are
// atomic with each other, element by element; Put, Get and Local need a lock or a
// Fence to keep them from a concurrent write.
type Window[T any] struct {
	*window
	local []T
	ctx   context.Context
}

// NewWindow gives this rank n zeroed elements; other ranks may have other numbers. It
// is a collective. The context of c bounds only this call.
func NewWindow[T any](c *Comm, n int) (*Window[T], error) {
	size, err := bytesFor[T](c.world, n)
	e, _ := elementOf[T](c.world) // its error is in err
	if err == nil && e.size == 0 {
		err = invalid("the element type %v is empty", reflect.TypeFor[T]())
	}
	if err != nil {
		return nil, c.fail("NewWindow", err)
	}
	w, err := newWindow(c, reflect.TypeFor[T](), e, size)
	if err != nil {
		return nil, c.fail("NewWindow", err)
	}
	return &Window[T]{w, fromBytes[T](w.targets[c.rank].part.Bytes(0, size)), context.Background()}, nil
}

// WithContext returns the same window, but with a Lock, RLock, Fence and Close that
// stop waiting when ctx ends. Cancelling one of the last two revokes the window. An
// access that has gone to another host always waits for its answer, or that rank's loss.
func (w *Window[T]) WithContext(ctx context.Context) *Window[T] {
	return &Window[T]{w.window, w.local, ctx}
}

// Local returns this rank's elements. Touching them after Close crashes the program.
func (w *Window[T]) Local() []T { return w.local }

// Put writes src at an offset of a rank's elements. src may be reused at once.
func (w *Window[T]) Put(src []T, rank, offset int) error {
	return w.access("Put", rank, offset, len(src), &order{verb: put, operand: bytesOf(src)})
}

// Get fills dst from an offset of a rank's elements.
func (w *Window[T]) Get(dst []T, rank, offset int) error {
	return w.access("Get", rank, offset, len(dst), &order{verb: get, result: bytesOf(dst)})
}

// Accumulate combines src into a rank's elements, by a built-in op.
func (w *Window[T]) Accumulate(src []T, rank, offset int, op Op) error {
	return w.access("Accumulate", rank, offset, len(src), &order{verb: accumulate, op: op, operand: bytesOf(src)})
}

// FetchAndOp combines v into one element, by a built-in op, and returns its old value.
func (w *Window[T]) FetchAndOp(v T, rank, offset int, op Op) (T, error) {
	s := []T{1: v}
	err := w.access("FetchAndOp", rank, offset, 1, &order{verb: fetch, op: op, operand: bytesOf(s[1:]), result: bytesOf(s[:1])})
	return s[0], err
}

// CompareAndSwap stores replacement in one element if that has the bits of expected.
// It returns the old value. T must have no padding, whose bits are arbitrary.
func (w *Window[T]) CompareAndSwap(expected, replacement T, rank, offset int) (T, error) {
	s := []T{1: expected, 2: replacement}
	if t := reflect.TypeFor[T](); filledSize(t) != unsafe.Sizeof(expected) {
		return s[0], w.c.fail("Window.CompareAndSwap", invalid("the element type %v has padding", t))
	}
	err := w.access("CompareAndSwap", rank, offset, 1, &order{verb: swap, operand: bytesOf(s[1:]), result: bytesOf(s[:1])})
	return s[0], err
}

// Lock waits until this rank alone holds the lock of a rank's elements. Like a mutex,
// it keeps out only those who lock too, other goroutines of this rank included.
func (w *Window[T]) Lock(rank int) error { return w.lock(w.ctx, "Lock", rank, exposed.Write) }

// RLock is Lock for readers, of which there may be many.
func (w *Window[T]) RLock(rank int) error { return w.lock(w.ctx, "RLock", rank, exposed.Read) }

// Unlock is Flush, and then gives up a Lock or an RLock.
func (w *Window[T]) Unlock(rank int) error { return w.unlock(rank) }

// Flush returns when this rank's earlier operations on a rank have taken effect.
func (w *Window[T]) Flush(rank int) error { return w.access("Flush", rank, 0, 0, &order{verb: flush}) }

// Fence is a collective, after which every rank's earlier operations have taken effect.
func (w *Window[T]) Fence() error { return w.fence(w.ctx) }

// Close is a Fence that then frees the window. It frees it even if it fails, unless a
// request still uses memory of Local.
func (w *Window[T]) Close() error { return w.close(w.ctx) }

// filledSize returns the size of t without its padding.
func filledSize(t reflect.Type) (size uintptr) {
	switch t.Kind() {
	case reflect.Array:
		return uintptr(t.Len()) * filledSize(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			size += filledSize(field.Type)
		}
		return size
	}
	return t.Size()
}
