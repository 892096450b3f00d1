package mpi_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// die stops this rank without a goodbye, which its unmatched send holds back.
func die(t *testing.T, world *mpi.Comm) {
	const neverReceived = signalTag + 1
	mpi.Issend[byte](world, nil, 0, neverReceived)
	assert.ErrorIs(t, world.Shutdown(ended(t)), context.Canceled)
}

// rounds has the calls that programs repeat. Each makes a round in which all ranks need the last one.
func rounds() map[string]func(c *mpi.Comm, n int) (round func() error) {
	again := func(r mpi.Request) func() error {
		return func() error {
			if err := r.Start(); err != nil {
				return err
			}
			return errOf(r.Wait())
		}
	}
	return map[string]func(c *mpi.Comm, n int) func() error{
		"Exchange": func(c *mpi.Comm, n int) func() error {
			return func() error { return errOf(mpi.Exchange(c, map[int][]int{(c.Rank() + 1) % c.Size(): make([]int, n)})) }
		},
		"HaloInit": func(c *mpi.Comm, n int) func() error {
			var recv, send []mpi.Part[int]
			for rank := range c.Size() {
				recv = append(recv, mpi.Part[int]{Rank: rank, View: mpi.Whole(make([]int, n))})
				send = append(send, mpi.Part[int]{Rank: rank, View: mpi.Whole(make([]int, n))})
			}
			return again(mpi.HaloInit(c, recv, send))
		},
		"AllreduceInit": func(c *mpi.Comm, n int) func() error {
			return again(mpi.AllreduceInit(c, make([]int, n), make([]int, n), mpi.Sum))
		},
	}
}

func eachRound(t *testing.T, f func(t *testing.T, prepare func(c *mpi.Comm) (round func() error))) {
	for name, prepare := range rounds() {
		for _, n := range []int{1, large / 8} {
			t.Run(fmt.Sprint(name, "/", n), func(t *testing.T) {
				f(t, func(c *mpi.Comm) func() error { return prepare(c, n) })
			})
		}
	}
}

func TestRoundsFailOnEverySurvivorOfADeath(t *testing.T) {
	eachRound(t, func(t *testing.T, prepare func(*mpi.Comm) func() error) {
		mpitest.Run(t, 4, func(t *testing.T, c *mpi.Comm) {
			round := prepare(c)
			require.NoError(t, round())
			if c.Rank() == 3 {
				for rank := range 3 {
					await(t, c, rank)
				}
				die(t, c)
				return
			}
			signal(t, c, 3)
			assert.ErrorIs(t, round(), mpi.ErrPeerLost)
			assert.ErrorIs(t, round(), mpi.ErrPeerLost)
			survivors, err := c.Shrink()
			require.NoError(t, err)
			assert.NoError(t, prepare(survivors)())
			assert.Zero(t, c.Stats().Pending)
		})
	})
}

func TestRoundsEndOnAllRanksWithTheContextOfOne(t *testing.T) {
	eachRound(t, func(t *testing.T, prepare func(*mpi.Comm) func() error) {
		mpitest.Run(t, 4, func(t *testing.T, c *mpi.Comm) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			round := prepare(dup(t, c).WithContext(ctx))
			require.NoError(t, round())
			require.NoError(t, c.Barrier())
			switch c.Rank() {
			case 0:
				go func() { await(t, c, 1); cancel() }()
				assert.ErrorIs(t, round(), context.Canceled)
			case 1:
				signal(t, c, 0)
				fallthrough
			case 2:
				assert.ErrorIs(t, round(), mpi.ErrRevoked)
			}
			require.NoError(t, c.Barrier())
			assert.Zero(t, c.Stats().Pending)
		})
	})
}

func TestRoundsPassTheChecks(t *testing.T) {
	eachRound(t, func(t *testing.T, prepare func(*mpi.Comm) func() error) {
		mpitest.Options{Check: true}.Run(t, 3, func(t *testing.T, c *mpi.Comm) {
			round := prepare(c)
			for range 3 {
				require.NoError(t, round())
			}
		})
	})
}

func TestRoundOnAClosedCommunicatorLeavesOtherRanksAlone(t *testing.T) {
	eachRound(t, func(t *testing.T, prepare func(*mpi.Comm) func() error) {
		mpitest.Run(t, 2, func(t *testing.T, c *mpi.Comm) {
			d := dup(t, c)
			if round := prepare(d); c.Rank() == 0 {
				require.NoError(t, d.Close())
				assert.ErrorIs(t, round(), mpi.ErrInvalid)
				signal(t, c, 1)
				return
			}
			await(t, c, 0)
			signal(t, d, 1)
			await(t, d, 1)
		})
	})
}

func TestDiscardLeavesTheNewsOfADeathToAReceive(t *testing.T) {
	const late, wanted = 1, 2
	for _, before := range []bool{true, false} {
		mpitest.Run(t, 3, roles(func(t *testing.T, c *mpi.Comm) {
			if before {
				mpi.Discard(c, mpi.AnySource, late)
			}
			signal(t, c, 2)
			assert.ErrorIs(t, errOf(mpi.Recv[byte](c, nil, 2, wanted)), mpi.ErrPeerLost)
			if !before {
				mpi.Discard(c, mpi.AnySource, late)
			}
			_, done, err := mpi.Irecv[byte](c, nil, mpi.AnySource, wanted).Test()
			require.True(t, done, "the receive waits, and its sender may be the dead rank")
			assert.ErrorIs(t, err, mpi.ErrPeerLost)
			signal(t, c, 1)
			await(t, c, 1)
		}, func(t *testing.T, c *mpi.Comm) {
			await(t, c, 0)
			assert.NoError(t, mpi.Ssend[byte](c, nil, 0, late))
			signal(t, c, 0)
		}, func(t *testing.T, c *mpi.Comm) {
			await(t, c, 0)
			die(t, c)
		}))
	}
}

func TestFreedPersistentCollectiveRunsOn(t *testing.T) {
	mpitest.Run(t, 3, func(t *testing.T, c *mpi.Comm) {
		d, sums := dup(t, c), make([]int, large/8)
		r := mpi.AllreduceInit(d, sums, slices.Repeat([]int{1}, len(sums)), mpi.Sum)
		require.NoError(t, r.Start())
		if c.Rank() == 0 {
			require.NoError(t, r.Free())
			require.NoError(t, d.Close())
		} else {
			require.NoError(t, errOf(r.Wait()))
			assert.Equal(t, slices.Repeat([]int{3}, len(sums)), sums)
		}
		require.NoError(t, c.Barrier())
	})
}

// The last rank hears of a revocation by way of others, which its send may outrun.
func TestSendToARankThatRevokedAndClosedIsRevoked(t *testing.T) {
	mpitest.Run(t, 8, func(t *testing.T, c *mpi.Comm) {
		for range 30 {
			d, last := dup(t, c), c.Size()-1
			require.NoError(t, c.Barrier())
			switch c.Rank() {
			case 0:
				d.Revoke()
				require.NoError(t, d.Close())
				signal(t, c, last)
			case last:
				await(t, c, 0)
				require.ErrorIs(t, mpi.Ssend[byte](d, nil, 0, 0), mpi.ErrRevoked)
			}
			if require.NoError(t, c.Barrier()); c.Rank() != 0 {
				require.NoError(t, d.Close())
			}
		}
	})
}
