package rma

import (
	"context"

	"github.com/rankwire/rankwire/internal/mem/segment"
	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/internal/rank/reduce"
)

// Mixed describes a window of bytes, in which each atomic access names a kind of element, as in C.
type Mixed struct {
	// Kernel returns the size of a kind's elements, or 0 for an unknown kind, and their op, or nil.
	Kernel func(kind uint8, op reduce.Op) (size int, combine reduce.Func)
	// Attached, if not nil, says which bytes of Memory exist. Such a part is never reached by RDMA.
	Attached func(at, size int) bool

	// The part is Memory, which In may hold; or else Size bytes that the window allocates.
	Memory []byte
	In     *Allocation
	Size   int
}

// NewMixed is a collective.
func NewMixed(parent *comm.Comm, name string, m *Mixed) (*Window, error) {
	own := partInfo{Element: element.Type{Signature: element.Counts().Signature, Size: 1}, Count: int64(m.Size)} // no window of Go's has it
	if m.Memory != nil {
		own.locate(m.Memory, m.In)
	}
	return open(context.Background(), parent, name, &Window{mixed: m}, own, m.Memory, m.In)
}

// Update combines src, which is so many bytes of one kind, into a rank's part, and fills old unless that is nil.
func (w *Window) Update(old, src []byte, bytes, rank, offset int, kind uint8, op reduce.Op) error {
	a := access{opcode: accumulate, op: op, kind: kind, operand: src, result: old}
	if old != nil {
		a.opcode = fetch
	}
	return w.do(rank, offset, bytes, &a)
}

// Swap is CompareAndSwap for a kind.
func (w *Window) Swap(old, operands []byte, rank, offset int, kind uint8) error {
	return w.do(rank, offset, len(old), &access{opcode: swap, kind: kind, operand: operands, result: old})
}

// Release frees the memory that Close could not, since something still used it.
func (w *Window) Release() error { return w.free(segment.Release) }

// elementSize returns that of an access's elements, or 0.
func (w *Window) elementSize(kind uint8) int {
	if w.mixed == nil || kind == 0 {
		return w.size
	}
	size, _ := w.mixed.Kernel(kind, reduce.NoOp)
	return size
}

func (w *Window) kernel(a *access) (reduce.Func, error) {
	if w.mixed == nil {
		return reduce.ForWindow(a.op, w.typ)
	}
	if _, combine := w.mixed.Kernel(a.kind, a.op); combine != nil {
		return combine, nil
	}
	return nil, comm.Invalid("%v does not fit the elements", a.op)
}

func (w *Window) isDynamic() bool { return w.mixed != nil && w.mixed.Attached != nil }

// isDetached reports whether an access touches memory that this rank has not attached.
func (w *Window) isDetached(a *access) bool {
	return w.isDynamic() && a.size > 0 && !w.mixed.Attached(a.at, a.size)
}
