package mpi

import (
	"fmt"
	"math"
	"slices"
)

// Cart is a communicator whose ranks form a grid, with the last coordinate varying
// fastest. Its Comm is for sends, receives and collectives.
type Cart struct {
	*Comm
	dims     []int
	periodic []bool
}

// Cart returns a new communicator of c's ranks, in the same order, as a grid. Each 0 in
// dims is chosen as by BalancedDims. Periodic says which dimensions wrap round, and may
// be nil for none. If dims has no 0, the grid may be smaller than c: the ranks beyond it get nil.
func (c *Comm) Cart(dims []int, periodic []bool) (*Cart, error) {
	const name = "Cart"
	if c == nil {
		return nil, c.fail(name, errNilComm)
	}
	size := gridSize(c.size, dims)
	dims, err := balance(size, dims)
	if err == nil && len(periodic) != 0 && len(periodic) != len(dims) {
		err = invalid("periodic has %d entries, and dims %d", len(periodic), len(dims))
	}
	if err != nil {
		return nil, c.fail(name, err)
	}
	grid, shape := &Cart{dims: dims, periodic: make([]bool, len(dims))}, slices.Clone(dims)
	for dim, wraps := range periodic {
		if grid.periodic[dim] = wraps; wraps {
			shape[dim] *= -1
		}
	}
	if c.rank >= size {
		_, err := c.split(name, -1, 0)
		return nil, err
	}
	if grid.Comm, err = c.splitAgreed(name, "dims and periodic", shape, 0, size); err != nil {
		return nil, err
	}
	return grid, nil
}

// gridSize is the product of dims if they are all given, and fit n ranks. Otherwise it is n.
func gridSize(n int, dims []int) int {
	size := 1
	for _, side := range dims {
		if side < 1 || side > n/size {
			return n
		}
		size *= side
	}
	return size
}

// Close frees g, which may be the nil from Cart.
func (g *Cart) Close() error { return g.comm().Close() }

func (g *Cart) comm() *Comm {
	if g == nil {
		return nil
	}
	return g.Comm
}

func (g *Cart) must(name string) *Cart {
	g.comm().must(name)
	return g
}

// BalancedDims returns dims with each 0 replaced, so that the product is n. The new
// sides do not increase, and the longest is as short as it can be, and then the next.
func BalancedDims(n int, dims []int) ([]int, error) {
	dims, err := balance(n, dims)
	if err != nil {
		return nil, fmt.Errorf("mpi.BalancedDims: %w", err)
	}
	return dims, nil
}

func balance(n int, dims []int) ([]int, error) {
	if n < 1 || n > math.MaxInt32 {
		return nil, invalid("n is %d, and must be from 1 to %d", n, math.MaxInt32)
	}
	left, open := n, 0
	for i, side := range dims {
		switch {
		case side < 0:
			return nil, invalid("dims[%d] is %d, and must not be negative", i, side)
		case side == 0:
			open++
		case left%side == 0:
			left /= side
		default:
			return nil, invalid("dims %v cannot make a grid of %d ranks", dims, n)
		}
	}
	sides := make([]int, open)
	if !factor(left, left, divisors(left), sides) {
		return nil, invalid("dims %v make a grid of %d ranks, not %d", dims, n/left, n)
	}
	dims = slices.Clone(dims)
	for i := range dims {
		if dims[i] == 0 {
			dims[i], sides = sides[0], sides[1:]
		}
	}
	return dims, nil
}

// factor fills sides with the least candidates, none over most, whose product is n. It reports whether it could.
func factor(n, most int, candidates, sides []int) bool {
	if n == 1 {
		for i := range sides {
			sides[i] = 1
		}
		return true
	}
	for _, side := range candidates {
		if len(sides) == 0 || side > most {
			break
		}
		if n%side == 0 && factor(n/side, side, candidates, sides[1:]) {
			sides[0] = side
			return true
		}
	}
	return false
}

