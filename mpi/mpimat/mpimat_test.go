package mpimat_test

import (
	"math"
	"os/exec"
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpimat"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"
)

func run(t *testing.T, n int, f func(*testing.T, *mpi.Comm)) {
	mpitest.Options{Check: true}.Run(t, n, f)
}

// numbered has different elements, each of them times scale.
func numbered(rows, cols int, scale float64) *mat.Dense {
	m := mat.NewDense(rows, cols, nil)
	m.Apply(func(i, j int, _ float64) float64 { return scale * float64(1+i*cols+j) }, m)
	return m
}

// framed copies m to the middle of a larger matrix. The test fails if the frame is written.
func framed(t *testing.T, m mat.Matrix) *mat.Dense {
	rows, cols := m.Dims()
	outer := mat.NewDense(rows+2, cols+3, nil)
	inner := outer.Slice(1, rows+1, 2, cols+2).(*mat.Dense)
	inner.Copy(m)
	t.Cleanup(func() {
		inner.Zero()
		assert.Zero(t, mat.Norm(outer, 1), "elements outside the slice were written")
	})
	return inner
}

func column(m *mat.Dense) *mat.VecDense { return m.ColView(0).(*mat.VecDense) }

func assertSame(t *testing.T, want, got mat.Matrix) {
	t.Helper()
	assert.True(t, mat.Equal(want, got), "want %v, got %v", want, got)
}

// eachLayout calls f with every pairing of whole and sliced.
func eachLayout(t *testing.T, f func(dst, src func(mat.Matrix) *mat.Dense)) {
	layouts := []func(mat.Matrix) *mat.Dense{mat.DenseCopyOf, func(m mat.Matrix) *mat.Dense { return framed(t, m) }}
	for i := range 4 {
		f(layouts[i/2], layouts[i%2])
	}
}

func pass[M mpimat.Matrix](t *testing.T, c *mpi.Comm, dst, src M) {
	if c.Rank() == 0 {
		require.NoError(t, mpimat.Send(c, src, 1, 7))
		return
	}
	status, err := mpimat.Recv(c, dst, mpi.AnySource, mpi.AnyTag)
	require.NoError(t, err)
	rows, cols := src.Dims()
	assert.Equal(t, mpi.Status{Source: 0, Tag: 7, Count: rows * cols}, status)
	assertSame(t, src, dst)
}

func TestAMatrixArrivesWhateverItsLayout(t *testing.T) {
	run(t, 2, func(t *testing.T, c *mpi.Comm) {
		eachLayout(t, func(dst, src func(mat.Matrix) *mat.Dense) {
			for _, s := range [][2]int{{1, 1}, {1, 5}, {4, 3}, {150, 120}} {
				m, stale := numbered(s[0], s[1], 1), numbered(s[0], s[1], -1)
				pass(t, c, dst(stale), src(m))
				pass(t, c, new(mat.Dense), src(m))
				pass(t, c, column(dst(stale)), column(src(m)))
				pass(t, c, new(mat.VecDense), column(src(m)))
			}
		})
		pass(t, c, new(mat.Dense), new(mat.Dense))
	})
}

func TestBcastFillsEveryLayout(t *testing.T) {
	run(t, 3, func(t *testing.T, c *mpi.Comm) {
		want := numbered(4, 3, 1)
		eachLayout(t, func(dst, src func(mat.Matrix) *mat.Dense) {
			m := []*mat.Dense{{}, src(want), dst(numbered(4, 3, -1))}[c.Rank()]
			require.NoError(t, mpimat.Bcast(c, m, 1))
			assertSame(t, want, m)
			v := []*mat.VecDense{{}, column(src(want)), column(dst(numbered(4, 1, -1)))}[c.Rank()]
			require.NoError(t, mpimat.Bcast(c, v, 1))
			assertSame(t, column(want), v)
		})
	})
}

func TestGatherRowsUndoesScatterRows(t *testing.T) {
	const root = 2
	run(t, 3, func(t *testing.T, c *mpi.Comm) {
		eachLayout(t, func(dst, src func(mat.Matrix) *mat.Dense) {
			for _, bounds := range [][4]int{{0, 2, 4, 6}, {0, 3, 5, 7}, {0, 1, 1, 1}} {
				from, to, want := bounds[c.Rank()], bounds[c.Rank()+1], numbered(bounds[3], 4, 1)
				var whole, back *mat.Dense
				var vector *mat.VecDense
				if c.Rank() == root {
					whole, back, vector = src(want), dst(numbered(bounds[3], 4, -1)), new(mat.VecDense)
				}
				part, piece := new(mat.Dense), new(mat.VecDense)
				if from < to {
					part = dst(numbered(to-from, 4, -1))
				}
				require.NoError(t, mpimat.ScatterRows(c, part, whole, root))
				if from < to {
					assertSame(t, want.Slice(from, to, 0, 4), part)
				}
				require.NoError(t, mpimat.GatherRows(c, back, part, root))
				require.NoError(t, mpimat.ScatterRows(c, piece, column(src(want)), root))
				assert.Equal(t, to-from, piece.Len())
				require.NoError(t, mpimat.GatherRows(c, vector, piece, root))
				if c.Rank() == root {
					assertSame(t, want, back)
					assertSame(t, column(want), vector)
				}
			}
		})
	})
}

