package mpi_test

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func roundTrips(t *testing.T, c *mpi.Comm, n, size, tag int) {
	buf := make([]byte, size)
	for i := range 2 * n {
		if i%2 == c.Rank() {
			require.NoError(t, mpi.Send(c, buf, 1-c.Rank(), tag))
		} else {
			_, err := mpi.Recv(c, buf, 1-c.Rank(), tag)
			require.NoError(t, err)
		}
	}
}

// otherWorkGoesOn has messages, a collective and a deadline, on a pair of ranks.
func otherWorkGoesOn(t *testing.T, c *mpi.Comm) {
	roundTrips(t, c, 20, 8, 1)
	roundTrips(t, c, 2, large, 1)
	sum, err := mpi.AllreduceValue(c, 1, mpi.OpOf(func(a, b int) int { return a + b }))
	require.NoError(t, err)
	require.Equal(t, 2, sum)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err = mpi.Recv[byte](c.WithContext(ctx), nil, 1-c.Rank(), 2)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.NoError(t, c.Barrier()) // or the other rank might close its world first
}

// waysToReduce each return what waits for the reduction.
func waysToReduce() map[string]func(c *mpi.Comm, buf []int, op mpi.Op) (wait func() error) {
	aside := func(f func() error) func() error {
		result := make(chan error, 1)
		go func() { result <- f() }()
		return func() error { return <-result }
	}
	return map[string]func(*mpi.Comm, []int, mpi.Op) func() error{
		"blocking": func(c *mpi.Comm, buf []int, op mpi.Op) func() error {
			return aside(func() error { return mpi.Allreduce(c, buf, buf, op) })
		},
		"waited for": func(c *mpi.Comm, buf []int, op mpi.Op) func() error {
			r := mpi.Iallreduce(c, buf, buf, op)
			return aside(func() error { return mpi.WaitAll(r) })
		},
		"unattended": func(c *mpi.Comm, buf []int, op mpi.Op) func() error {
			r := mpi.Iallreduce(c, buf, buf, op)
			return func() error { return mpi.WaitAll(r) }
		},
	}
}

func TestTrafficAndDeadlinesGoOnBesideABlockedOp(t *testing.T) {
	for name, start := range waysToReduce() {
		t.Run(name, func(t *testing.T) {
			bothWays(t, 2, func(t *testing.T, c *mpi.Comm) {
				other, err := c.Dup()
				require.NoError(t, err)
				var entered atomic.Bool
				release, buf := make(chan struct{}), []int{c.Rank() + 1}
				wait := start(c, buf, mpi.OpOf(func(a, b int) int {
					entered.Store(true)
					<-release
					return 10*a + b
				}))
				// These calls poll, so one of them may well be the first to see the reduction's message.
				for all := false; !all; {
					all, err = mpi.AllreduceValue(other, entered.Load(), mpi.LogicalAnd)
					require.NoError(t, err)
				}
				otherWorkGoesOn(t, other)
				close(release)
				require.NoError(t, wait())
				assert.Equal(t, []int{12}, buf)
			})
		})
	}
}

func TestOpMayCommunicate(t *testing.T) {
	for name, start := range waysToReduce() {
		t.Run(name, func(t *testing.T) {
			bothWays(t, 2, func(t *testing.T, c *mpi.Comm) {
				other, err := c.Dup()
				require.NoError(t, err)
				// Each rank's server doubles numbers, for the other's op.
				var served sync.WaitGroup
				served.Go(func() {
					for {
						n, _, err := mpi.RecvValue[int](other, 1-c.Rank(), 0)
						if !assert.NoError(t, err) || n < 0 || !assert.NoError(t, mpi.SendValue(other, 2*n, 1-c.Rank(), 1)) {
							return
						}
					}
				})
				buf := []int{c.Rank() + 1}
				require.NoError(t, start(c, buf, mpi.OpOf(func(a, b int) int {
					assert.NoError(t, mpi.SendValue(other, a+b, 1-c.Rank(), 0))
					doubled, _, err := mpi.RecvValue[int](other, 1-c.Rank(), 1)
					assert.NoError(t, err)
					return doubled / 2
				}))())
				assert.Equal(t, []int{3}, buf)
				require.NoError(t, mpi.SendValue(other, -1, 1-c.Rank(), 0))
				served.Wait()
			})
		})
	}
}

