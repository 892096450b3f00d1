package binding

import (
	"math"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/internal/rank/coll"
	"github.com/rankwire/rankwire/internal/rank/reduce"
)

type op struct {
	builtin  reduce.Op
	function address // 0 if it is predefined
	commutes bool
	state    *address // which the function takes, if it is from MPIX_Op_create_x
	// last is kept because a communicator knows its schedules by the address of their op.
	last atomic.Pointer[boundOp]
}

type boundOp struct {
	coll.Op
	to *datatype
}

var ops = table[op]{null: abi.OpNull, class: abi.ErrOp}

func init() {
	for h, builtin := range map[abi.Handle]reduce.Op{
		abi.Max: reduce.Max, abi.Min: reduce.Min, abi.Sum: reduce.Sum, abi.Prod: reduce.Prod,
		abi.LAnd: reduce.LogicalAnd, abi.LOr: reduce.LogicalOr, abi.LXor: reduce.LogicalXor,
		abi.BAnd: reduce.BitAnd, abi.BOr: reduce.BitOr, abi.BXor: reduce.BitXor,
		abi.MinLoc: reduce.MinLoc, abi.MaxLoc: reduce.MaxLoc, abi.Replace: reduce.Replace, abi.NoOp: reduce.NoOp,
	} {
		ops.define(h, &op{builtin: builtin, commutes: !builtin.OnlyForWindows()})
	}
}

// mpiOpCreate serves both forms: a function may read the length as either type.
//
//mpi:also Op_create_c
func mpiOpCreate(function address, commutes bool) abi.Handle {
	if function == 0 {
		refuse(abi.ErrArg, "the function is null")
	}
	return ops.add(&op{function: function, commutes: commutes})
}

// mpiOpCreateX is how the libraries of MPICH 5 for Fortran and C++ make an op.
//
//mpi:extension
func mpiOpCreateX(function, destructor address, commutes bool, state address) abi.Handle {
	h := mpiOpCreate(function, commutes)
	o := ops.get(h)
	if o.state = &state; destructor != 0 {
		// A reduction may go on after MPI_Op_free.
		runtime.AddCleanup(o, func(state address) { host.Invoke(destructor, [6]uintptr{state}) }, state)
	}
	return h
}

func mpiOpFree(h *abi.Handle) {
	if ops.get(*h).function == 0 {
		refuse(abi.ErrOp, "a predefined one cannot be freed")
	}
	ops.remove(h)
}

func mpiOpCommutative(o *op) bool { return o.commutes }

// on returns the op for the packed form of a datatype, and the bytes of what it takes as an element.
func (o *op) on(t *datatype) (kernel *coll.Op, size int) {
	if o.function == 0 && t.Size == 0 {
		t = datatypes.get(abi.Byte)
		return t.unit.packed[reduce.BitOr], 1 // there is nothing to combine
	}
	if o.function == 0 {
		if t.unit == nil || o.builtin >= reduce.Ops || t.unit.packed[o.builtin] == nil {
			o.refuse(t)
		}
		return t.unit.packed[o.builtin], t.unit.Size
	}
	if t.Size > math.MaxInt32 {
		refuse(abi.ErrType, "an element of a reduction has %d bytes, and may have %d", t.Size, math.MaxInt32)
	}
	bound := o.last.Load()
	if bound == nil || bound.to != t {
		bound = &boundOp{coll.Op{User: true, Name: "MPI_Op_create", Combine: func(dst, a, b []byte) { o.combine(t, dst, a, b) }}, t}
		o.last.Store(bound)
	}
	return &bound.Op, max(t.Size, 1)
}

func (o *op) refuse(t *datatype) {
	name := "a datatype of several kinds"
	if t.unit != nil {
		name = t.unit.name
	}
	refuse(abi.ErrOp, "%v does not apply to %s here", o.builtin, name)
}

// maxAlignment is the most that a type of C needs.
const maxAlignment = 16

// combine gives the program's function the elements as its datatype lays them out.
func (o *op) combine(t *datatype, dst, a, b []byte) {
	for most := math.MaxInt32 * t.Size; len(dst) > most; dst, a, b = dst[most:], a[most:], b[most:] {
		o.combine(t, dst[:most], a[:most], b[:most])
	}
	if len(dst) == 0 {
		return
	}
	var pins runtime.Pinner
	defer pins.Unpin()
	n := len(dst) / t.Size
	call := func(in, inOut address) {
		if o.state == nil {
			host.Invoke(o.function, [6]uintptr{in, inOut, pinned(&pins, new(n)), pinned(&pins, new(t.handle))})
		} else {
			host.Invoke(o.function, [6]uintptr{in, inOut, uintptr(n), uintptr(t.handle), *o.state})
			runtime.KeepAlive(o)
		}
	}
	if aligned := address(min(t.Size&-t.Size, maxAlignment)); t.IsRun(2) && t.True.Lower == 0 && (startOf(a)|startOf(dst))%aligned == 0 {
		if &dst[0] == &a[0] {
			a = slices.Clone(a)
		}
		copy(dst, b)
		call(pinned(&pins, &a[0]), pinned(&pins, &dst[0]))
		return
	}
	laidOut := func(packed []byte) buffer {
		// The function may copy whole structs, with their padding.
		lower := (min(t.Span(n).Lower, t.Bounds.Lower)) &^ (maxAlignment - 1)
		upper := max(t.Span(n).Upper, t.Bounds.Lower+n*t.Extent())
		room := make([]byte, upper-lower+maxAlignment)
		b := buffer{(pinned(&pins, &room[0])+maxAlignment-1)&^(maxAlignment-1) - address(lower), n, t}
		b.unpack(packed)
		return b
	}
	result := laidOut(b)
	call(laidOut(a).at, result.at)
	result.view().Pack(dst, 0)
}

func mpiReduceLocal(in address, inOut buffer, o *op) {
	kernel, _ := o.on(inOut.datatype)
	if result := inOut.packed(); len(result) > 0 {
		kernel.Combine(result, buffer{in, inOut.count, inOut.datatype}.packed(), result)
		inOut.unpack(result)
	}
}