func TestReductionsCombineElementByElement(t *testing.T) {
	run(t, 3, func(t *testing.T, c *mpi.Comm) {
		own := numbered(5, 2, float64(c.Rank()+1))
		eachLayout(t, func(dst, src func(mat.Matrix) *mat.Dense) {
			sum, inPlace, v := dst(numbered(5, 2, -1)), src(own), column(dst(own))
			require.NoError(t, mpimat.Allreduce(c, sum, src(own), mpi.Sum))
			require.NoError(t, mpimat.Allreduce(c, inPlace, inPlace, mpi.Sum))
			require.NoError(t, mpimat.Allreduce(c, v, v, mpi.Sum))
			assertSame(t, numbered(5, 2, 6), sum)
			assertSame(t, sum, inPlace)
			assertSame(t, column(sum), v)

			most := []*mat.Dense{nil, {}, nil}[c.Rank()]
			require.NoError(t, mpimat.Reduce(c, most, src(own), mpi.Max, 1))
			if most != nil {
				assertSame(t, numbered(5, 2, 3), most)
			}
		})
	})
}

func TestAWrongDestinationIsLeftAloneAndHoldsNobodyUp(t *testing.T) {
	run(t, 2, func(t *testing.T, c *mpi.Comm) {
		m := numbered(2, 3, 1)
		if c.Rank() == 0 {
			for range 2 {
				require.NoError(t, mpimat.Send(c, m, 1, 0))
			}
			require.NoError(t, mpimat.Bcast(c, m, 0))
			require.NoError(t, mpimat.Reduce(c, nil, m, mpi.Sum, 1))
			return
		}
		dst := numbered(3, 2, -1)
		_, err := mpimat.Recv(c, new(mat.VecDense), 0, 0)
		assert.ErrorContains(t, err, "a 2×3 matrix came for a vector")
		_, err = mpimat.Recv(c, dst, 0, 0)
		for _, err := range []error{err, mpimat.Bcast(c, dst, 0), mpimat.Reduce(c, dst, m, mpi.Sum, 1)} {
			assert.ErrorIs(t, err, mpi.ErrTypeMismatch)
			assert.ErrorContains(t, err, "a 2×3 matrix came for a destination of 3×2")
		}
		assertSame(t, numbered(3, 2, -1), dst)
	})
}

func TestEveryRankRefusesSourcesThatDoNotFitTogether(t *testing.T) {
	run(t, 2, func(t *testing.T, c *mpi.Comm) {
		m, absent := numbered(2+c.Rank(), 3-c.Rank(), 1), (*mat.Dense)(nil)
		for want, err := range map[string]error{
			"src is 2×3 on rank 0, and 3×2 on rank 1": mpimat.Allreduce(c, m, m, mpi.Sum),
			"src has 2 columns on rank 1, and 3":      mpimat.GatherRows(c, new(mat.Dense), m, 0),
			"m is nil":                                mpimat.Bcast(c, absent, 0),
			"dst is nil":                              mpimat.Allreduce(c, absent, m, mpi.Sum),
			"root":                                    mpimat.ScatterRows(c, m, m, 2),
		} {
			assert.ErrorIs(t, err, mpi.ErrInvalid)
			assert.ErrorContains(t, err, want)
		}
	})
}

func TestRecvRefusesAPlainMessage(t *testing.T) {
	run(t, 1, func(t *testing.T, c *mpi.Comm) {
		for _, plain := range [][]float64{nil, {1, 2, 3}, {-1, -1, 0}, {1.5, 1, 0}, {math.NaN(), 0}, {1 << 32, 1 << 32}} {
			sent := mpi.Isend(c, plain, 0, 0)
			_, err := mpimat.Recv(c, new(mat.Dense), 0, 0)
			assert.ErrorContains(t, err, "is not from mpimat.Send")
			require.NoError(t, mpi.WaitAll(sent))
		}
		_, err := mpimat.Recv(c, new(mat.Dense), mpi.ProcNull, 0)
		assert.NoError(t, err)
	})
}

func TestOnlyMpimatLinksGonum(t *testing.T) {
	deps := func(packages ...string) string {
		out, err := exec.Command("go", append([]string{"list", "-deps"}, packages...)...).CombinedOutput()
		require.NoError(t, err, "%s", out)
		return string(out)
	}
	assert.NotContains(t, deps("..", "../mpitest"), "gonum.org")
	assert.Contains(t, deps("."), "gonum.org")
}
