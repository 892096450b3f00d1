// Package reduce combines arrays element by element, for the reducing collectives.
//
// Every kernel gives the same bits on every CPU, and with its operands in either
// order, so that ranks always agree. Processors differ in which NaN an operation
// yields, so every NaN that a kernel writes is the one with all bits set.
package reduce

import (
	"fmt"
	"reflect"
)

//go:generate go run -C gen . -out ../kernels_amd64.s -stubs ../kernels_amd64.go -pkg reduce

// Op is a predefined reduction.
type Op uint8

// Min and Max follow Go's builtins: a NaN wins, and -0 is less than +0. So do
// MinLoc and MaxLoc, which give a tie to the lower index. The logical ops take any
// integer but 0 as true, and yield 0 or 1. Integer arithmetic wraps around.
const (
	Sum Op = iota
	Prod
	Min
	Max
	LogicalAnd
	LogicalOr
	LogicalXor
	BitAnd
	BitOr
	BitXor
	MinLoc
	MaxLoc
	Ops // how many there are
)

// Replace and NoOp keep one operand. They fit any type, and only windows take them.
const (
	Replace Op = 128 + iota
	NoOp
)

// OnlyForWindows reports whether op is no reduction, since it drops an operand.
func (op Op) OnlyForWindows() bool { return op == Replace || op == NoOp }

// Kinds follows the last kind of number.
const Kinds = reflect.Complex128 + 1

func (op Op) String() string {
	switch {
	case op == Replace:
		return "Replace"
	case op == NoOp:
		return "NoOp"
	case op >= Ops:
		return fmt.Sprintf("Op(%d)", uint8(op))
	}
	return [...]string{
		"Sum", "Prod", "Min", "Max", "LogicalAnd", "LogicalOr", "LogicalXor",
		"BitAnd", "BitOr", "BitXor", "MinLoc", "MaxLoc",
	}[op]
}

// domain describes the types that op fits.
func (op Op) domain() string {
	switch op {
	case Sum, Prod:
		return "an integer, floating-point or complex type"
	case Min, Max:
		return "an integer or floating-point type"
	case LogicalAnd, LogicalOr, LogicalXor:
		return "a boolean or integer type"
	case BitAnd, BitOr, BitXor:
		return "an integer type"
	default:
		return "a struct of an integer or floating-point value and then an int index"
	}
}

// Func sets dst[i] = a[i] op b[i]. The three have the same length, which is a
// whole number of elements, and any alignment. dst may be exactly a or exactly b,
// but must not overlap them otherwise.
type Func = func(dst, a, b []byte)

// table holds a kernel for each op and kind of element that fit. For MinLoc and
// MaxLoc, the kind is that of the value.
type table [Ops][Kinds]Func

// fastest is this CPU's table. It never changes.
var fastest = supported()[0].table()

// instructionSet is one way to fill a table.
type instructionSet struct {
	name  string
	table func() *table
}

// Kernel returns that of op for a kind of number, or nil.
func Kernel(op Op, kind reflect.Kind) Func { return fastest[op][kind] }

// For returns the kernel of op for elements of type t.
func For(op Op, t reflect.Type) (Func, error) { return fastest.find(op, t) }

// ForWindow is For with Replace too, which keeps b. NoOp needs no kernel.
func ForWindow(op Op, t reflect.Type) (Func, error) {
	if op == Replace {
		return func(dst, _, b []byte) { copy(dst, b) }, nil
	}
	return For(op, t)
}

func (tb *table) find(op Op, t reflect.Type) (Func, error) {
	if op.OnlyForWindows() {
		return nil, fmt.Errorf("%v is only for windows, and a collective cannot reduce by it", op)
	}
	if op >= Ops {
		return nil, fmt.Errorf("%v is not a reduction", op)
	}
	if kind := KindOf(op, t); kind <= reflect.Complex128 && tb[op][kind] != nil {
		return tb[op][kind], nil
	}
	return nil, fmt.Errorf("%v does not apply to %v: it needs %s", op, t, op.domain())
}

// KindOf returns the kind that picks op's kernel for elements of type t. An array is combined number by number.
func KindOf(op Op, t reflect.Type) reflect.Kind {
	switch {
	case t == nil:
		return reflect.Invalid
	case t.Kind() == reflect.Array:
		return KindOf(op, t.Elem())
	case op != MinLoc && op != MaxLoc:
		return t.Kind()
	case t.Kind() == reflect.Struct && t.NumField() == 2 && t.Field(1).Type.Kind() == reflect.Int:
		return t.Field(0).Type.Kind()
	}
	return reflect.Invalid
}
