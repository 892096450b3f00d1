// Cg solves a sparse, irregular system by conjugate gradients. With -checkpoint it saves its
// state now and then, and goes on from there when it is run again, on any number of ranks.
//
//	rankrun -n 5 ./examples/cg -checkpoint cg.state -steps 50
//	rankrun -n 2 ./examples/cg -checkpoint cg.state
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"

	"github.com/rankwire/rankwire/mpi"
)

const tolerance = 1e-9

type options struct {
	rows, steps, every int
	checkpoint         string
}

// state is this rank's part of the solution, the residual and the direction.
type state struct {
	x, r, p []float64
	steps   int
}

func main() {
	var opt options
	flag.IntVar(&opt.rows, "rows", 100000, "the size of the system")
	flag.IntVar(&opt.steps, "steps", 1000, "the step at which to stop, if it has not converged")
	flag.IntVar(&opt.every, "every", 100, "the steps between checkpoints")
	flag.StringVar(&opt.checkpoint, "checkpoint", "", "the file to restart from and to save in")
	flag.Parse()
	mpi.Main(func(world *mpi.Comm) error { return run(world, opt, os.Stdout) })
}

func run(c *mpi.Comm, opt options, out io.Writer) error {
	if opt.rows < 1 || opt.every < 1 {
		return fmt.Errorf("-rows is %d and -every is %d, and both must be at least 1", opt.rows, opt.every)
	}
	m, err := newMatrix(c, opt.rows)
	if err != nil {
		return err
	}
	defer func() { _ = m.halo.Free() }()
	own := len(m.columns)
	s := &state{x: make([]float64, own), r: make([]float64, own), p: make([]float64, own)}
	for i := range own {
		s.r[i] = rightSide(m.first + i)
	}
	copy(s.p, s.r)
	if opt.checkpoint != "" {
		if err := s.load(c, opt.checkpoint, opt.rows); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	first := s.steps
	residual, err := s.solve(c, m, opt)
	if err == nil && c.Rank() == 0 {
		_, err = fmt.Fprintf(out, "from step %d to step %d: the residual is %.3g\n", first, s.steps, residual)
	}
	return err
}

func rightSide(row int) float64 { return math.Sin(float64(row)) }

func (s *state) solve(c *mpi.Comm, m *matrix, opt options) (residual float64, err error) {
	rr, err := dot(c, s.r, s.r)
	if err != nil {
		return 0, err
	}
	done := func() bool { return s.steps >= opt.steps || math.Sqrt(rr) < tolerance }
	for q := make([]float64, len(s.p)); !done(); {
		if err := m.multiply(q, s.p); err != nil {
			return 0, err
		}
		pq, err := dot(c, s.p, q)
		if err != nil {
			return 0, err
		}
		for i := range q {
			s.x[i] += rr / pq * s.p[i]
			s.r[i] -= rr / pq * q[i]
		}
		old := rr
		if rr, err = dot(c, s.r, s.r); err != nil {
			return 0, err
		}
		for i := range q {
			s.p[i] = s.r[i] + rr/old*s.p[i]
		}
		if s.steps++; opt.checkpoint != "" && (s.steps%opt.every == 0 || done()) {
			if err := s.save(c, opt.checkpoint, opt.rows); err != nil {
				return 0, err
			}
		}
	}
	return math.Sqrt(rr), nil
}

func dot(c *mpi.Comm, a, b []float64) (float64, error) {
	sum := []float64{0}
	for i := range a {
		sum[0] += a[i] * b[i]
	}
	err := mpi.Allreduce(c, sum, sum, mpi.Sum)
	return sum[0], err
}
