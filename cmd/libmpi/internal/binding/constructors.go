package binding

import (
	"slices"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/cmd/libmpi/internal/typemap"
)

// derive registers a datatype that is made of t.
func (t *datatype) derive(m *typemap.Map, combiner abi.Combiner, addresses []int, integers ...[]int) abi.Handle {
	return newDatatype(m, contents{combiner, slices.Concat(integers...), addresses, []*datatype{t}}).handle
}

// repeats returns how many copies of t a datatype is to have, if its size and its extent allow that.
func (t *datatype) repeats(n int) int {
	if nonNegative(n, "a length") > 1 {
		product(n, max(t.Size, t.Extent(), -t.Extent()))
	}
	return n
}

func (t *datatype) strided(n, length, stride int) *typemap.Map {
	t.repeats(product(nonNegative(n, "the count"), nonNegative(length, "the length")))
	product(max(n-1, 0)*flag(length > 0), stride)
	return typemap.New(typemap.Part{Count: n, Stride: stride, Length: length, Of: t.Map})
}

// indexed takes the bytes that a displacement counts in.
func (t *datatype) indexed(lengths, displacements []int, unit int) *typemap.Map {
	parts := make([]typemap.Part, len(lengths))
	for i, length := range lengths {
		// The displacement of an empty block may be anything.
		parts[i] = typemap.Block(product(displacements[i], unit*flag(length > 0)), t.repeats(length), t.Map)
	}
	return typemap.New(parts...)
}

func mpiTypeContiguous(n count, t *datatype) abi.Handle {
	return t.derive(t.strided(1, n, 0), abi.Contiguous, nil, []int{n})
}

func mpiTypeVector(n, length, stride count, t *datatype) abi.Handle {
	return t.derive(t.strided(n, length, product(stride, t.Extent()*flag(n > 1 && length > 0))), abi.Vector, nil, []int{n, length, stride})
}

//mpi:also Type_hvector
func mpiTypeCreateHvector(n, length count, stride aint, t *datatype) abi.Handle {
	return t.derive(t.strided(n, length, stride), abi.Hvector, []int{stride}, []int{n, length})
}

func mpiTypeIndexed(n count, lengths, displacements counts, t *datatype) abi.Handle {
	l, d := lengths.read(n), displacements.read(n)
	return t.derive(t.indexed(l, d, t.Extent()), abi.Indexed, nil, []int{n}, l, d)
}

//mpi:also Type_hindexed
func mpiTypeCreateHindexed(n count, lengths counts, displacements aints, t *datatype) abi.Handle {
	l, d := lengths.read(n), displacements.read(n)
	return t.derive(t.indexed(l, d, 1), abi.Hindexed, d, []int{n}, l)
}

func mpiTypeCreateIndexedBlock(n, length count, displacements counts, t *datatype) abi.Handle {
	d := displacements.read(n)
	return t.derive(t.indexed(slices.Repeat([]int{length}, n), d, t.Extent()), abi.IndexedBlock, nil, []int{n, length}, d)
}

func mpiTypeCreateHindexedBlock(n, length count, displacements aints, t *datatype) abi.Handle {
	d := displacements.read(n)
	return t.derive(t.indexed(slices.Repeat([]int{length}, n), d, 1), abi.HindexedBlock, d, []int{n, length})
}

//mpi:also Type_struct
func mpiTypeCreateStruct(n count, lengths counts, displacements aints, types array[abi.Handle]) abi.Handle {
	made := contents{abi.Struct, append([]int{n}, lengths.read(n)...), displacements.read(n), nil}
	parts := make([]typemap.Part, n)
	for i, h := range types.slice(n) {
		made.types = append(made.types, datatypes.get(h))
		parts[i] = typemap.Block(made.addresses[i], made.types[i].repeats(made.ints[1+i]), made.types[i].Map)
	}
	return newDatatype(typemap.Struct(parts...), made).handle
}

//mpi:also Type_create_resized_c
func mpiTypeCreateResized(t *datatype, lower, extent aint) abi.Handle {
	return t.derive(t.Resized(lower, extent), abi.Resized, []int{lower, extent})
}

func (t *datatype) array(axes []typemap.Axis, order int) *typemap.Map {
	switch order {
	case abi.OrderC:
		slices.Reverse(axes)
	case abi.OrderFortran:
	default:
		refuse(abi.ErrArg, "the order is %d, and must be MPI_ORDER_C or MPI_ORDER_FORTRAN", order)
	}
	whole := 1
	for _, a := range axes {
		whole = t.repeats(product(whole, a.Size))
	}
	return typemap.Array(t.Map, axes)
}

func mpiTypeCreateSubarray(n int, wholeSizes, partSizes, partStarts counts, order int, t *datatype) abi.Handle {
	sizes, lengths, starts := wholeSizes.read(n), partSizes.read(n), partStarts.read(n)
	axes := make([]typemap.Axis, n)
	for i, size := range sizes {
		if lengths[i] < 0 || starts[i] < 0 || starts[i]+lengths[i] > size {
			refuse(abi.ErrArg, "the sizes %v from %v on leave the array %v", lengths, starts, sizes)
		}
		axes[i] = typemap.Axis{Size: size, Start: starts[i], Length: lengths[i], Period: size}
	}
	return t.derive(t.array(axes, order), abi.Subarray, nil, []int{n}, sizes, lengths, starts, []int{order})
}

func mpiTypeCreateDarray(ranks, rank, n int, wholeSizes counts, distributions, arguments, gridSizes ints, order int, t *datatype) abi.Handle {
	sizes, kinds, lengths, grid := wholeSizes.read(n), distributions.read(n), arguments.read(n), topology{dims: gridSizes.read(n)}
	if nodesOf(grid.dims) != ranks || uint(rank) >= uint(ranks) {
		refuse(abi.ErrArg, "rank %d of %d does not fit the grid %v", rank, ranks, grid.dims)
	}
	axes := make([]typemap.Axis, n)
	for i, coord := range grid.coordinates(rank) {
		length := blockLength(kinds[i], lengths[i], nonNegative(sizes[i], "a size"), grid.dims[i])
		axes[i] = typemap.Axis{Size: sizes[i], Start: coord * length, Length: length, Period: length * grid.dims[i]}
	}
	return t.derive(t.array(axes, order), abi.Darray, nil, []int{ranks, rank, n}, sizes, kinds, lengths, grid.dims, []int{order})
}

// blockLength returns that of a dimension of a distributed array.
func blockLength(distribution, length, size, ranks int) int {
	switch {
	case distribution == abi.DistributeNone && ranks == 1:
		return size
	case distribution == abi.DistributeBlock && length == abi.DistributeDefault:
		return (size + ranks - 1) / ranks
	case distribution == abi.DistributeCyclic && length == abi.DistributeDefault:
		return 1
	case length < 1 || distribution != abi.DistributeCyclic && (distribution != abi.DistributeBlock || length*ranks < size):
		refuse(abi.ErrArg, "distribution %d with blocks of %d cannot spread %d elements over %d ranks", distribution, length, size, ranks)
	}
	return length
}
