package mpi_test

import (
	"context"
	"slices"
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The recipes of docs/mpi-calls.md that are easy to get wrong. What they must give is what
// the C calls gave on MPICH 5.0.2, unless the page says that it differs.

// ownNumbers returns 100*rank, 100*rank+1 and so on.
func ownNumbers(c *mpi.Comm, n int) []int {
	buf := make([]int, n)
	for i := range buf {
		buf[i] = 100*c.Rank() + i
	}
	return buf
}

func TestInPlaceRecipesLeaveWhatMPICHDoes(t *testing.T) {
	const root = 1
	counts, starts := []int{1, 3, 2}, []int{0, 1, 4}
	// ownPart is C's own buffer on the ranks that cannot pass MPI_IN_PLACE.
	ownPart := func(c *mpi.Comm, buf []int, start, n int) []int {
		if c.Rank() != root {
			start = 0
		}
		return buf[start:][:n]
	}
	for call, recipe := range map[string]struct {
		run  func(c *mpi.Comm, buf []int) error
		want [3][]int // the start of buf. Nil is all of it, unchanged
	}{
		"Reduce": {
			func(c *mpi.Comm, buf []int) error { return mpi.Reduce(c, buf, buf, mpi.Sum, root) },
			[3][]int{root: {300, 303, 306, 309, 312, 315}},
		},
		"Scan": {
			func(c *mpi.Comm, buf []int) error { return mpi.Scan(c, buf, buf, mpi.Sum) },
			[3][]int{nil, {100, 102, 104, 106, 108, 110}, {300, 303, 306, 309, 312, 315}},
		},
		"Exscan": {
			func(c *mpi.Comm, buf []int) error { return mpi.Exscan(c, buf, buf, mpi.Sum) },
			[3][]int{nil, {0, 1, 2, 3, 4, 5}, {100, 102, 104, 106, 108, 110}},
		},
		"Alltoall": {
			func(c *mpi.Comm, buf []int) error { return mpi.Alltoall(c, buf, buf) },
			[3][]int{{0, 1, 100, 101, 200, 201}, {2, 3, 102, 103, 202, 203}, {4, 5, 104, 105, 204, 205}},
		},
		"Gather": {
			func(c *mpi.Comm, buf []int) error { return mpi.Gather(c, buf, ownPart(c, buf, 2, 2), root) },
			[3][]int{root: {0, 1, 102, 103, 200, 201}},
		},
		"Scatter": {
			func(c *mpi.Comm, buf []int) error { return mpi.Scatter(c, ownPart(c, buf, 2, 2), buf, root) },
			[3][]int{{100, 101, 2, 3, 4, 5}, nil, {104, 105, 202, 203, 204, 205}},
		},
		"Allgather": {
			func(c *mpi.Comm, buf []int) error { return mpi.Allgather(c, buf, buf) },
			[3][]int(slices.Repeat([][]int{{0, 1, 102, 103, 204, 205}}, 3)),
		},
		"Reduce_scatter_block": {
			func(c *mpi.Comm, buf []int) error { return mpi.ReduceScatter(c, buf[:2], buf, mpi.Sum) },
			[3][]int{{300, 303}, {306, 309}, {312, 315}},
		},
		"Reduce_scatter": {
			func(c *mpi.Comm, buf []int) error {
				return mpi.ReduceScatterv(c, buf[:counts[c.Rank()]], buf, counts, mpi.Sum)
			},
			[3][]int{{300}, {303, 306, 309}, {312, 315}},
		},
		"Gatherv": {
			func(c *mpi.Comm, buf []int) error {
				return errOf3(mpi.Gatherv(c, buf[:0], ownPart(c, buf, starts[root], counts[c.Rank()]), root))
			},
			[3][]int{root: {0, 101, 102, 103, 200, 201}},
		},
		"Allgatherv": {
			func(c *mpi.Comm, buf []int) error {
				return errOf3(mpi.Allgatherv(c, buf[:0], buf[starts[c.Rank()]:][:counts[c.Rank()]]))
			},
			[3][]int(slices.Repeat([][]int{{0, 101, 102, 103, 204, 205}}, 3)),
		},
		"Iallgatherv": {
			func(c *mpi.Comm, buf []int) error {
				return mpi.WaitAll(mpi.Iallgatherv(c, buf, buf[starts[c.Rank()]:][:counts[c.Rank()]], counts))
			},
			[3][]int(slices.Repeat([][]int{{0, 101, 102, 103, 204, 205}}, 3)),
		},
		"Scatterv": {
			func(c *mpi.Comm, buf []int) error {
				return errOf(mpi.Scatterv(c, ownPart(c, buf, starts[root], 0), buf, counts, root))
			},
			[3][]int{{100, 1, 2, 3, 4, 5}, nil, {104, 105, 202, 203, 204, 205}},
		},
		"Alltoallv": {
			func(c *mpi.Comm, buf []int) error {
				return errOf3(mpi.Alltoallv(c, buf[:0], buf, []int{1, 2, 3, 1, 2}[c.Rank():][:3]))
			},
			[3][]int{{0, 100, 101, 200, 201, 202}, {1, 2, 102, 103, 104, 203}, {3, 4, 5, 105, 204, 205}},
		},
		"Sendrecv_replace": {
			func(c *mpi.Comm, buf []int) error {
				return errOf(mpi.Sendrecv(c, slices.Clone(buf), (c.Rank()+1)%3, 0, buf, (c.Rank()+2)%3, 0))
			},
			[3][]int{{200, 201, 202, 203, 204, 205}, {0, 1, 2, 3, 4, 5}, {100, 101, 102, 103, 104, 105}},
		},
	} {
		t.Run(call, func(t *testing.T) {
			mpitest.Run(t, 3, func(t *testing.T, c *mpi.Comm) {
				buf, want := ownNumbers(c, 6), recipe.want[c.Rank()]
				if want == nil {
					want = slices.Clone(buf)
				}
				require.NoError(t, recipe.run(c, buf))
				assert.Equal(t, want, buf[:len(want)])
			})
		})
	}
}

func TestDatatypeRecipesPickWhatMPICHDoes(t *testing.T) {
	mpitest.Run(t, 1, func(t *testing.T, c *mpi.Comm) {
		buf := ownNumbers(c, 12)
		sent := func(v mpi.View[int], err error) []int {
			require.NoError(t, err)
			got := make([]int, v.Len())
			require.NoError(t, errOf(mpi.SendrecvView(c, v, 0, 0, mpi.Whole(got), 0, 0)))
			return got
		}
		assert.Equal(t, []int{0, 3}, sent(mpi.Strided(buf, 2, 1, 3)))
		assert.Equal(t, []int{4, 5, 0, 1}, sent(mpi.Indexed(buf, []int{4, 5, 0, 1})), "blocks of 2 at 4 and 0")
		assert.Equal(t, []int{6, 10}, sent(mpi.Subarray(buf, []int{3, 4}, []int{1, 2}, []int{2, 1})))
	})
}

func TestCommunicatorRecipesNumberRanksAsMPICHDoes(t *testing.T) {
	mpitest.Run(t, 3, func(t *testing.T, c *mpi.Comm) {
		rank := c.Rank()
		created, err := c.Subset([]int{2, 0})
		require.NoError(t, err)
		if assert.Equal(t, rank == 1, created == nil); created != nil {
			assert.Equal(t, 1-rank/2, created.Rank())
			assert.Equal(t, mpi.ProcNull, first(c.Translate(1, created)), "C has MPI_UNDEFINED")
		}
		node, err := c.SplitNode()
		require.NoError(t, err)
		keyed, err := node.Split(0, -rank)
		require.NoError(t, err)
		assert.Equal(t, 2-rank, keyed.Rank())

		grid, err := c.Cart([]int{3, 1}, []bool{false, true})
		require.NoError(t, err)
		from, to, err := grid.Shift(0, 1)
		require.NoError(t, err)
		assert.Equal(t, []int{mpi.ProcNull, 0, 1}[rank], from)
		assert.Equal(t, []int{1, 2, mpi.ProcNull}[rank], to)
		row, err := grid.Sub(1)
		require.NoError(t, err)
		assert.Equal(t, 1, row.Size(), "remain_dims is {0, 1}")
	})
	assert.Equal(t, []int{9, 8, 5}, first(mpi.BalancedDims(360, []int{0, 0, 0})), "MPICH has 10, 6 and 6")
}

func TestNeighbourRecipeOnARingGivesWhatMPICHDoes(t *testing.T) {
	for _, want := range [][][]int{{{101, 100}, {1, 0}}, {{201, 100}, {1, 200}, {101, 0}}} {
		n := len(want)
		mpitest.Run(t, n, func(t *testing.T, c *mpi.Comm) {
			out, in, below, above := ownNumbers(c, 2), make([]int, 2), (c.Rank()+n-1)%n, (c.Rank()+1)%n
			halo := mpi.HaloInit(c,
				[]mpi.Part[int]{{Rank: above, View: mpi.Whole(in[1:])}, {Rank: below, View: mpi.Whole(in[:1])}},
				[]mpi.Part[int]{{Rank: below, View: mpi.Whole(out[:1])}, {Rank: above, View: mpi.Whole(out[1:])}})
			require.NoError(t, halo.Start())
			require.NoError(t, mpi.WaitAll(halo))
			assert.Equal(t, want[c.Rank()], in)
		})
	}
}

func TestOpsBreakTiesAndYieldTruthAsMPICHDoes(t *testing.T) {
	mpitest.Run(t, 3, func(t *testing.T, c *mpi.Comm) {
		own := mpi.Loc[float64]{Value: []float64{2, 1, 1}[c.Rank()], Index: 10 - c.Rank()}
		assert.Equal(t, mpi.Loc[float64]{Value: 1, Index: 8}, first(mpi.AllreduceValue(c, own, mpi.MinLoc)))
		truth := []int{c.Rank() + 2}
		require.NoError(t, mpi.Scan(c, truth, truth, mpi.LogicalAnd))
		assert.Equal(t, []int{2, 1, 1}[c.Rank()], truth[0])
	})
}

func TestRequestsWithNothingToDoEndAsThePortingTableSays(t *testing.T) {
	mpitest.Run(t, 1, func(t *testing.T, c *mpi.Comm) {
		buf := []int{0}
		assert.Equal(t, mpi.Status{Source: mpi.ProcNull, Tag: mpi.AnyTag}, first(mpi.Recv(c, buf, mpi.ProcNull, 5)))
		assert.Equal(t, mpi.Status{}, first(mpi.Request{}.Wait()), "C has MPI_ANY_SOURCE and MPI_ANY_TAG")

		inactive := mpi.RecvInit(c, buf, 0, 7)
		_, done, err := inactive.Test()
		assert.True(t, done)
		assert.NoError(t, err)
		index, _, err := mpi.WaitAny(mpi.Request{}, inactive)
		assert.Equal(t, -1, index)
		assert.ErrorIs(t, err, mpi.ErrInvalid, "C succeeds, with MPI_UNDEFINED")

		cancelled := mpi.Irecv(c, buf, 0, 7)
		assert.True(t, cancelled.Cancel())
		assert.ErrorIs(t, errOf(cancelled.Wait()), context.Canceled, "C succeeds")
		assert.ErrorIs(t, mpi.WaitAll(cancelled), mpi.ErrInvalid, "C has made it MPI_REQUEST_NULL")
	})
}
