package mpi

import (
	"context"
	"reflect"
	"unsafe"

	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/internal/rank/reduce"
	"github.com/rankwire/rankwire/internal/rank/rma"
)

// Window is memory on every rank of a communicator, which the others read and write
// while its owner makes no call. On one host that is done by plain loads, stores and
// CPU atomics. Offsets are in elements.
//
// Get, GetAccumulate, FetchAndOp and CompareAndSwap have ended when they return. Put and
// Accumulate may still be on their way, until Flush, Unlock or Fence. One goroutine's
// operations on one rank take effect in order. All but Put and Get are atomic with each
// other, element by element; those two, Local and Shared need a lock or a Fence to keep
// them from a concurrent write.
type Window[T any] struct {
	core  *rma.Window
	c     *Comm
	local []T
	ctx   context.Context
}

// NewWindow gives this rank n zeroed elements; other ranks may have other numbers. It
// is a collective. The context of c bounds only this call.
func NewWindow[T any](c *Comm, n int) (*Window[T], error) {
	e, err := windowElement[T](c, n)
	if err != nil {
		return nil, c.fail("NewWindow", err)
	}
	w, err := rma.New(c.ctx, c.core, reflect.TypeFor[T](), e, n)
	if err != nil {
		return nil, c.fail("NewWindow", err)
	}
	return &Window[T]{w, c, fromBytes[T](w.Local()), context.Background()}, nil
}

// WindowOver is NewWindow with buf for this rank's elements, which keep their values, and
// are the program's again after Close. Ranks on this host map a buf from Alloc. Any other
// they reach as those on other hosts do, by RDMA and messages.
func WindowOver[T any](c *Comm, buf []T) (*Window[T], error) {
	e, err := windowElement[T](c, len(buf))
	if err != nil {
		return nil, c.fail("WindowOver", err)
	}
	w, err := rma.Over(c.ctx, c.core, reflect.TypeFor[T](), e, bytesOf(buf), c.world.allocationOf(bytesOf(buf)))
	if err != nil {
		return nil, c.fail("WindowOver", err)
	}
	return &Window[T]{w, c, buf, context.Background()}, nil
}

// windowElement checks that a window can have n elements of type T.
func windowElement[T any](c *Comm, n int) (element.Type, error) {
	_, err := bytesFor[T](c, n)
	e, _ := elementOf[T](c) // its error is in err
	if err == nil && e.Size == 0 {
		err = invalid("the element type %v is empty", reflect.TypeFor[T]())
	}
	return e, err
}

// WithContext returns the same window, but with a Lock, RLock, Fence and Close that
// stop waiting when ctx ends. Cancelling one of the last two revokes the window. Any
// other access that has gone to another host waits for its answer, or that rank's loss. A nil ctx panics.
func (w *Window[T]) WithContext(ctx context.Context) *Window[T] {
	if ctx == nil {
		w.c.misuse("Window.WithContext", errNilContext)
	}
	return &Window[T]{w.core, w.c, w.local, ctx}
}

// Local returns this rank's elements. Touching those of NewWindow after Close crashes the program.
func (w *Window[T]) Local() []T { return w.local }

// Shared returns a rank's elements for plain loads and stores, as Local does, or nil if they
// are not mapped here or there is no such rank. Another rank's must not be touched after Close.
func (w *Window[T]) Shared(rank int) []T { return fromBytes[T](w.core.Shared(rank)) }

// Put writes src at an offset of a rank's elements. src may be reused at once.
func (w *Window[T]) Put(src []T, rank, offset int) error {
	return w.c.failAt("Put", rank, w.core.Put(bytesOf(src), len(src), rank, offset))
}

// Get fills dst from an offset of a rank's elements.
func (w *Window[T]) Get(dst []T, rank, offset int) error {
	return w.c.failAt("Get", rank, w.core.Get(bytesOf(dst), len(dst), rank, offset))
}

// Accumulate combines src into a rank's elements, by a built-in op.
func (w *Window[T]) Accumulate(src []T, rank, offset int, op Op) error {
	err := op.checkBuiltin(reflect.TypeFor[T](), rank)
	if err == nil {
		err = w.core.Accumulate(bytesOf(src), len(src), rank, offset, op.builtin-1)
	}
	return w.c.failAt("Accumulate", rank, err)
}

// PutView is Put from a view. In the window its elements are adjacent.
func (w *Window[T]) PutView(src View[T], rank, offset int) error {
	return w.c.failAt("PutView", rank, w.core.PutView(src.bytes(), rank, offset))
}

// GetView is Get into a view.
func (w *Window[T]) GetView(dst View[T], rank, offset int) error {
	return w.c.failAt("GetView", rank, w.core.GetView(dst.bytes(), rank, offset))
}

