package main

import (
	"errors"
	"slices"

	"github.com/rankwire/rankwire/mpi"
)

const (
	haloTag = iota
	resultTag
)

// tile is one rank's cells, in rows 1 to rows and columns 1 to cols. A halo one cell
// wide surrounds them, with a copy of each neighbour's edge, or else the plate's.
type tile struct {
	cart       *mpi.Cart
	rows, cols int
	now, next  []float64
}

// solve returns the whole plate on rank 0, row by row.
func solve(world *mpi.Comm, size, steps int) ([]float64, error) {
	cart, err := world.Cart([]int{0, 0}, nil)
	if err != nil {
		return nil, err
	}
	defer cart.Close()
	start, sides := share(cart, cart.Coords(), size)
	t := tile{cart: cart, rows: sides[0], cols: sides[1]}
	t.now = make([]float64, (t.rows+2)*(t.cols+2))
	if start[0] == 0 {
		copy(t.now, slices.Repeat([]float64{1}, t.cols+2))
	}
	t.next = slices.Clone(t.now)
	for range steps {
		if err := t.step(); err != nil {
			return nil, err
		}
	}
	return t.gather(size)
}

// share returns where the tile of the rank at coords starts in the plate, and its sides.
func share(cart *mpi.Cart, coords []int, size int) (start, sides []int) {
	for d, ranks := range cart.Dims() {
		start = append(start, coords[d]*size/ranks)
		sides = append(sides, (coords[d]+1)*size/ranks-start[d])
	}
	return start, sides
}

func (t *tile) step() error {
	requests, err := t.startExchange()
	if err != nil {
		return err
	}
	t.relax(2, t.rows-1, 2, t.cols-1) // these need no halo, so it can travel meanwhile
	if err := mpi.WaitAll(requests...); err != nil {
		return err
	}
	t.relax(1, 1, 1, t.cols)
	t.relax(t.rows, t.rows, 1, t.cols)
	t.relax(1, t.rows, 1, 1)
	t.relax(1, t.rows, t.cols, t.cols)
	t.now, t.next = t.next, t.now
	return nil
}

// startExchange sends the four edges, and receives the halo. Where the plate ends the
// neighbour is ProcNull, so the halo there keeps its temperature.
func (t *tile) startExchange() (requests []mpi.Request, err error) {
	up, down, err0 := t.cart.Shift(0, 1)
	left, right, err1 := t.cart.Shift(1, 1)
	row := func(i int) (mpi.View[float64], error) { return t.view(i, 1, 1, t.cols) }
	col := func(j int) (mpi.View[float64], error) { return t.view(1, j, t.rows, 1) }
	for _, side := range []struct {
		line                  func(int) (mpi.View[float64], error)
		neighbour, edge, halo int
	}{{row, up, 1, 0}, {row, down, t.rows, t.rows + 1}, {col, left, 1, 0}, {col, right, t.cols, t.cols + 1}} {
		edge, err2 := side.line(side.edge)
		halo, err3 := side.line(side.halo)
		if err := errors.Join(err0, err1, err2, err3); err != nil {
			return nil, err
		}
		requests = append(requests,
			mpi.IrecvView(t.cart.Comm, halo, side.neighbour, haloTag),
			mpi.IsendView(t.cart.Comm, edge, side.neighbour, haloTag))
	}
	return requests, nil
}

func (t *tile) view(row, col, rows, cols int) (mpi.View[float64], error) {
	return mpi.Strided(t.now[row*(t.cols+2)+col:], rows, cols, t.cols+2)
}

// relax gives each cell of a box, bounds included, the mean of its four neighbours.
func (t *tile) relax(top, bottom, left, right int) {
	width := t.cols + 2
	for row := top; row <= bottom; row++ {
		for i := row*width + left; i <= row*width+right; i++ {
			t.next[i] = (t.now[i-width] + t.now[i+width] + t.now[i-1] + t.now[i+1]) / 4
		}
	}
}

// gather sends each tile, less its halo, straight to its place in rank 0's plate.
func (t *tile) gather(size int) (plate []float64, err error) {
	cells, err := t.view(1, 1, t.rows, t.cols)
	if err != nil {
		return nil, err
	}
	requests := []mpi.Request{mpi.IsendView(t.cart.Comm, cells, 0, resultTag)}
	if t.cart.Rank() == 0 {
		plate = make([]float64, size*size)
		for rank := range t.cart.Size() {
			coords, err := t.cart.CoordsOf(rank)
			if err != nil {
				return nil, err
			}
			start, sides := share(t.cart, coords, size)
			place, err := mpi.Subarray(plate, []int{size, size}, start, sides)
			if err != nil {
				return nil, err
			}
			requests = append(requests, mpi.IrecvView(t.cart.Comm, place, rank, resultTag))
		}
	}
	return plate, mpi.WaitAll(requests...)
}
