package mpimat

import (
	"fmt"

	"github.com/rankwire/rankwire/mpi"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"
)

type shape struct{ rows, cols int }

func (s shape) size() int      { return s.rows * s.cols }
func (s shape) String() string { return fmt.Sprintf("%d×%d", s.rows, s.cols) }

// shapeIn reads the two numbers that Send puts first, and reports whether the rest fits them.
func shapeIn(message []float64) (shape, bool) {
	if len(message) < 2 {
		return shape{}, false
	}
	for _, side := range message[:2] {
		if side < 0 || side > float64(len(message)) || side != float64(int(side)) {
			return shape{}, false
		}
	}
	s := shape{int(message[0]), int(message[1])}
	return s, s.size() == len(message)-2
}

// block is where the elements of a Matrix lie.
type block struct {
	shape
	stride int
	data   []float64
}

func blockOf[M Matrix](m M) (b block) {
	switch m := mat.Matrix(m).(type) {
	case *mat.Dense:
		raw := m.RawMatrix()
		b = block{shape{raw.Rows, raw.Cols}, raw.Stride, raw.Data}
	case *mat.VecDense:
		raw := m.RawVector()
		b = block{shape{raw.N, 1}, raw.Inc, raw.Data}
	}
	if b.size() == 0 {
		return block{}
	}
	return b
}

func (b block) row(i int) []float64 { return b.data[i*b.stride:][:b.cols] }
func (b block) contiguous() bool    { return b.rows <= 1 || b.stride == b.cols }

func (b block) appendTo(data []float64) []float64 {
	for i := range b.rows {
		data = append(data, b.row(i)...)
	}
	return data
}

// packed returns the elements without gaps, as a copy if there are any.
func (b block) packed() []float64 {
	if b.contiguous() {
		return b.data[:b.size()]
	}
	return b.appendTo(make([]float64, 0, b.size()))
}

// room returns memory for a result: b's own, if the result can go straight there.
func (b block) room(s shape) []float64 {
	if b.shape == s && b.contiguous() {
		return b.data[:s.size()]
	}
	return make([]float64, s.size())
}

// store puts a result in dst. An empty dst keeps data as its own.
func store[M Matrix](dst M, s shape, data []float64) error {
	b := blockOf(dst)
	switch {
	case b.size() == 0 && s.size() == 0:
	case b.size() == 0:
		return adopt(dst, s, data)
	case b.shape != s:
		return fmt.Errorf("%w: a %v matrix came for a destination of %v", mpi.ErrTypeMismatch, s, b.shape)
	case &b.data[0] != &data[0]:
		for i := range s.rows {
			copy(b.row(i), data[i*s.cols:])
		}
	}
	return nil
}

func adopt(dst mat.Matrix, s shape, data []float64) error {
	switch dst := dst.(type) {
	case *mat.Dense:
		dst.SetRawMatrix(blas64.General{Rows: s.rows, Cols: s.cols, Stride: s.cols, Data: data})
	case *mat.VecDense:
		if s.cols != 1 {
			return fmt.Errorf("%w: a %v matrix came for a vector", mpi.ErrTypeMismatch, s)
		}
		dst.SetRawVector(blas64.Vector{N: s.rows, Inc: 1, Data: data})
	}
	return nil
}
