package mpi_test

import (
	"context"
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// worldRanks returns who is in c, as their messages say and as Translate does.
func worldRanks(t *testing.T, world, c *mpi.Comm) []int {
	ranks, err := mpi.AllgatherValues(c, world.Rank())
	require.NoError(t, err)
	for rank, want := range ranks {
		got, err := c.Translate(rank, world)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	return ranks
}

func TestDupKeepsMessagesApart(t *testing.T) {
	mpitest.Run(t, 2, func(t *testing.T, world *mpi.Comm) {
		ctx, cancel := context.WithCancel(t.Context())
		dup, err := world.WithContext(ctx).Dup()
		cancel() // which bounds only the call
		require.NoError(t, err)
		other := 1 - world.Rank()
		sends := []mpi.Request{mpi.Isend(world, []int{1}, other, 0), mpi.Isend(dup, []int{2}, other, 0)}
		for i, c := range []*mpi.Comm{dup, world} {
			got, _, err := mpi.RecvValue[int](c, mpi.AnySource, mpi.AnyTag)
			require.NoError(t, err)
			assert.Equal(t, 2-i, got)
		}
		require.NoError(t, mpi.WaitAll(sends...))
	})
}

func TestConcurrentDupsNeverCollide(t *testing.T) {
	mpitest.Run(t, 4, func(t *testing.T, world *mpi.Comm) {
		var all sync.WaitGroup
		for line := range 8 {
			c, err := world.Split(0, (world.Rank()+line)%4) // each rank leads two lines
			require.NoError(t, err)
			all.Go(func() {
				for generation := range 20 {
					if c, err = c.Dup(); !assert.NoError(t, err) {
						return
					}
					sum, err := mpi.AllreduceValue(c, 100*line+generation, mpi.Sum)
					assert.NoError(t, err)
					assert.Equal(t, 4*(100*line+generation), sum)
				}
			})
		}
		all.Wait()
	})
}

func TestSplitGroupsByColorAndOrdersByKey(t *testing.T) {
	mpitest.Run(t, 7, func(t *testing.T, world *mpi.Comm) {
		me := world.Rank()
		c, err := world.Split([]int{5, 0, 5, -1, 5, 0, math.MaxInt}[me], []int{math.MaxInt, 0, math.MinInt, 0, 3, 0, 0}[me])
		require.NoError(t, err)
		defer func() { assert.NoError(t, c.Close()) }()
		if me == 3 {
			assert.Nil(t, c)
			return
		}
		want := [][]int{{2, 4, 0}, {1, 5}, {2, 4, 0}, nil, {2, 4, 0}, {1, 5}, {6}}[me]
		assert.Equal(t, want, worldRanks(t, world, c))
		assert.Equal(t, slices.Index(want, me), c.Rank())
		for _, stranger := range []int{3, mpi.ProcNull} {
			rank, err := world.Translate(stranger, c)
			require.NoError(t, err)
			assert.Equal(t, mpi.ProcNull, rank)
		}
	})
}

func TestSplitNodeJoinsTheRanksOfOneHost(t *testing.T) {
	mpitest.Run(t, 3, func(t *testing.T, world *mpi.Comm) {
		node, err := world.SplitNode()
		require.NoError(t, err)
		assert.Equal(t, []int{0, 1, 2}, worldRanks(t, world, node))
	})
}

func TestSubsetFollowsItsList(t *testing.T) {
	mpitest.Run(t, 6, func(t *testing.T, world *mpi.Comm) {
		list := [][]int{{4, 0, 2}, {5, 1}, {4, 0, 2}, {5, 1}, {4, 0, 2}, {5, 1}}[world.Rank()]
		c, err := world.Subset(list)
		require.NoError(t, err)
		if world.Rank() == 3 {
			assert.Nil(t, c)
		} else {
			assert.Equal(t, list, worldRanks(t, world, c))
		}
	})
}

func TestMembersThatDisagreeGetAnError(t *testing.T) {
	mpitest.Run(t, 4, func(t *testing.T, world *mpi.Comm) {
		_, err := world.Subset([][]int{{0, 1, 2, 3}, {0, 1, 3, 2}}[world.Rank()/3])
		assert.ErrorContains(t, err, "of the 4 members passed the same ranks")
		_, err = world.Cart([]int{0, 0}, []bool{world.Rank() == 0, false})
		assert.ErrorContains(t, err, "of the 4 members passed the same dims and periodic")
	})
}

func TestClosedCommunicatorRefusesNewWorkAndFinishesOld(t *testing.T) {
	mpitest.Run(t, 3, func(t *testing.T, world *mpi.Comm) {
		c, err := world.Dup()
		require.NoError(t, err)
		buf := slices.Repeat([]int{1}, large/8)
		r := mpi.Iallreduce(c, buf, buf, mpi.Sum)
		require.NoError(t, c.Close())
		for _, err := range []error{
			c.Barrier(), mpi.WaitAll(c.Ibarrier()), mpi.Bcast[int](c, nil, 0), lastOfThree(mpi.Allgatherv[int](c, nil, nil)),
			lastOfTwo(c.Dup()), lastOfTwo(c.Split(0, 0)), lastOfTwo(c.Cart([]int{0}, nil)), c.Close(),
		} {
			assert.ErrorIs(t, err, mpi.ErrInvalid)
			assert.ErrorContains(t, err, "the communicator is closed")
		}
		require.NoError(t, mpi.WaitAll(r))
		assert.Equal(t, []int{3}, slices.Compact(buf))
	})
}
