package mpi

import (
	"cmp"
	"fmt"

	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/internal/rank/value"
)

// In the value forms, a value without pointers travels as one element, and any other is
// encoded as for SendValue. A rank that cannot encode its value still takes part, with
// no bytes, so that the others get an error and do not wait for ever.

// BcastValue returns the root's v on every rank. Its type is any that SendValue takes.
func BcastValue[T any](c *Comm, v T, root int) (T, error) {
	p := plan{Name: "BcastValue", Shape: comm.Shape{Root: root}}
	var zero T
	e, codec, err := valueElement[T](c)
	p.Element = e
	if err == nil {
		err = c.checkRank("root", root)
	}
	switch {
	case err != nil:
		return zero, c.run(&p, err)
	case codec == nil:
		one := []T{v}
		if err := c.runAs(e, &p, planBcast(c, &p, one, root)); err != nil {
			return zero, err
		}
		return one[0], nil
	}
	var own encoded
	if c.rank == root {
		own = encodeAll(codec, v)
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
	return decodeFrom(c, &p, codec, data, root)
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
	e, codec, err := valueElement[T](c)
	p.Element = e
	if err != nil {
		return nil, c.run(p, err)
	}
	var all []T
	if p.Root == ProcNull || p.Root == c.rank {
		all = make([]T, c.size)
	}
	if codec == nil {
		if p.Root == ProcNull {
			err = planAllgather(c, p, all, []T{v})
		} else {
			err = planGather(c, p, all, []T{v}, p.Root)
		}
		if err := c.runAs(e, p, err); err != nil {
			return nil, err
		}
		return all, nil
	}
	own := encodeAll(codec, v)
	data, counts, err := gatherv(c, p, nil, own.data)
	return decodeAll(c, p, codec, all, data, counts, cmp.Or(err, c.fail(p.Name, own.err)))
}

// ScatterValues returns the root's values[i] on rank i. The others' values may be nil.
func ScatterValues[T any](c *Comm, values []T, root int) (T, error) {
	p := plan{Name: "ScatterValues", Shape: comm.Shape{Root: root}}
	var zero T
	e, codec, err := valueElement[T](c)
	p.Element = e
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
	case codec == nil:
		one := make([]T, 1)
		if err := c.runAs(e, &p, planScatter(c, &p, one, values, root)); err != nil {
			return zero, err
		}
		return one[0], nil
	}
	own := encodeAll(codec, values...)
	switch data, err := scatterv(c, &p, nil, own.data, own.counts); {
	case err != nil:
		return zero, err
	case own.err != nil:
		return zero, c.fail(p.Name, own.err)
	default:
		return decodeFrom(c, &p, codec, data, root)
	}
}

// AlltoallValues sends values[i] to rank i, and returns those that came, in rank order.
func AlltoallValues[T any](c *Comm, values []T) ([]T, error) {
	p := plan{Name: "AlltoallValues", Shape: comm.Shape{Root: ProcNull}}
	e, codec, err := valueElement[T](c)
	p.Element = e
	if err == nil && len(values) != c.size {
		err = invalid("values has %d entries, and must have one for each of %d ranks", len(values), c.size)
	}
	if err != nil {
		return nil, c.run(&p, err)
	}
	all := make([]T, c.size)
	if codec == nil {
		if err := c.runAs(e, &p, planAlltoall(c, &p, all, values)); err != nil {
			return nil, err
		}
		return all, nil
	}
	own := encodeAll(codec, values...)
	data, counts, err := alltoallv(c, &p, nil, own.data, own.counts)
	return decodeAll(c, &p, codec, all, data, counts, cmp.Or(err, c.fail(p.Name, own.err)))
}

// decodeAll fills all with a value from each rank, unless there is an error already.
func decodeAll[T any](c *Comm, p *plan, codec *value.Codec[T], all []T, data []byte, counts []int, err error) ([]T, error) {
	for rank := 0; rank < len(all) && err == nil; rank++ {
		all[rank], err = decodeFrom(c, p, codec, data[:counts[rank]], rank)
		data = data[counts[rank]:]
	}
	if err != nil {
		return nil, err
	}
	return all, nil
}

// runAs is run with e for the element, which a plan function has set to that of a slice.
func (c *Comm) runAs(e element.Type, p *plan, err error) error {
	p.Element = e
	return c.run(p, err)
}

// encoded is a run of values. If one fails, all are empty.
type encoded struct {
	data   []byte
	counts []int
	err    error
}

func encodeAll[T any](codec *value.Codec[T], values ...T) encoded {
	all := encoded{counts: make([]int, len(values))}
	for i, v := range values {
		data, err := codec.Append(all.data, v)
		if err != nil {
			return encoded{counts: make([]int, len(values)), err: err}
		}
		all.data, all.counts[i] = data, len(data)-len(all.data)
	}
	return all
}

func decodeFrom[T any](c *Comm, p *plan, codec *value.Codec[T], data []byte, rank int) (v T, err error) {
	if len(data) == 0 {
		err = invalid("rank %d could not encode its value", rank)
	} else if v, err = codec.Decode(data); err != nil {
		err = fmt.Errorf("from rank %d: %w", rank, err)
	}
	return v, c.fail(p.Name, err)
}