func TestTrafficAndDeadlinesGoOnBesideABlockedCallback(t *testing.T) {
	bothWays(t, 2, func(t *testing.T, c *mpi.Comm) {
		entered, release := make(chan struct{}), make(chan struct{})
		r := mpi.Irecv[byte](c, nil, 1-c.Rank(), 0)
		r.OnComplete(func(mpi.Status, error) {
			close(entered)
			<-release
		})
		require.NoError(t, mpi.Send[byte](c, nil, 1-c.Rank(), 0))
		<-entered
		otherWorkGoesOn(t, c)
		close(release)
		require.NoError(t, r.Free())
	})
}

func TestParkedGoroutineIsServedWhateverTheOthersDo(t *testing.T) {
	for name, until := range map[string]func(c *mpi.Comm, heard func() bool){
		"they compute": func(_ *mpi.Comm, heard func() bool) {
			for !heard() {
				runtime.Gosched()
			}
		},
		"they make calls that never wait": func(c *mpi.Comm, heard func() bool) {
			for !heard() {
				_ = mpi.Send[byte](c, nil, mpi.ProcNull, 0)
			}
		},
		"they block": func(*mpi.Comm, func() bool) {},
	} {
		t.Run(name, func(t *testing.T) {
			mpitest.RunProcs(t, 2, func(t *testing.T, c *mpi.Comm) {
				for _, trips := range []int{0, 5, 50, 2000} {
					heard := make(chan error, 1)
					if c.Rank() == 1 {
						go func() {
							_, err := mpi.Recv[byte](c, nil, mpi.AnySource, 9)
							heard <- err
						}()
					}
					roundTrips(t, c, trips, 8, 0)
					if c.Rank() == 0 {
						heard <- mpi.Ssend[byte](c, nil, 1, 9)
					}
					until(c, func() bool { return len(heard) > 0 })
					require.NoError(t, <-heard)
				}
			})
		})
	}
}

func TestGoroutinesThatSaturateTheEngineAllFinishInOrder(t *testing.T) {
	const goroutines, messages = 8, 20_000
	bothWays(t, 2, func(t *testing.T, c *mpi.Comm) {
		var all sync.WaitGroup
		for tag := range goroutines {
			all.Go(func() {
				buf := make([]int, 1+tag%2*40)
				for i := range messages {
					// A quarter go the other way, so both ranks have senders and receivers.
					if (tag%4 == 0) == (c.Rank() == 0) {
						if buf[0] = i; !assert.NoError(t, mpi.Send(c, buf, 1-c.Rank(), tag)) {
							return
						}
					} else if _, err := mpi.Recv(c, buf, 1-c.Rank(), tag); err != nil || buf[0] != i {
						t.Errorf("message %d with tag %d: got %d, %v", i, tag, buf[0], err)
						return
					}
				}
			})
		}
		otherTags := make(chan struct{})
		go func() {
			defer close(otherTags)
			roundTrips(t, c, 50, 8, goroutines)
		}()
		all.Wait()
		<-otherTags
	})
}

func TestSmallCollectivesOfManyShapesAndBuffersStayApart(t *testing.T) {
	mpitest.Run(t, 3, func(t *testing.T, c *mpi.Comm) {
		for round := range 60 {
			n, root := 1+round%11, round%3
			sum, most, told := make([]int, n), make([]int, n), make([]int, n)
			for i := range n {
				sum[i], told[i] = round+i+c.Rank(), round*c.Rank()
			}
			require.NoError(t, mpi.Allreduce(c, most, sum, mpi.Max))
			require.NoError(t, mpi.Allreduce(c, sum, sum, mpi.Sum))
			require.NoError(t, mpi.Bcast(c, told, root))
			assert.Equal(t, []int{round + n + 1, 3 * (round + n), round * root}, []int{most[n-1], sum[n-1], told[n-1]})
		}
		var barriers sync.WaitGroup
		for range 4 {
			barriers.Go(func() {
				for range 50 {
					assert.NoError(t, c.Barrier())
				}
			})
		}
		barriers.Wait()
	})
}