// AccumulateView is Accumulate from a view.
func (w *Window[T]) AccumulateView(src View[T], rank, offset int, op Op) error {
	err := op.checkBuiltin(reflect.TypeFor[T](), rank)
	if err == nil {
		err = w.core.AccumulateView(src.bytes(), rank, offset, op.builtin-1)
	}
	return w.c.failAt("AccumulateView", rank, err)
}

// GetAccumulate is Accumulate that also fills dst with the old values. The two have the
// same length, and may be the same slice. With NoOp, src is ignored.
func (w *Window[T]) GetAccumulate(dst, src []T, rank, offset int, op Op) error {
	err := op.checkBuiltin(reflect.TypeFor[T](), rank)
	if err == nil && len(dst) != len(src) && op != NoOp {
		err = invalid("dst has %d elements and src %d, and they need the same number", len(dst), len(src))
	}
	if err == nil {
		err = w.core.GetAccumulate(bytesOf(dst), bytesOf(src), len(dst), rank, offset, op.builtin-1)
	}
	return w.c.failAt("GetAccumulate", rank, err)
}

// FetchAndOp combines v into one element, by a built-in op, and returns its old value.
func (w *Window[T]) FetchAndOp(v T, rank, offset int, op Op) (T, error) {
	t := reflect.TypeFor[T]()
	if kind := t.Kind(); op.builtin == reduce.Sum+1 && kind >= reflect.Int && kind <= reflect.Uintptr {
		// An integer is no wider than a word, and on the supported CPUs is its low bytes.
		var word uint64
		*(*T)(unsafe.Pointer(&word)) = v
		if word, ok := w.core.TryFetchAdd(word, rank, offset); ok {
			return *(*T)(unsafe.Pointer(&word)), nil
		}
	}
	s, err := []T{1: v}, op.checkBuiltin(t, rank)
	if err == nil {
		err = w.core.FetchAndOp(bytesOf(s[:1]), bytesOf(s[1:]), rank, offset, op.builtin-1)
	}
	return s[0], w.c.failAt("FetchAndOp", rank, err)
}

// CompareAndSwap stores replacement in one element if that has the bits of expected.
// It returns the old value. T must have no padding, whose bits are arbitrary.
func (w *Window[T]) CompareAndSwap(expected, replacement T, rank, offset int) (T, error) {
	s := []T{1: expected, 2: replacement}
	if t := reflect.TypeFor[T](); filledSize(t) != unsafe.Sizeof(expected) {
		return s[0], w.c.fail("Window.CompareAndSwap", invalid("the element type %v has padding", t))
	}
	err := w.core.CompareAndSwap(bytesOf(s[:1]), bytesOf(s[1:]), rank, offset)
	return s[0], w.c.failAt("CompareAndSwap", rank, err)
}

// Lock waits until this rank alone holds the lock of a rank's elements. Like a mutex,
// it keeps out only those who lock too, other goroutines of this rank included.
func (w *Window[T]) Lock(rank int) error {
	return w.c.failAt("Lock", rank, w.core.Lock(w.ctx, rank, rma.Write))
}

// RLock is Lock for readers, of which there may be many.
func (w *Window[T]) RLock(rank int) error {
	return w.c.failAt("RLock", rank, w.core.Lock(w.ctx, rank, rma.Read))
}

// Unlock is Flush, and then gives up a Lock or an RLock.
func (w *Window[T]) Unlock(rank int) error { return w.c.failAt("Unlock", rank, w.core.Unlock(rank)) }

// Flush returns when this rank's earlier operations on a rank have taken effect.
func (w *Window[T]) Flush(rank int) error { return w.c.failAt("Flush", rank, w.core.Flush(rank)) }

// Fence is a collective, after which every rank's earlier operations have taken effect.
func (w *Window[T]) Fence() error { return w.c.fail("Window.Fence", w.core.Fence(w.ctx)) }

// Close is a Fence that then frees the window. It frees it even if it fails, unless a
// request still uses memory of Local.
func (w *Window[T]) Close() error { return w.c.fail("Window.Close", w.core.Close(w.ctx)) }

// failAt is fail for an access to a window. It is inlined.
func (c *Comm) failAt(name string, rank int, err error) error {
	if err == nil {
		return nil
	}
	return c.explainAccess(name, rank, err)
}

func (c *Comm) explainAccess(name string, rank int, err error) error {
	e := c.opError("Window."+name, err)
	e.Peer, e.where = rank, e.where+", at "+rankName(rank)
	return e
}

// checkBuiltin refuses an op that a window cannot apply to elements of type t. An access to ProcNull takes any.
func (op Op) checkBuiltin(t reflect.Type, rank int) error {
	if rank == ProcNull || (op.builtin - 1).OnlyForWindows() {
		return nil
	}
	kernel, err := op.kernel(t)
	if err == nil && kernel.User {
		return invalid("op: a window takes only the built-in ops, since a function cannot travel")
	}
	return err
}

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
