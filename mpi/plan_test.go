package mpi_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func lastOfTwo[A any](_ A, err error) error           { return err }
func lastOfThree[A, B any](_ A, _ B, err error) error { return err }

func TestBadCollectiveArgumentIsNamedAndNothingIsSent(t *testing.T) {
	mpitest.Run(t, 2, func(t *testing.T, c *mpi.Comm) {
		// Only rank 0 makes the mistakes, so anything that it sent would spoil the last call.
		if c.Rank() == 0 {
			for says, err := range collectiveMistakes(c) {
				assert.ErrorIs(t, err, mpi.ErrInvalid, says)
				assert.ErrorContains(t, err, says)
			}
		}
		reducesTo(t, c, mpi.Sum, 3, 1, 2)
	})
}

func collectiveMistakes(c *mpi.Comm) map[string]error {
	a, b := make([]float64, 8), make([]float64, 8)
	return map[string]error{
		"mpi.Bcast on rank 0: invalid argument: root is 2, and must be from 0 to 1": mpi.Bcast(c, a, 2),
		"mpi.Ibcast on rank 0: invalid argument: root is -1":                        mpi.WaitAll(mpi.Ibcast(c, a, -1)),

		"root is 3":                             mpi.Reduce(c, a, b, mpi.Sum, 3),
		"root is 4":                             mpi.Gather(c, a, b[:4], 4),
		"root is 5":                             lastOfThree(mpi.Gatherv(c, a, b, 5)),
		"root is 6":                             lastOfTwo(mpi.Scatterv(c, a, b, nil, 6)),
		"root is 7":                             lastOfTwo(mpi.BcastValue(c, "", 7)),
		"root is -2":                            lastOfTwo(mpi.GatherValues(c, "", -2)),
		"dst has 7 elements and src 8":          mpi.Allreduce(c, a[:7], b, mpi.Sum),
		"dst has 0 elements and src 8":          mpi.Reduce(c, nil, b, mpi.Sum, 0),
		"dst has 8 elements and src 6":          mpi.Alltoall(c, a, b[:6]),
		"7 elements, which do not divide":       mpi.Alltoall(c, a[:7], b[:7]),
		"dst has 8 elements, and must have 6":   mpi.Gather(c, a, b[:3], 0),
		"src has 8 elements, and must have 4":   mpi.Scatter(c, a[:2], b, 0),
		"src has 3 elements, and must have 16":  mpi.ReduceScatter(c, a, b[:3], mpi.Sum),
		"its 7 elements do not divide":          mpi.Allgather(c, a[:7], a[:7]),
		"dst and src overlap in part: they":     mpi.Scan(c, a[1:], a[:7], mpi.Sum),
		"dst and src overlap in part: src must": mpi.Allgather(c, a, a[4:]),
		"dst and src overlap in part: dst must": mpi.ReduceScatter(c, a[1:5], a, mpi.Sum),
		"BitOr does not apply to float64":       mpi.Exscan(c, a, b, mpi.BitOr),
		"Sum does not apply to bool":            lastOfTwo(mpi.AllreduceValue(c, true, mpi.Sum)),
		"OpOf[float64] does not apply to int":   lastOfTwo(mpi.AllreduceValue(c, 1, mpi.OpOf(math.Max))),
		"op is the zero Op":                     mpi.Allreduce(c, a, b, mpi.OpOf[float64](nil)),
		"string holds a pointer":                mpi.Bcast(c, []string{""}, 0),
		"*int holds a pointer":                  lastOfThree(mpi.Allgatherv[*int](c, nil, nil)),
		"chan int means nothing":                lastOfTwo(mpi.AllgatherValues[chan int](c, nil)),
		"counts has 1 entries":                  lastOfTwo(mpi.Scatterv(c, nil, a, []int{8}, 0)),
		"counts[0] is -1":                       lastOfThree(mpi.Alltoallv(c, nil, a, []int{-1, 9})),
		"counts add up to 7, and src has 8":     lastOfThree(mpi.Alltoallv(c, nil, a, []int{3, 4})),
		"counts[:2] add up to more than the 8":  lastOfThree(mpi.Alltoallv(c, nil, a, []int{3, math.MaxInt})),
		"values has 3 entries":                  lastOfTwo(mpi.ScatterValues(c, make([]string, 3), 0)),
		"ranks[1] is 2":                         lastOfTwo(c.Subset([]int{0, 2})),
		"ranks[0] and ranks[1] are both 1":      lastOfTwo(c.Subset([]int{1, 1})),
		"dims [3 0] cannot make a grid of 2":    lastOfTwo(c.Cart([]int{3, 0}, nil)),
		"dims [2 2] cannot make a grid of 2":    lastOfTwo(c.Cart([]int{2, 2}, nil)),
		"dims[0] is -2":                         lastOfTwo(c.Cart([]int{-2}, nil)),
		"periodic has 1 entries, and dims 2":    lastOfTwo(c.Cart([]int{0, 0}, []bool{true})),
		"rank is 2":                             lastOfTwo(c.Translate(2, c)),
		"to is nil":                             lastOfTwo(c.Translate(0, nil)),
	}
}

