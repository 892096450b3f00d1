package mpi

import (
	"maps"
	"reflect"
	"slices"

	"github.com/rankwire/rankwire/internal/rank/coll"
	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/pml"
)

// Part is what goes to a rank, or comes from it. The rank may be ProcNull, this rank, or the
// same as another part's; those pair off in order.
type Part[T any] struct {
	Rank int
	View View[T]
}

// HaloInit makes a persistent request, which moves all the parts each time it is started.
// The views may lie in one slice, but one that is received into must share no element with another.
//
// It is a collective, which finds out once that each part has a partner of its length and type. If
// one has none, the request has that error on every rank. A step then involves only neighbours.
func HaloInit[T any](c *Comm, recv, send []Part[T]) Request {
	p := plan{Name: "HaloInit", Shape: comm.Shape{Kind: comm.Alltoall}, Irregular: new(comm.Irregular)}
	err := unrooted[T](c, &p)
	if err == nil {
		p.Irregular.Recv, err = untyped(c, "recv", recv)
	}
	if err == nil {
		p.Irregular.Send, err = untyped(c, "send", send)
	}
	var handle pml.Handle
	if err == nil {
		handle, err = c.core.HaloInit(c.ctx, &p)
	}
	if err != nil {
		return c.refused(p.Name, c.explain(p.Name, err))
	}
	return Request{c, handle, p.Name}
}

func untyped[T any](c *Comm, name string, parts []Part[T]) ([]coll.Part, error) {
	all := make([]coll.Part, len(parts))
	for i, part := range parts {
		if part.Rank != ProcNull && uint(part.Rank) >= uint(c.size) {
			return nil, invalid("%s[%d].Rank is %d, and must be from 0 to %d, or ProcNull", name, i, part.Rank, c.size-1)
		}
		all[i] = coll.Part{Rank: part.Rank, Bytes: part.View.bytes()}
	}
	return all, nil
}

// Exchange sends each slice to the rank that is its key, and returns those that came, by their
// senders. An empty slice arrives too, and one for ProcNull is dropped. It is a collective in which no rank need know who
// will send to it, and its cost follows the number of slices, and the logarithm of that of ranks.
func Exchange[T any](c *Comm, send map[int][]T) (map[int][]T, error) {
	const name = "Exchange"
	e, err := elementOf[T](c)
	if err == nil && e.Size == 0 {
		err = invalid("the element type %v is empty", reflect.TypeFor[T]())
	}
	out := make([]pml.Parcel, 0, len(send))
	for _, rank := range slices.Sorted(maps.Keys(send)) {
		if err == nil && rank != ProcNull {
			out, err = append(out, pml.Parcel{Rank: rank, Data: bytesOf(send[rank])}), c.checkRank("a key of send", rank)
		}
	}
	came := make(map[int][]T, len(send))
	if err == nil {
		err = c.core.Exchange(c.ctx, name, e, out, func(from, size int) []byte {
			came[from] = make([]T, e.Count(size))
			return bytesOf(came[from])
		})
	}
	if err != nil {
		return nil, c.explain(name, err)
	}
	return came, nil
}

// Stencil returns the parts for HaloInit that fill the ghost cells of this rank's block of a grid.
// Buf is a row-major array with a side for each dimension of g, which includes width ghost cells
// at each end. Those beyond an edge that does not wrap round are left alone. With corners, the ghost
// cells that diagonal neighbours own are filled too.
func Stencil[T any](g *Cart, buf []T, sides []int, width int, corners bool) (recv, send []Part[T], err error) {
	if err := checkStencil(g, len(buf), sides, width); err != nil {
		return nil, nil, g.comm().fail("Stencil", err)
	}
	for _, towards := range directions(len(sides), corners) {
		size, inner, ghost, ahead, behind := slices.Clone(sides), slices.Clone(sides), slices.Clone(sides), g.Coords(), g.Coords()
		for dim, step := range towards {
			// Data moves that way: out of the last inner cells, and into the ghost cells at the other end.
			size[dim], inner[dim], ghost[dim] = width, width, sides[dim]-width
			if step == 0 {
				size[dim], ghost[dim] = sides[dim]-2*width, width
			} else if step > 0 {
				inner[dim], ghost[dim] = sides[dim]-2*width, 0
			}
			ahead[dim], behind[dim] = ahead[dim]+step, behind[dim]-step
		}
		out, _ := Subarray(buf, sides, inner, size) // checkStencil has seen to the bounds
		in, _ := Subarray(buf, sides, ghost, size)
		send, recv = append(send, Part[T]{g.rankAt(ahead), out}), append(recv, Part[T]{g.rankAt(behind), in})
	}
	return recv, send, nil
}

func checkStencil(g *Cart, length int, sides []int, width int) error {
	switch {
	case g.comm() == nil:
		return errNilComm
	case len(sides) != len(g.dims):
		return invalid("sides has %d entries, and the grid %d dimensions", len(sides), len(g.dims))
	case width < 0:
		return invalid("width is %d, and must not be negative", width)
	}
	for dim, side := range sides {
		if side/3 < width || side < 1 {
			return invalid("sides[%d] is %d, and must hold %d ghost cells at each end, and as many between", dim, side, width)
		}
		if length /= side; length == 0 {
			return invalid("sides %v reach past the end of buf", sides)
		}
	}
	return nil
}

// directions lists the steps to a cell's neighbours: along one dimension, or with corners along any.
func directions(dims int, corners bool) [][]int {
	all := [][]int{make([]int, dims)}
	for dim := range dims {
		from := all[:1]
		if corners {
			from = all
		}
		for _, base := range from {
			for _, step := range []int{-1, 1} {
				all = append(all, slices.Concat(base[:dim], []int{step}, base[dim+1:]))
			}
		}
	}
	return all[1:]
}
