package coll

import (
	"reflect"

	"github.com/rankwire/rankwire/internal/rank/reduce"
)

// Op is a reduction. It never changes, so its address tells it from others.
type Op struct {
	// Combine computes dst = a op b, where dst may be a or b.
	Combine func(dst, a, b []byte)
	// User marks the program's own code, which may not commute.
	User bool
	// ID tells ops apart, so that ranks which disagree find out.
	ID uint8
	// Name is for reports.
	Name string
}

// builtins has an op for each kernel. It never changes.
var builtins = func() (all [reduce.Ops][reduce.Kinds]*Op) {
	for op := range reduce.Ops {
		for kind := range reduce.Kinds {
			if combine := reduce.Kernel(op, kind); combine != nil {
				all[op][kind] = &Op{Combine: combine, ID: uint8(op) + 1, Name: op.String()}
			}
		}
	}
	return all
}()

// Builtin returns op for elements of a kind, as reduce.KindOf gives it, or nil if it does not fit them.
func Builtin(op reduce.Op, kind reflect.Kind) *Op {
	if op >= reduce.Ops || kind >= reduce.Kinds {
		return nil
	}
	return builtins[op][kind]
}
