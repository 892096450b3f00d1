package mpi_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/require"
)

func exerciseVarying(unit int) rankFunc {
	return func(t *testing.T, c *mpi.Comm) {
		me, root := c.Rank(), c.Size()/2
		ragged := func(from, to int) []uint64 { return blockOf(from, to, (from+2*to+1)%3*unit) }
		appended := func(name string, want, got []uint64, err error) {
			require.NoError(t, err)
			require.True(t, slices.Equal(append([]uint64{7}, want...), got), name)
		}
		want, wantCounts := joinRanks(c, func(from int) []uint64 { return ragged(from, 0) })
		got, counts, err := mpi.Allgatherv(c, []uint64{7}, ragged(me, 0))
		appended("Allgatherv", want, got, err)
		require.Equal(t, wantCounts, counts)

		if me != root {
			want, wantCounts = nil, nil
		}
		got, counts, err = mpi.Gatherv(c, []uint64{7}, ragged(me, 0), root)
		appended("Gatherv", want, got, err)
		require.Equal(t, wantCounts, counts)

		got, err = mpi.Scatterv(c, []uint64{7}, want, wantCounts, root)
		appended("Scatterv", ragged(me, 0), got, err)

		src, srcCounts := joinRanks(c, func(to int) []uint64 { return ragged(me, to) })
		want, wantCounts = joinRanks(c, func(from int) []uint64 { return ragged(from, me) })
		got, counts, err = mpi.Alltoallv(c, []uint64{7}, src, srcCounts)
		appended("Alltoallv", want, got, err)
		require.Equal(t, wantCounts, counts)

		src = slices.Grow(src, len(want))
		got, _, err = mpi.Alltoallv(c, src[:0], src, srcCounts)
		require.NoError(t, err)
		require.True(t, slices.Equal(want, got), "Alltoallv over its own src")
	}
}

func TestVaryingFormsAppendBlocksOfAnyLength(t *testing.T) {
	eachRankCount(t, func(t *testing.T, n int) { mpitest.Run(t, n, exerciseVarying(2)) })
	for _, forced := range forcings()[:6] {
		t.Run(forced, func(t *testing.T) {
			t.Setenv("RANKWIRE_COLL", forced)
			mpitest.Run(t, 5, exerciseVarying(large/16))
		})
	}
}

func exerciseValues[T any](t *testing.T, c *mpi.Comm, of func(rank int) T) {
	me, root := c.Rank(), c.Size()-1
	want, _ := joinRanks(c, func(rank int) []T { return []T{of(rank)} })
	one, err := mpi.BcastValue(c, of(me), root)
	require.NoError(t, err)
	require.Equal(t, of(root), one)

	all, err := mpi.AllgatherValues(c, of(me))
	require.NoError(t, err)
	require.Equal(t, want, all)

	if me != root {
		want = nil
	}
	all, err = mpi.GatherValues(c, of(me), root)
	require.NoError(t, err)
	require.Equal(t, want, all)

	one, err = mpi.ScatterValues(c, want, root)
	require.NoError(t, err)
	require.Equal(t, of(me), one)
}

func TestValueFormsCarryAnyEncodableValue(t *testing.T) {
	type record struct {
		Name  string
		Parts map[string][]int
	}
	type private struct{ x, y float32 }
	eachRankCount(t, func(t *testing.T, n int) {
		mpitest.Run(t, n, func(t *testing.T, c *mpi.Comm) {
			exerciseValues(t, c, func(rank int) string { return strings.Repeat("é", rank*rank) })
			exerciseValues(t, c, func(rank int) private { return private{float32(rank), 2} })
			exerciseValues(t, c, func(rank int) record { return record{fmt.Sprint(rank), map[string][]int{"a": {rank, 1}}} })
		})
	})
}

func TestValueThatCannotBeEncodedLeavesNobodyWaiting(t *testing.T) {
	type unregistered struct{ A int }
	mpitest.Run(t, 3, func(t *testing.T, c *mpi.Comm) {
		values, says := []any{1, unregistered{1}, 2}, "rank 1 could not encode"
		if c.Rank() == 1 {
			says = "cannot be encoded"
		}
		_, err := mpi.BcastValue(c, values[c.Rank()], 1)
		require.ErrorContains(t, err, says)
		_, err = mpi.AllgatherValues(c, values[c.Rank()])
		require.ErrorContains(t, err, says)
		_, err = mpi.ScatterValues(c, values, 1)
		require.ErrorContains(t, err, says)
		require.NoError(t, c.Barrier())
	})
}
