package binding

import (
	"reflect"
	"slices"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/internal/rank/view"
)

// reduces plans the input: n elements like those of result, which hold them if they are in place.
func (k *collective) reduces(o *op, from address, n int, result buffer) {
	kernel, size := o.on(result.datatype)
	k.shows(o, result.datatype)
	if from == abi.InPlace {
		from = result.at
	}
	k.Op, k.Element, k.Bytes = kernel, element.Type{Signature: result.Signature, Size: uint32(size)}, result.size()
	if u := result.unit; u != nil && u.Number != nil && u.Number.Kind == abi.Char && goKind(abi.Char) == reflect.Int8 {
		k.Element.Signature = element.Signature(reflect.Int8) // it must not be combined with Go's bytes, which have no sign
	}
	k.Src = buffer{from, n, result.datatype}.packed()
}

func (k *collective) shows(o *op, t *datatype) {
	if o.function != 0 {
		k.shown = t
	}
}

func planReduce(k *collective, from address, result data, o *op, root int, c *communicator) {
	if k.on(c, comm.Reduce) {
		k.toRoot(root, data{from, result.count, result.datatype}, func(int) []view.Bytes { return k.folds(o, result.buffer(), 0, result.count) })
		return
	}
	b := result.buffer()
	if k.rootedAt(root) {
		k.Dst = k.output(b)
	} else {
		b.at = abi.InPlace // so that it is refused as the input
	}
	k.reduces(o, from, b.count, b)
}

func planAllreduce(k *collective, from address, result buffer, o *op, c *communicator) {
	if k.on(c, comm.Allreduce) {
		k.reducesAcross(o, from, result, 0, result.count)
		return
	}
	k.reduces(o, from, result.count, result)
	k.Dst = k.output(result)
}

func planScan(k *collective, from address, result buffer, o *op, c *communicator) {
	k.on(c.mustBeIntra(), comm.Scan)
	k.reduces(o, from, result.count, result)
	k.Dst = k.output(result)
}

func planExscan(k *collective, from address, result buffer, o *op, c *communicator) {
	k.on(c.mustBeIntra(), comm.Exscan)
	if k.reduces(o, from, result.count, result); c.rank == 0 {
		k.Dst = make([]byte, result.size()) // its result need not exist
	} else {
		k.Dst = k.output(result)
	}
}

// nameAs gives a call the name that it has in package mpi, since a checked job compares those.
func (k *collective) nameAs(blocking, nonblocking string) {
	if k.Name[0] == 'I' {
		k.Name = nonblocking
	} else {
		k.Name = blocking
	}
}

func planReduceScatterBlock(k *collective, from address, result buffer, o *op, c *communicator) {
	if k.nameAs("ReduceScatter", "IreduceScatter"); k.on(c, comm.ReduceScatter) {
		k.reducesAcross(o, from, result, c.rank*result.count, c.size*result.count)
		return
	}
	k.reduces(o, from, c.size*result.count, result)
	k.Dst = k.output(result)
}

func planReduceScatter(k *collective, from, to address, shares counts, t abi.Handle, o *op, c *communicator) {
	all := shares.read(c.size)
	result, before, total := data{to, all[c.rank], t}.buffer(), 0, 0
	for rank, n := range all {
		if rank == c.rank {
			before = total
		}
		total += nonNegative(n, "a count")
	}
	if k.nameAs("ReduceScatterv", "IreduceScatterv"); k.on(c, comm.ReduceScatter) {
		k.reducesAcross(o, from, result, before, total)
		return
	}
	k.reduces(o, from, total, result)
	for rank := range all {
		all[rank] *= result.Size / int(k.Element.Size)
	}
	k.Dst, k.Irregular = k.output(result), &comm.Irregular{SrcCounts: all}
}

// reducesAcross sends total elements to each rank of the other group. Of those that come, the result has a part.
func (k *collective) reducesAcross(o *op, from address, result buffer, first, total int) {
	k.across(k.folds(o, result, first, total), toAll(buffer{from, total, result.datatype}, k.c.peers))
}

// folds returns room for the elements of each rank of the other group, and plans their reduction.
func (k *collective) folds(o *op, result buffer, first, total int) []view.Bytes {
	kernel, _ := o.on(result.datatype)
	k.shows(o, result.datatype)
	all, to := make([]view.Bytes, k.c.peers), result.view()
	for i := range all {
		all[i].Data = make([]byte, total*result.Size)
	}
	part := func(v view.Bytes) []byte { return v.Data[first*result.Size:][:result.size()] }
	k.after = append(k.after, func() {
		sum := part(all[len(all)-1])
		for _, earlier := range slices.Backward(all[:len(all)-1]) {
			kernel.Combine(sum, part(earlier), sum)
		}
		to.Unpack(sum, 0)
	})
	return all
}
