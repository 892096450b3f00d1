package binding

import (
	"sync"
	"sync/atomic"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
)

// table has the objects of one kind by their handles. A look-up takes no lock.
type table[T any] struct {
	null       abi.Handle
	class      abi.Class // of a bad handle
	predefined [256]predefined[T]

	mu   sync.Mutex
	made atomic.Pointer[[]atomic.Pointer[T]]
	used int
	free []abi.Handle
}

type predefined[T any] struct {
	handle abi.Handle
	object *T
}

// define is for the start of the process.
func (t *table[T]) define(h abi.Handle, object *T) {
	if h&abi.Made == 0 {
		t.predefined[uint8(h)] = predefined[T]{h, object}
	} else if t.add(object) != h {
		panic("predefined handles are out of order")
	}
}

func (t *table[T]) find(h abi.Handle) *T {
	if p := &t.predefined[uint8(h)]; p.handle == h {
		return p.object
	}
	if made, i := t.made.Load(), uint(h^t.null^abi.Made); made != nil && i < uint(len(*made)) {
		return (*made)[i].Load()
	}
	return nil
}

func (t *table[T]) get(h abi.Handle) *T {
	object := t.find(h)
	if object == nil {
		t.refuse(h)
	}
	return object
}

func (t *table[T]) refuse(h abi.Handle) {
	if h == t.null || h == 0 {
		refuse(t.class, "its handle is null")
	}
	refuse(t.class, "the handle %#x names none, or one that is freed", uint32(h))
}

func (t *table[T]) add(object *T) (h abi.Handle) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := len(t.free); n > 0 {
		h, t.free = t.free[n-1], t.free[:n-1]
	} else {
		h = t.grow()
	}
	(*t.made.Load())[h&abi.IndexMask].Store(object)
	return h
}

func (t *table[T]) grow() abi.Handle {
	if t.used == int(abi.IndexMask) {
		refuse(abi.ErrNoMem, "%d objects of this kind exist, which is the most", t.used)
	}
	if old := t.made.Load(); old == nil || len(*old) == t.used {
		made := make([]atomic.Pointer[T], max(2*t.used, 16))
		for i := range t.used {
			made[i].Store((*old)[i].Load())
		}
		t.made.Store(&made)
	}
	t.used++
	return abi.Made | t.null | abi.Handle(t.used-1)
}

// remove frees a handle, and makes it null.
func (t *table[T]) remove(h *abi.Handle) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.get(*h); *h&abi.Made != 0 {
		(*t.made.Load())[*h&abi.IndexMask].Store(nil)
		t.free = append(t.free, *h)
	}
	*h = t.null
}
