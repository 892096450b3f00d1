package main

import (
	"math"

	"github.com/rankwire/rankwire/mpi"
	"gonum.org/v1/gonum/dsp/fourier"
)

// slab is one rank's part of the grid, with x fastest and z slowest. In space it has
// all of x and y, and a range of z. In frequency it has all of x and z, and a range of y.
type slab struct {
	grid
	world         *mpi.Comm
	rows, planes  int // the lengths of those ranges of y and z
	data, scratch []complex128
}

// solve calls report on rank 0 with the checksum of each step.
func solve(world *mpi.Comm, g grid, steps int, report func(step int, sum complex128) error) error {
	s := slab{grid: g, world: world, rows: g.ny / world.Size(), planes: g.nz / world.Size()}
	n := g.nx * g.ny * s.planes
	s.data, s.scratch = make([]complex128, n), make([]complex128, n)
	fill(s.data, world.Rank()*n)
	if err := s.forward(); err != nil {
		return err
	}
	spectrum := s.data
	s.data = make([]complex128, n)
	for step := 1; step <= steps; step++ {
		s.evolve(spectrum, step)
		if err := s.inverse(); err != nil {
			return err
		}
		sum, err := mpi.AllreduceValue(world, s.checksum(), mpi.Sum)
		if err == nil && world.Rank() == 0 {
			err = report(step, sum)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// fill stores NASA's random sequence, from the point with the index first.
func fill(points []complex128, first int) {
	const multiplier, modulus = 1220703125, 1 << 46 // it divides 2⁶⁴, so products may wrap
	x := uint64(314159265)
	for power, skip := uint64(multiplier), 2*first; skip > 0; power, skip = power*power, skip/2 {
		if skip%2 == 1 {
			x *= power
		}
	}
	next := func() float64 {
		x = x * multiplier % modulus
		return float64(x) / modulus
	}
	for i := range points {
		points[i] = complex(next(), next())
	}
}

func (s *slab) forward() error {
	fft := (*fourier.CmplxFFT).Coefficients
	transform(s.data, fft, s.nx, 1)
	transform(s.data, fft, s.ny, s.nx)
	regroup(s.scratch, s.data, s.planes, s.world.Size())
	if err := mpi.Alltoall(s.world, s.data, s.scratch); err != nil {
		return err
	}
	transform(s.data, fft, s.nz, s.nx*s.rows)
	return nil
}

// inverse leaves the division by the number of points to checksum.
func (s *slab) inverse() error {
	fft := (*fourier.CmplxFFT).Sequence
	transform(s.data, fft, s.nz, s.nx*s.rows)
	if err := mpi.Alltoall(s.world, s.scratch, s.data); err != nil {
		return err
	}
	regroup(s.data, s.scratch, s.world.Size(), s.planes)
	transform(s.data, fft, s.ny, s.nx)
	transform(s.data, fft, s.nx, 1)
	return nil
}

// transform applies fft along one axis: to every line of n points that lie stride apart.
func transform(data []complex128, fft func(t *fourier.CmplxFFT, dst, src []complex128) []complex128, n, stride int) {
	plan, line := fourier.NewCmplxFFT(n), make([]complex128, n)
	for ; len(data) > 0; data = data[n*stride:] {
		for start := range stride {
			for i := range line {
				line[i] = data[start+i*stride]
			}
			for i, v := range fft(plan, line, line) {
				data[start+i*stride] = v
			}
		}
	}
}

// regroup transposes src, seen as a matrix of equal blocks. It turns planes, each
// with a block for every rank, into ranks, each with a block of every plane, or back.
func regroup(dst, src []complex128, rows, cols int) {
	block := len(src) / (rows * cols)
	for i := range rows {
		for j := range cols {
			copy(dst[(j*rows+i)*block:][:block], src[(i*cols+j)*block:])
		}
	}
}

// evolve sets data to the spectrum after so many steps.
func (s *slab) evolve(spectrum []complex128, step int) {
	decay := func(n int) []float64 {
		factors := make([]float64, n)
		for i := range factors {
			k := float64(min(i, n-i))
			factors[i] = math.Exp(-4e-6 * math.Pi * math.Pi * float64(step) * k * k)
		}
		return factors
	}
	xs, ys, i := decay(s.nx), decay(s.ny)[s.world.Rank()*s.rows:][:s.rows], 0
	for _, z := range decay(s.nz) {
		for _, y := range ys {
			for _, x := range xs {
				s.data[i] = spectrum[i] * complex(x*y*z, 0)
				i++
			}
		}
	}
}

// checksum adds those of the 1024 sample points that this rank holds.
func (s *slab) checksum() (sum complex128) {
	for j := 1; j <= 1024; j++ {
		if z := 5 * j % s.nz; z/s.planes == s.world.Rank() {
			sum += s.data[(z%s.planes*s.ny+3*j%s.ny)*s.nx+j%s.nx]
		}
	}
	return sum / complex(float64(s.nx*s.ny*s.nz), 0)
}
