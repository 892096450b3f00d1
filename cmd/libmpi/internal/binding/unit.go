package binding

import (
	"cmp"
	"math"
	"reflect"
	"runtime"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/cmd/libmpi/internal/typemap"
	"github.com/rankwire/rankwire/internal/rank/coll"
	"github.com/rankwire/rankwire/internal/rank/reduce"
)

// unit is a predefined datatype with the kernels of the predefined ops. One that does not fit it is nil.
type unit struct {
	*typemap.Map
	name     string
	kind     uint8 // names it in an access to a window
	packed   [reduce.Ops]*coll.Op
	inMemory [reduce.Ops]reduce.Func // a pair may have a gap there
}

// units has each at its kind. Kind 0 is none.
var units = []*unit{nil}

func unitOf(m *typemap.Map) *unit {
	for _, u := range units[1:] {
		if u.Map == m.Unit {
			return u
		}
	}
	return nil
}

func newUnit(name string, m *typemap.Map) *unit {
	u := &unit{Map: m, name: name, kind: uint8(len(units))}
	for op := range reduce.Ops {
		// Those that the core lacks run as the program's do: without the lock, and on whole elements.
		own := func(combine reduce.Func) *coll.Op {
			return &coll.Op{Combine: combine, User: true, ID: uint8(op) + 1, Name: op.String()}
		}
		switch isPair, locates := m.Number == nil, op == reduce.MinLoc || op == reduce.MaxLoc; {
		case isPair != locates:
		case isPair:
			u.packed[op] = own(locate(op, m, m.Parts[0].Of.Size))
			u.inMemory[op] = locate(op, m, m.Parts[1].Offset)
		case m.Number.Kind == abi.LongDouble && op <= reduce.Max, m.Number.Kind == abi.LongDoubleComplex && op <= reduce.Prod:
			u.inMemory[op] = func(dst, a, b []byte) { host.CombineLongDoubles(op, m.Number.Kind != abi.LongDouble, dst, a, b) }
			u.packed[op] = own(u.inMemory[op])
		default:
			if u.packed[op] = coll.Builtin(op, goKind(m.Number.Kind)); u.packed[op] != nil {
				u.inMemory[op] = u.packed[op].Combine
			}
		}
	}
	units = append(units, u)
	return u
}

func goKind(kind reflect.Kind) reflect.Kind {
	switch {
	case kind != abi.Char:
		return kind
	case runtime.GOARCH == "amd64":
		return reflect.Int8
	}
	return reflect.Uint8
}

// locate is the kernel of MinLoc or MaxLoc, for pairs whose index is at an offset.
func locate(op reduce.Op, pair *typemap.Map, offset int) reduce.Func {
	value, index, size := pair.Parts[0].Of.Number.Kind, pair.Parts[1].Of.Number.Kind, offset+pair.Parts[1].Of.Size
	return func(dst, a, b []byte) {
		for ; len(dst) > 0; dst, a, b = dst[size:], a[size:], b[size:] {
			order := compare(value, a, b)
			if op == reduce.MaxLoc {
				order = -order
			}
			if cmp.Or(order, compare(index, a[offset:], b[offset:])) <= 0 {
				copy(dst[:size], a)
			} else {
				copy(dst[:size], b)
			}
		}
	}
}

// compare takes the first number of each.
func compare(kind reflect.Kind, a, b []byte) int {
	switch kind {
	case reflect.Int16:
		return cmp.Compare(int16(le.Uint16(a)), int16(le.Uint16(b)))
	case reflect.Int32:
		return cmp.Compare(int32(le.Uint32(a)), int32(le.Uint32(b)))
	case reflect.Int64:
		return cmp.Compare(int64(le.Uint64(a)), int64(le.Uint64(b)))
	case reflect.Float32:
		return cmp.Compare(math.Float32frombits(le.Uint32(a)), math.Float32frombits(le.Uint32(b)))
	case reflect.Float64:
		return cmp.Compare(math.Float64frombits(le.Uint64(a)), math.Float64frombits(le.Uint64(b)))
	}
	return host.CompareLongDoubles(a, b)
}

// windowKernel is that of rma.Mixed.
func windowKernel(kind uint8, op reduce.Op) (size int, combine reduce.Func) {
	switch {
	case kind == 0 || int(kind) >= len(units):
		return 0, nil
	case op == reduce.Replace:
		combine, _ = reduce.ForWindow(op, nil) // it fits any type
	case op < reduce.Ops:
		combine = units[kind].inMemory[op]
	}
	return units[kind].True.Length(), combine
}