// failsSomewhere runs f on a communicator of its own. Some rank must get want, and any
// other error must be the revocation that follows.
func failsSomewhere(t *testing.T, world *mpi.Comm, want error, f func(c *mpi.Comm) error) error {
	c, err := world.Dup()
	require.NoError(t, err)
	err = f(c)
	if err != nil && !errors.Is(err, mpi.ErrRevoked) {
		assert.ErrorIs(t, err, want)
	}
	found, reduceErr := mpi.AllreduceValue(world, errors.Is(err, want), mpi.LogicalOr)
	require.NoError(t, reduceErr)
	assert.True(t, found, "no rank got %v", want)
	return err
}

func TestRanksWhoseLengthsDifferGetAnError(t *testing.T) {
	for _, forced := range forcings()[:2] {
		t.Run(forced, func(t *testing.T) {
			t.Setenv("RANKWIRE_COLL", forced)
			mpitest.Run(t, 5, func(t *testing.T, world *mpi.Comm) {
				for odd, lengths := range [][2]int{{3, 4}, {4, 0}, {1, large / 4}, {large / 4, 1}, {large / 4, large/4 + 1}} {
					buf := make([]float64, lengths[0])
					if world.Rank() == odd {
						buf = make([]float64, lengths[1])
					}
					c, err := world.Dup()
					require.NoError(t, err)
					require.Error(t, mpi.Allreduce(c, buf, buf, mpi.Sum), "lengths %v", lengths)
				}
			})
		})
	}
}

func TestRanksWhoseCallsDifferGetAnError(t *testing.T) {
	mpitest.Run(t, 2, func(t *testing.T, world *mpi.Comm) {
		me := world.Rank()
		err := failsSomewhere(t, world, mpi.ErrTruncate, func(c *mpi.Comm) error { return mpi.Bcast(c, make([]int32, 3+me), 0) })
		if me == 1 {
			assert.ErrorContains(t, err, "mpi.Bcast on rank 1, with rank 0")
			assert.ErrorContains(t, err, "3 elements (12 bytes) came where 4 elements (16 bytes) were due")
		}
		for _, differ := range []struct {
			want  error
			calls [2]func(*mpi.Comm) error
		}{
			{mpi.ErrTypeMismatch, [...]func(*mpi.Comm) error{allreduceOf[int64](1, mpi.Sum), allreduceOf[float64](1, mpi.Sum)}},
			{mpi.ErrInvalid, [...]func(*mpi.Comm) error{allreduceOf[int64](1, mpi.Sum), allreduceOf[int64](1, mpi.Max)}},
			{mpi.ErrInvalid, [...]func(*mpi.Comm) error{allreduceOf[int64](1, mpi.Sum), allreduceOf[byte](8, mpi.Sum)}},
			{mpi.ErrInvalid, [...]func(*mpi.Comm) error{allreduceOf[int64](0, mpi.Sum), (*mpi.Comm).Barrier}},
		} {
			assert.Error(t, failsSomewhere(t, world, differ.want, differ.calls[me]))
		}
	})
}

func allreduceOf[T any](count int, op mpi.Op) func(*mpi.Comm) error {
	return func(c *mpi.Comm) error { return mpi.Allreduce(c, make([]T, count), make([]T, count), op) }
}

func TestOpThatPanicsFailsTheCollective(t *testing.T) {
	mpitest.Run(t, 3, func(t *testing.T, world *mpi.Comm) {
		c, err := world.Dup()
		require.NoError(t, err)
		_, err = mpi.AllreduceValue(c, 1, mpi.OpOf(func(int, int) int { panic("out of cheese") }))
		require.Error(t, err)
		texts, err := mpi.AllgatherValues(world, err.Error())
		require.NoError(t, err)
		assert.Contains(t, string(slices.Concat([]byte(texts[0]), []byte(texts[1]), []byte(texts[2]))), "the op panicked: out of cheese")
	})
}

func TestCancellingACollectiveRevokesItsCommunicator(t *testing.T) {
	mpitest.Run(t, 3, func(t *testing.T, world *mpi.Comm) {
		for _, early := range []bool{true, false} {
			c, err := world.Dup()
			require.NoError(t, err)
			switch ctx, cancel := context.WithCancel(t.Context()); world.Rank() {
			case 0:
				if early {
					cancel()
				}
				r := c.WithContext(ctx).Ibarrier()
				cancel()
				require.ErrorIs(t, mpi.WaitAll(r), context.Canceled)
			case 1:
				cancel()
				require.ErrorIs(t, c.Barrier(), mpi.ErrRevoked)
			default:
				cancel() // it never comes to the barrier
			}
			require.NoError(t, world.Barrier())
		}
	})
}
