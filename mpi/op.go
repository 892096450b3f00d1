package mpi

import (
	"reflect"
	"unsafe"

	"github.com/rankwire/rankwire/internal/rank/coll"
	"github.com/rankwire/rankwire/internal/rank/reduce"
)

// Op is a reduction, which combines the ranks' buffers element by element.
type Op struct {
	builtin reduce.Op // plus 1, so that the zero Op is none
	user    *userOp
}

type userOp struct {
	element reflect.Type
	kernel  coll.Op
}

// The built-in ops. Each also applies to arrays of its types, such as [3]float64, number by number.
// One that does not fit the element's type gives ErrInvalid.
var (
	// Sum and Prod are for integers, which wrap around, floats and complex numbers.
	Sum  = builtin(reduce.Sum)
	Prod = builtin(reduce.Prod)

	// Min and Max are for integers and floats. As in Go, a NaN wins, and -0 is less than +0.
	Min = builtin(reduce.Min)
	Max = builtin(reduce.Max)

	// LogicalAnd, LogicalOr and LogicalXor are for bools, and for integers, where they yield 0 or 1.
	// A lone operand, as in a communicator of one, is left as it is.
	LogicalAnd = builtin(reduce.LogicalAnd)
	LogicalOr  = builtin(reduce.LogicalOr)
	LogicalXor = builtin(reduce.LogicalXor)

	// BitAnd, BitOr and BitXor are for integers.
	BitAnd = builtin(reduce.BitAnd)
	BitOr  = builtin(reduce.BitOr)
	BitXor = builtin(reduce.BitXor)

	// MinLoc and MaxLoc are for a [Loc]. A tie goes to the lower index.
	MinLoc = builtin(reduce.MinLoc)
	MaxLoc = builtin(reduce.MaxLoc)

	// Replace and NoOp are for any type, but only in a [Window]: they make an atomic write and an atomic read.
	Replace = builtin(reduce.Replace)
	NoOp    = builtin(reduce.NoOp)
)

// Loc is a number and where it was found, such as a rank, for MinLoc and MaxLoc.
type Loc[T any] struct {
	Value T
	Index int
}

func builtin(op reduce.Op) Op { return Op{builtin: op + 1} }

// OpOf makes an op for elements of type T. f must be associative, and need not commute:
// a is always from lower ranks than b. It may run on any goroutine, and holds up only its
// own collective. It may send and receive, and call collectives on other communicators.
// If it panics, the collective fails.
func OpOf[T any](f func(a, b T) T) Op {
	if f == nil {
		return Op{}
	}
	t := reflect.TypeFor[T]()
	return Op{user: &userOp{t, coll.Op{User: true, Name: "OpOf[" + t.String() + "]", Combine: func(dst, a, b []byte) {
		d := fromBytes[T](dst)
		x, y := fromBytes[T](a)[:len(d)], fromBytes[T](b)[:len(d)]
		for i := range d {
			d[i] = f(x[i], y[i])
		}
	}}}}
}

// String returns the name of a built-in op, or the call that made another.
func (op Op) String() string {
	switch {
	case op.user != nil:
		return op.user.kernel.Name
	case op.builtin == 0:
		return "Op{}"
	}
	return (op.builtin - 1).String()
}

// kernel returns op's code for elements of type t.
func (op Op) kernel(t reflect.Type) (*coll.Op, error) {
	switch {
	case op.builtin != 0:
		if kernel := coll.Builtin(op.builtin-1, reduce.KindOf(op.builtin-1, t)); kernel != nil {
			return kernel, nil
		}
		_, err := reduce.For(op.builtin-1, t)
		return nil, invalid("op: %v", err)
	case op.user == nil:
		return nil, invalid("op is the zero Op: use one such as Sum, or OpOf with a function")
	case op.user.element != t:
		return nil, invalid("op: %v does not apply to %v", op, t)
	}
	return &op.user.kernel, nil
}

// fromBytes is the reverse of bytesOf, for a T that is not empty. Scratch is aligned for any type.
func fromBytes[T any](b []byte) []T {
	var zero T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b))/unsafe.Sizeof(zero))
}
