package mpi_test

import (
	"math"
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBalancedDimsAreAsEvenAsTheyCanBe(t *testing.T) {
	for _, c := range []struct {
		n          int
		dims, want []int
	}{
		{1, nil, nil},
		{1, []int{0, 0}, []int{1, 1}},
		{7, []int{0, 0}, []int{7, 1}},
		{72, []int{0, 0}, []int{9, 8}}, // dealing out prime factors gives 12 by 6
		{360, []int{0, 0, 0}, []int{9, 8, 5}},
		{24, []int{0, 2, 0}, []int{4, 2, 3}},
		{6, []int{2, 3}, []int{2, 3}},
		{math.MaxInt32, []int{0, 0}, []int{math.MaxInt32, 1}},
		{2095133040, make([]int, 12), []int{19, 17, 13, 11, 7, 5, 4, 4, 3, 3, 3, 3}},
	} {
		got, err := mpi.BalancedDims(c.n, c.dims)
		require.NoError(t, err)
		assert.Equal(t, c.want, got)
	}
	_, err := mpi.BalancedDims(0, []int{0})
	assert.ErrorContains(t, err, "n is 0")
}

func TestCartKnowsCoordinatesAndNeighbours(t *testing.T) {
	const null = mpi.ProcNull
	mpitest.Run(t, 6, func(t *testing.T, world *mpi.Comm) {
		me := world.Rank()
		grid, err := world.Cart([]int{0, 0}, []bool{true, false})
		require.NoError(t, err)
		assert.Equal(t, []int{3, 2}, grid.Dims())
		assert.Equal(t, []bool{true, false}, grid.Periodic())
		assert.Equal(t, []int{me / 2, me % 2}, grid.Coords())
		coords, err := grid.CoordsOf(3)
		require.NoError(t, err)
		assert.Equal(t, []int{1, 1}, coords)
		for at, want := range map[[2]int]int{{2, 0}: 4, {-1, 1}: 5, {7, 0}: 2, {0, 2}: null, {0, -1}: null} {
			rank, err := grid.RankAt(at[0], at[1])
			require.NoError(t, err)
			assert.Equal(t, want, rank)
		}
		for shift, want := range map[[2]int][2]int{
			{0, 1}: {(me + 4) % 6, (me + 2) % 6}, {0, -1}: {(me + 2) % 6, (me + 4) % 6}, {0, math.MaxInt}: {(me + 4) % 6, (me + 2) % 6},
			{1, 1}: [][2]int{{null, me + 1}, {me - 1, null}}[me%2], {1, 0}: {me, me}, {1, math.MinInt}: {null, null},
		} {
			from, to, err := grid.Shift(shift[0], shift[1])
			require.NoError(t, err)
			assert.Equal(t, want, [2]int{from, to}, "shift %v", shift)
		}
		assert.ErrorContains(t, lastOfThree(grid.Shift(2, 1)), "dim is 2")
		assert.ErrorContains(t, lastOfTwo(grid.CoordsOf(6)), "rank is 6")
		assert.ErrorContains(t, lastOfTwo(grid.RankAt(1)), "coords has 1 entries")
		assert.ErrorContains(t, lastOfTwo(grid.Sub(0, 2)), "keep[1] is 2")
		assert.ErrorContains(t, lastOfTwo(grid.Sub(1, 1)), "dimension 1 twice")
	})
}

func TestSubGridKeepsTheNamedDimensions(t *testing.T) {
	mpitest.Run(t, 12, func(t *testing.T, world *mpi.Comm) {
		grid, err := world.Cart([]int{2, 2, 3}, []bool{false, false, true})
		require.NoError(t, err)
		at := grid.Coords()
		plane, err := grid.Sub(2, 0)
		require.NoError(t, err)
		assert.Equal(t, []int{3, 2}, plane.Dims())
		assert.Equal(t, []bool{true, false}, plane.Periodic())
		assert.Equal(t, []int{at[2], at[0]}, plane.Coords())
		first := 3 * at[1]
		assert.Equal(t, []int{first, first + 6, first + 1, first + 7, first + 2, first + 8}, worldRanks(t, world, plane.Comm))

		point, err := grid.Sub()
		require.NoError(t, err)
		assert.Equal(t, 1, point.Size())
	})
}
