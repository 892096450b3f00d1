package mpi

import (
	"cmp"
	"fmt"
	"reflect"

	"github.com/rankwire/rankwire/internal/rank/comm"
)

// In the value forms, a value without pointers travels as one element, and any other is
// encoded as for SendValue. A rank that cannot encode its value still takes part, with
// no bytes, so that the others get an error and do not wait for ever.

// BcastValue returns the root's v on every rank. Its type is any that SendValue takes.
func BcastValue[T any](c *Comm, v T, root int) (T, error) {
	p := plan{Name: "BcastValue", Shape: comm.Shape{Root: root}}
	var zero T
	plain, err := valueElement[T](c, &p)
	if err == nil {
		err = c.checkRank("root", root)
	}
	switch {
	case err != nil:
		return zero, c.run(&p, err)
	case plain:
		one := []T{v}
		if err := c.run(&p, planBcast(c, &p, one, root)); err != nil {
			return zero, err
		}
		return one[0], nil
	}
	var own encoded
	if c.rank == root {
		own = encodeAll(c, v)
	}
	p.Src = own.data
	data, err := c.core.Bcastv(c.ctx, &p)
	switch {
	case err != nil:
		return zero, c.explain(p.Name, err)
	case own.err != nil:
		return zero, c.fail(p.Name, own.err)
	case c.rank == root:
		return v, nil
	}
	return decodeFrom[T](c, &p, data, root)
}

// GatherValues returns every rank's v on the root, in rank order, and nil on the others.
func GatherValues[T any](c *Comm, v T, root int) ([]T, error) {
	p := plan{Name: "GatherValues", Shape: comm.Shape{Root: root}}
	if err := c.checkRank("root", root); err != nil {
		return nil, c.run(&p, err)
	}
	return gatherValues(c, &p, v)
}

// AllgatherValues is GatherValues to every rank.
func AllgatherValues[T any](c *Comm, v T) ([]T, error) {
	p := plan{Name: "AllgatherValues", Shape: comm.Shape{Root: ProcNull}}
	return gatherValues(c, &p, v)
}

func gatherValues[T any](c *Comm, p *plan, v T) ([]T, error) {
	plain, err := valueElement[T](c, p)
	if err != nil {
		return nil, c.run(p, err)
	}
	var all []T
	if p.Root == ProcNull || p.Root == c.rank {
		all = make([]T, c.size)
	}
	if plain {
		if p.Root == ProcNull {
			err = planAllgather(c, p, all, []T{v})
		} else {
			err = planGather(c, p, all, []T{v}, p.Root)
		}
		if err := c.run(p, err); err != nil {
			return nil, err
		}
		return all, nil
	}
	own := encodeAll(c, v)
	data, counts, err := gatherv(c, p, nil, own.data)
	return decodeAll(c, p, all, data, counts, cmp.Or(err, c.fail(p.Name, own.err)))
}

// ScatterValues returns the root's values[i] on rank i. The others' values may be nil.
func ScatterValues[T any](c *Comm, values []T, root int) (T, error) {
	p := plan{Name: "ScatterValues", Shape: comm.Shape{Root: root}}
	var zero T
	plain, err := valueElement[T](c, &p)
	if err == nil {
		err = c.checkRank("root", root)
	}
	if !c.is(root) {
		values = nil
	} else if err == nil && len(values) != c.size {
		err = invalid("values has %d entries, and must have one for each of %d ranks", len(values), c.size)
	}
	switch {
	case err != nil:
		return zero, c.run(&p, err)
	case plain:
		one := make([]T, 1)
		if err := c.run(&p, planScatter(c, &p, one, values, root)); err != nil {
			return zero, err
		}
		return one[0], nil
	}
	own := encodeAll(c, values...)
	switch data, err := scatterv(c, &p, nil, own.data, own.counts); {
	case err != nil:
		return zero, err
	case own.err != nil:
		return zero, c.fail(p.Name, own.err)
	default:
		return decodeFrom[T](c, &p, data, root)
	}
}

// AlltoallValues sends values[i] to rank i, and returns those that came, in rank order.
func AlltoallValues[T any](c *Comm, values []T) ([]T, error) {
	p := plan{Name: "AlltoallValues", Shape: comm.Shape{Root: ProcNull}}
	plain, err := valueElement[T](c, &p)
	if err == nil && len(values) != c.size {
		err = invalid("values has %d entries, and must have one for each of %d ranks", len(values), c.size)
	}
	if err != nil {
		return nil, c.run(&p, err)
	}
	all := make([]T, c.size)
	if plain {
		if err := c.run(&p, planAlltoall(c, &p, all, values)); err != nil {
			return nil, err
		}
		return all, nil
	}
	own := encodeAll(c, values...)
	data, counts, err := alltoallv(c, &p, nil, own.data, own.counts)
	return decodeAll(c, &p, all, data, counts, cmp.Or(err, c.fail(p.Name, own.err)))
}

// decodeAll fills all with a value from each rank, unless there is an error already.
func decodeAll[T any](c *Comm, p *plan, all []T, data []byte, counts []int, err error) ([]T, error) {
	for rank := 0; rank < len(all) && err == nil; rank++ {
		all[rank], err = decodeFrom[T](c, p, data[:counts[rank]], rank)
		data = data[counts[rank]:]
	}
	if err != nil {
		return nil, err
	}
	return all, nil
}

// valueElement finds what a T travels as, and reports whether that is itself.
func valueElement[T any](c *Comm, p *plan) (plain bool, err error) {
	if p.Element, err = elementOf[T](c); err == nil {
		return true, nil
	}
	p.Element, err = c.encodedElement(reflect.TypeFor[T]())
	return false, err
}

// encoded is a run of values. If one fails, all are empty.
type encoded struct {
	data   []byte
	counts []int
	err    error
}

func encodeAll[T any](c *Comm, values ...T) encoded {
	all := encoded{counts: make([]int, len(values))}
	for i, v := range values {
		b, err := encodeValue(c, v)
		if err != nil {
			return encoded{counts: make([]int, len(values)), err: err}
		}
		all.data, all.counts[i] = append(all.data, b.Data...), len(b.Data)
	}
	return all
}

func decodeFrom[T any](c *Comm, p *plan, data []byte, rank int) (v T, err error) {
	if len(data) == 0 {
		err = invalid("rank %d could not encode its value", rank)
	} else if v, err = decodeValue[T](data); err != nil {
		err = fmt.Errorf("from rank %d: %w", rank, err)
	}
	return v, c.fail(p.Name, err)
}
