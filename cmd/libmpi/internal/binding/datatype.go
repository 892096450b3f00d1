package binding

import (
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/cmd/libmpi/internal/typemap"
)

// datatype does not change once it is committed, apart from its object.
type datatype struct {
	*typemap.Map
	committed bool
	// plain is the size of an element, if they are committed, adjacent from the buffer's address on, and not huge. Otherwise it is 0.
	plain int
	unit  *unit // or nil
	// reductions counts the nonblocking ones that will give its handle to an op. MPI_Type_free takes 1 more away.
	reductions atomic.Int32
	contents
	object
}

// contents are the arguments that have made a datatype.
type contents struct {
	combiner        abi.Combiner
	ints, addresses []int
	types           []*datatype
}

var datatypes = table[datatype]{null: abi.DatatypeNull, class: abi.ErrType}

func init() {
	named := map[string]*typemap.Map{}
	define := func(h abi.Handle, name string, m *typemap.Map) {
		t := &datatype{Map: m, contents: contents{combiner: abi.Named}, object: object{handle: h, name: name}}
		if named[name] = m; m.Size > 0 {
			t.unit = newUnit(name, m)
		}
		t.commit(true)
		datatypes.define(h, t)
	}
	for i, n := range abi.Numbers {
		define(n.Handle, n.Name, typemap.OfNumber(&abi.Numbers[i]))
	}
	for _, p := range abi.Pairs {
		define(p.Handle, p.Name, typemap.OfPair(named[p.Value], named[p.Index]))
	}
	define(abi.LB, "MPI_LB", typemap.Marker(true))
	define(abi.UB, "MPI_UB", typemap.Marker(false))
}

func newDatatype(m *typemap.Map, made contents) *datatype {
	t := &datatype{Map: m, unit: unitOf(m), contents: made}
	t.handle = datatypes.add(t)
	return t
}

// handOut returns a handle that the program must free, unless it is predefined.
func (t *datatype) handOut() abi.Handle {
	if t.combiner == abi.Named {
		return t.handle
	}
	again := newDatatype(t.Map, t.contents)
	again.commit(t.committed)
	return again.handle
}

func (t *datatype) commit(now bool) {
	if !now || t.committed {
		return
	}
	if t.committed = true; t.IsRun(2) && t.True.Lower == 0 && t.Size < 1<<31 {
		t.plain = t.Size
	}
}

func mpiTypeCommit(h *abi.Handle) { datatypes.get(*h).commit(true) }

func mpiTypeFree(h *abi.Handle) {
	t := datatypes.get(*h)
	if t.combiner == abi.Named {
		refuse(abi.ErrType, "a predefined one cannot be freed")
	}
	t.deleteAttributes()
	*h = abi.DatatypeNull
	t.release()
}

func (t *datatype) release() {
	if t.reductions.Add(-1) == -1 {
		datatypes.remove(new(t.handle))
	}
}

func mpiTypeDup(t *datatype, h *abi.Handle) {
	dup := newDatatype(t.Map, contents{combiner: abi.Dup, types: []*datatype{t}})
	dup.commit(t.committed)
	*h = dup.handle
	if code := t.copyAttributes(&dup.object); code != 0 {
		mpiTypeFree(h)
		checkCode(code)
	}
}

//mpi:constant
//mpi:wide Type_size_x
func mpiTypeSize(t *datatype) count { return t.Size }

//mpi:also Type_get_extent_x Type_get_extent_c
func mpiTypeGetExtent(t *datatype) (lower, extent aint) { return t.Bounds.Lower, t.Extent() }

//mpi:also Type_get_true_extent_x Type_get_true_extent_c
func mpiTypeGetTrueExtent(t *datatype) (lower, extent aint) { return t.True.Lower, t.True.Length() }

func mpiTypeExtent(t *datatype) aint { return t.Extent() }
func mpiTypeLb(t *datatype) aint     { return t.Bounds.Lower }
func mpiTypeUb(t *datatype) aint     { return t.Bounds.Upper }

//mpi:anytime
//mpi:also Address
func mpiGetAddress(at address) address { return at }

func mpiTypeGetEnvelope(t *datatype) (integers, addresses, types, combiner int) {
	return len(t.ints), len(t.addresses), len(t.types), int(t.combiner)
}

// mpiTypeGetEnvelopeC describes even a datatype from a _c form by ints and addresses.
func mpiTypeGetEnvelopeC(t *datatype) (integers, addresses, large, types aint, combiner int) {
	return len(t.ints), len(t.addresses), 0, len(t.types), int(t.combiner)
}

func mpiTypeGetContents(t *datatype, maxInts, maxAddresses, maxTypes int, integers ints, addresses aints, types array[abi.Handle]) {
	if t.combiner == abi.Named {
		refuse(abi.ErrType, "a predefined one has no contents")
	}
	if maxInts < len(t.ints) || maxAddresses < len(t.addresses) || maxTypes < len(t.types) {
		refuse(abi.ErrArg, "the contents need room for %d ints, %d addresses and %d datatypes", len(t.ints), len(t.addresses), len(t.types))
	}
	integers.write(t.ints, maxInts)
	addresses.write(t.addresses, maxAddresses)
	for i, part := range t.types {
		types.slice(len(t.types))[i] = part.handOut()
	}
}

func mpiTypeGetContentsC(t *datatype, maxInts, maxAddresses, _, maxTypes aint, integers ints, addresses, _ aints, types array[abi.Handle]) {
	mpiTypeGetContents(t, maxInts, maxAddresses, maxTypes, integers, addresses, types)
}

func mpiTypeMatchSize(class, size int) abi.Handle {
	kinds := map[int][]reflect.Kind{
		abi.TypeclassInteger: {reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64},
		abi.TypeclassReal:    {reflect.Float32, reflect.Float64, abi.Quad},
		abi.TypeclassComplex: {reflect.Complex64, reflect.Complex128, abi.QuadComplex},
	}[class]
	for _, n := range slices.Backward(abi.Numbers) {
		if n.Size == size && slices.Contains(kinds, n.Kind) {
			return n.Handle
		}
	}
	refuse(abi.ErrArg, "class %d has no datatype of %d bytes", class, size)
	return abi.DatatypeNull
}

func mpiTypeGetValueIndex(value, index *datatype) abi.Handle {
	for _, p := range abi.Pairs {
		if t := datatypes.get(p.Handle); t.Parts[0].Of == value.Map && t.Parts[1].Of == index.Map {
			return p.Handle
		}
	}
	return abi.DatatypeNull
}
