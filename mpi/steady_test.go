//go:build !race

// The race detector changes what the compiler allocates.

package mpi_test

import (
	"cmp"
	"fmt"
	"math"
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSteadyStateAllocatesNothing(t *testing.T) {
	mpitest.RunProcs(t, 2, func(t *testing.T, c *mpi.Comm) {
		type cell struct {
			ID    int32
			Value float32
		}
		peer := 1 - c.Rank()
		for _, n := range []int{1, 500, large / 8} {
			out, in := make([]cell, n), make([]cell, n)
			var failure error
			note := func(_ mpi.Status, err error) {
				if err != nil {
					failure = err
				}
			}
			round := func() {
				received := mpi.Irecv(c, in, peer, 0)
				note(mpi.Status{}, mpi.Send(c, out, peer, 0))
				note(received.Wait())
				sent := mpi.Isend(c, out, peer, 0)
				note(mpi.Recv(c, in, peer, 0))
				note(mpi.Status{}, mpi.WaitAll(sent))
			}
			for range 50 {
				round()
			}
			assert.Zero(t, testing.AllocsPerRun(200, round), "%d elements", n)
			require.NoError(t, failure)
		}
	})
}

func TestSteadyCollectivesAllocateNothing(t *testing.T) {
	for _, n := range []int{2, 3} {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			mpitest.RunProcs(t, n, func(t *testing.T, c *mpi.Comm) {
				dst, src, locs := make([]float64, large/8), make([]float64, large/8), make([]mpi.Loc[float64], 1)
				user := mpi.OpOf(math.Hypot)
				round := func() {
					_, err := mpi.AllreduceValue(c, 1.5, mpi.Max)
					for _, err := range [...]error{
						err, c.Barrier(), mpi.Bcast(c, dst[:1], 0), mpi.Bcast(c, dst, 1),
						mpi.Allreduce(c, dst[:1], src[:1], mpi.Sum), mpi.Allreduce(c, dst, src, mpi.Sum),
						mpi.Allreduce(c, dst, dst, user), mpi.Allreduce(c, locs, locs, mpi.MinLoc),
						mpi.WaitAll(mpi.Iallreduce(c, dst[:9], dst[:9], mpi.Sum), c.Ibarrier()),
					} {
						if err != nil {
							t.Fatal(err)
						}
					}
				}
				for range 20 {
					round()
				}
				require.Zero(t, testing.AllocsPerRun(50, round))
			})
		})
	}
}

func TestSteadyHalosAndPersistentCollectivesAllocateNothing(t *testing.T) {
	mpitest.RunProcs(t, 2, func(t *testing.T, c *mpi.Comm) {
		parts := func() (all []mpi.Part[int]) {
			scattered, err := mpi.Indexed(make([]int, large/8), shared().Perm(large/8))
			require.NoError(t, err)
			for _, v := range []mpi.View[int]{mpi.Whole([]int{0}), mpi.Whole(make([]int, large/8)), scattered} {
				all = append(all, mpi.Part[int]{Rank: 1 - c.Rank(), View: v})
			}
			return all
		}
		sums := make([]int, large/8)
		both := []mpi.Request{mpi.HaloInit(c, parts(), parts()), mpi.AllreduceInit(c, sums, sums, mpi.Sum)}
		step := func() {
			if err := cmp.Or(mpi.StartAll(both...), mpi.WaitAll(both...)); err != nil {
				t.Fatal(err)
			}
		}
		for range 20 {
			step()
		}
		require.Zero(t, testing.AllocsPerRun(50, step))
	})
}
