package binding

import (
	"math"
	"slices"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
)

func nodesOf(dims []int) int {
	nodes := 1
	for _, side := range dims {
		if side < 1 {
			refuse(abi.ErrDims, "a side of %v is less than 1", dims)
		}
		nodes = min(nodes*side, math.MaxInt32)
	}
	return nodes
}

func mpiCartMap(c *communicator, n int, dims, _ ints) int { return c.rankAmong(nodesOf(dims.read(n))) }

func mpiCartCreate(c *communicator, n int, dims, periods ints, _ bool) abi.Handle {
	return c.first("Cart", nodesOf(dims.read(n))).asGrid(dims.read(n), periods.read(n))
}

func (c *communicator) asGrid(dims, periods []int) abi.Handle {
	if c != nil {
		t := &topology{kind: abi.Cart, dims: dims, periods: periods}
		for dim := range dims {
			t.periods[dim] = flag(periods[dim] != 0)
			t.sources = append(t.sources, t.shift(c.rank, dim, -1), t.shift(c.rank, dim, 1))
		}
		t.targets, c.topology = t.sources, t
	}
	return c.register()
}

func (t *topology) coordinates(rank int) []int {
	coords := make([]int, len(t.dims))
	for dim, side := range slices.Backward(t.dims) {
		coords[dim], rank = rank%side, rank/side
	}
	return coords
}

// rankAt returns MPI_PROC_NULL beyond an edge.
func (t *topology) rankAt(coords []int) (rank int) {
	for dim, side := range t.dims {
		if uint(coords[dim]) >= uint(side) && t.periods[dim] == 0 {
			return abi.ProcNull
		}
		rank = rank*side + (coords[dim]%side+side)%side
	}
	return rank
}

func (t *topology) shift(rank, dim, by int) int {
	if uint(dim) >= uint(len(t.dims)) {
		refuse(abi.ErrDims, "dimension %d is asked for, of %d", dim, len(t.dims))
	}
	coords := t.coordinates(rank)
	coords[dim] += by
	return t.rankAt(coords)
}

func mpiCartShift(c *communicator, dim, by int) (source, target int) {
	t := c.topologyOf(abi.Cart)
	return t.shift(c.rank, dim, -by), t.shift(c.rank, dim, by)
}

func mpiCartdimGet(c *communicator) int { return len(c.topologyOf(abi.Cart).dims) }

func mpiCartGet(c *communicator, room int, dims, periods, coords ints) {
	t := c.topologyOf(abi.Cart)
	dims.write(t.dims, room)
	periods.write(t.periods, room)
	coords.write(t.coordinates(c.rank), room)
}

func mpiCartCoords(c *communicator, rank, room int, coords ints) {
	c.localGroup().member(rank)
	coords.write(c.topologyOf(abi.Cart).coordinates(rank), room)
}

func mpiCartRank(c *communicator, coords ints) int {
	t := c.topologyOf(abi.Cart)
	rank := t.rankAt(coords.read(len(t.dims)))
	if rank == abi.ProcNull {
		refuse(abi.ErrArg, "%v lies outside the grid %v", coords.read(len(t.dims)), t.dims)
	}
	return rank
}

func mpiCartSub(c *communicator, kept ints) abi.Handle {
	t, color := c.topologyOf(abi.Cart), 0
	var dims, periods []int
	for dim, coord := range t.coordinates(c.rank) {
		if kept.get(dim) != 0 {
			dims, periods = append(dims, t.dims[dim]), append(periods, t.periods[dim])
		} else {
			color = color*t.dims[dim] + coord
		}
	}
	if dims == nil && c.rank > 0 {
		color = -1 // as in MPICH, a grid of no dimensions has one rank
	}
	return c.split("Sub", color, 0).asGrid(dims, periods)
}