// divisors returns those of n but 1, in order.
func divisors(n int) []int {
	all := []int{n}
	for d := 2; d <= n/d; d++ {
		if n%d == 0 {
			all = append(all, d, n/d)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// Dims returns the number of ranks along each dimension.
func (g *Cart) Dims() []int { return slices.Clone(g.must("Dims").dims) }

// Periodic returns which dimensions wrap round.
func (g *Cart) Periodic() []bool { return slices.Clone(g.must("Periodic").periodic) }

// Coords returns the caller's coordinates.
func (g *Cart) Coords() []int { return g.coords(g.must("Coords").rank) }

// CoordsOf returns the coordinates of a rank.
func (g *Cart) CoordsOf(rank int) ([]int, error) {
	if err := g.comm().checkRank("rank", rank); err != nil {
		return nil, g.comm().fail("CoordsOf", err)
	}
	return g.coords(rank), nil
}

func (g *Cart) coords(rank int) []int {
	coords := make([]int, len(g.dims))
	for dim, side := range slices.Backward(g.dims) {
		coords[dim], rank = rank%side, rank/side
	}
	return coords
}

// RankAt returns the rank at coords, or ProcNull beyond an edge that does not wrap round.
func (g *Cart) RankAt(coords ...int) (int, error) {
	if g == nil {
		return ProcNull, g.comm().fail("RankAt", errNilComm)
	}
	if len(coords) != len(g.dims) {
		return ProcNull, g.fail("RankAt", invalid("coords has %d entries, and the grid %d dimensions", len(coords), len(g.dims)))
	}
	return g.rankAt(coords), nil
}

func (g *Cart) rankAt(coords []int) int {
	rank := 0
	for dim, side := range g.dims {
		at := (coords[dim]%side + side) % side
		if at != coords[dim] && !g.periodic[dim] {
			return ProcNull
		}
		rank = rank*side + at
	}
	return rank
}

// Shift returns the caller's partners when data moves so many steps along a dimension:
// the rank that it receives from, and the one that it sends to. Beyond an edge that
// does not wrap round, they are ProcNull.
func (g *Cart) Shift(dim, steps int) (from, to int, err error) {
	if err := g.checkDim("dim", dim); err != nil {
		return ProcNull, ProcNull, g.comm().fail("Shift", err)
	}
	if g.periodic[dim] {
		steps %= g.dims[dim] // or the sums could overflow
	}
	before, after := g.Coords(), g.Coords()
	before[dim] -= steps
	after[dim] += steps
	return g.rankAt(before), g.rankAt(after), nil
}

func (g *Cart) checkDim(name string, dim int) error {
	if g == nil {
		return errNilComm
	}
	if uint(dim) >= uint(len(g.dims)) {
		return invalid("%s is %d, and the grid has %d dimensions, counted from 0", name, dim, len(g.dims))
	}
	return nil
}

// Sub returns the grid through the caller that has only the dimensions in keep, in that
// order. In two dimensions, Sub(1) is the caller's row and Sub(0) its column. It is a collective.
func (g *Cart) Sub(keep ...int) (*Cart, error) {
	const name = "Sub"
	if g == nil {
		return nil, g.comm().fail(name, errNilComm)
	}
	sub, corner := new(Cart), g.Coords()
	key, size := 0, 1
	for i, dim := range keep {
		err := g.checkDim(fmt.Sprintf("keep[%d]", i), dim)
		if err == nil && slices.Contains(keep[:i], dim) {
			err = invalid("keep has dimension %d twice", dim)
		}
		if err != nil {
			return nil, g.fail(name, err)
		}
		sub.dims, sub.periodic = append(sub.dims, g.dims[dim]), append(sub.periodic, g.periodic[dim])
		key, size, corner[dim] = key*g.dims[dim]+corner[dim], size*g.dims[dim], 0
	}
	var err error
	if sub.Comm, err = g.splitAgreed(name, "keep", slices.Concat(corner, keep), key, size); err != nil {
		return nil, err
	}
	return sub, nil
}
