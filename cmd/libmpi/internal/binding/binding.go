// Package binding is MPI's C interface on the untyped core. It is plain Go: what only C can do comes from a Host.
//
// A function named mpiCommRank is the call MPI_Comm_rank, and one named planBcast is both MPI_Bcast and
// MPI_Ibcast. Package gen reads their signatures, and writes the glue. A call that fails panics with
// a *failure, which Call hands to the right error handler.
package binding

import (
	"context"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/internal/rank/reduce"
)

//go:generate go run ../gen

// Host is the C side of the process.
type Host interface {
	// Begin prepares the process for MPI_Init. Running follows it, and Finalized follows MPI_Finalize.
	Begin()
	Running()
	Finalized()
	Thread() uintptr
	// Flush writes what C's streams hold.
	Flush()
	// Invoke calls a function of the program, which takes integers and pointers.
	Invoke(function uintptr, args [6]uintptr) int32
	Malloc(size, alignment int) uintptr
	Free(memory uintptr)
	// Unweighted is the value of MPI_UNWEIGHTED.
	Unweighted() uintptr
	// CombineLongDoubles is the kernel of Sum, Prod, Min or Max.
	CombineLongDoubles(op reduce.Op, isComplex bool, dst, a, b []byte)
	CompareLongDoubles(a, b []byte) int
}

var host Host

// forever is the context of every call. The core is quickest with nil.
var forever context.Context

// Attach must precede all calls.
func Attach(h Host) { host = h }

// Args are those of a call, each widened to a word. Only as many exist as it has.
type Args [13]uintptr

type call struct {
	name string
	do   func(*Args) // nil if it is missing
	// Its errors go to the handler of an argument of this kind. Without one, argument is -1.
	kind     abi.Handle
	argument int
	anytime  bool // it needs no MPI_Init
}

// Call makes the call with an index in the table, and returns its error code.
func Call(index int, a *Args) (code int32) {
	k, returned := &calls[index], false
	defer func() {
		if !returned {
			code = k.raise(a, recover())
		}
	}()
	if k.do == nil || phase.Load() != running && !k.anytime {
		k.refuse()
	}
	k.do(a)
	returned = true
	return 0
}

func (k *call) refuse() {
	switch {
	case k.do == nil:
		refuse(abi.ErrUnsupported, "Rankwire does not have this call")
	case phase.Load() == finalized:
		refuse(abi.ErrOther, "it is called after MPI_Finalize")
	}
	refuse(abi.ErrOther, "it is called before MPI_Init")
}

func (k *call) raise(a *Args, cause any) int32 {
	f, ours := cause.(*failure)
	if !ours {
		panic(cause)
	}
	if k.do == nil && k.anytime {
		return f.codeIn(k.name) // the tools' interface has no handlers
	}
	owner := f.owner
	if owner == nil && k.argument >= 0 {
		owner = findOwner(k.kind, abi.Handle(a[k.argument]))
	}
	if owner == nil && k.kind == abi.FileNull {
		owner = &noFile
	}
	code := f.codeIn(k.name)
	owner.callHandler(code)
	return code
}
