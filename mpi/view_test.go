package mpi_test

import (
	"math"
	"slices"
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/require"
)

func counting(n int) []int32 {
	s := make([]int32, n)
	for i := range s {
		s[i] = int32(i)
	}
	return s
}

func TestSubarrayArrivesInAnotherLayout(t *testing.T) {
	for _, c := range []struct{ dims, start, size []int }{
		{[]int{4, 5, 6}, []int{1, 2, 3}, []int{2, 3, 2}},
		{[]int{4, 5, 6}, []int{1, 0, 0}, []int{2, 5, 6}},
		{[]int{4, 5, 6}, []int{0, 0, 5}, []int{4, 5, 1}},
		{[]int{4, 5, 6}, []int{0, 5, 0}, []int{4, 0, 6}},
		{[]int{60, 70, 50}, []int{3, 1, 7}, []int{54, 61, 39}},
	} {
		var picked []int32
		for z := range c.size[0] {
			for y := range c.size[1] {
				for x := range c.size[2] {
					picked = append(picked, int32(((z+c.start[0])*c.dims[1]+y+c.start[1])*c.dims[2]+x+c.start[2]))
				}
			}
		}
		bothWays(t, 2, roles(func(t *testing.T, world *mpi.Comm) {
			v, err := mpi.Subarray(counting(c.dims[0]*c.dims[1]*c.dims[2]), c.dims, c.start, c.size)
			require.NoError(t, err)
			require.NoError(t, mpi.WaitAll(mpi.IsendView(world, v, 1, 0), mpi.IsendView(world, v, 1, 0)))
		}, func(t *testing.T, world *mpi.Comm) {
			plain, _, err := mpi.RecvAppend[int32](world, nil, 0, 0)
			require.NoError(t, err)
			require.True(t, slices.Equal(picked, plain))

			got := slices.Repeat([]int32{-1}, len(picked)/2*5)
			want := slices.Clone(got)
			for i, value := range picked {
				want[i/2*5+i%2] = value
			}
			v, err := mpi.Strided(got, len(picked)/2, 2, 5)
			require.NoError(t, err)
			status, err := mpi.IrecvView(world, v, 0, 0).Wait()
			require.NoError(t, err)
			require.Equal(t, len(picked), status.Count)
			require.True(t, slices.Equal(want, got))
		}))
	}
}

func TestShortViewIsNotOverrun(t *testing.T) {
	mpitest.Run(t, 1, func(t *testing.T, c *mpi.Comm) {
		got := make([]int32, 6)
		v, err := mpi.Strided(got[1:], 2, 1, 2)
		require.NoError(t, err)
		err = mpi.WaitAll(mpi.IrecvView(c, v, 0, 0), mpi.Isend(c, []int32{7, 8, 9}, 0, 0))
		require.ErrorIs(t, err, mpi.ErrTruncate)
		require.Equal(t, []int32{0, 7, 0, 8, 0, 0}, got)
	})
}

func TestViewPastItsSliceIsAnError(t *testing.T) {
	buf := make([]int32, 12, 100)
	_, err := mpi.Strided(buf, 3, 2, 5)
	require.NoError(t, err)
	for _, c := range [][3]int{{3, 3, 5}, {4, 1, 4}, {1, 13, 0}, {2, 3, 2}, {-1, 1, 1}, {2, 1, -1}, {3, 1, math.MaxInt/2 + 1}} {
		_, err := mpi.Strided(buf, c[0], c[1], c[2])
		require.ErrorIs(t, err, mpi.ErrInvalid, "%v", c)
	}
	for _, c := range [][3][]int{
		{{4, 4}, {0, 0}, {1, 1}}, {{3, 4}, {2, 0}, {2, 1}}, {{3, 4}, {0, -1}, {1, 1}}, {{3, 4}, {0}, {1, 1}}, {},
		{{1 << 32, 1 << 32}, {0, 0}, {1, 1}},
	} {
		_, err := mpi.Subarray(buf, c[0], c[1], c[2])
		require.ErrorIs(t, err, mpi.ErrInvalid, "%v", c)
	}
}
