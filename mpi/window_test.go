package mpi_test

import (
	"bytes"
	"context"
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
)

// mappedAndByMessages runs f with the transport that the environment names. Without
// one it runs f on mapped memory, and then over TCP.
func mappedAndByMessages(t *testing.T, n int, f rankFunc) {
	mpitest.Run(t, n, f)
	if os.Getenv("RANKWIRE_BTL") == "" {
		t.Run("tcp", func(t *testing.T) {
			t.Setenv("RANKWIRE_BTL", "cci-tcp")
			t.Setenv("RANKWIRE_IF_INCLUDE", "127.0.0.1")
			mpitest.Run(t, n, f)
		})
	}
}

func newWindow[T any](t *testing.T, c *mpi.Comm, n int) *mpi.Window[T] {
	w, err := mpi.NewWindow[T](c, n)
	require.NoError(t, err)
	return w
}

func TestWindowPutAndGetMoveExactlyTheirElements(t *testing.T) {
	mappedAndByMessages(t, 3, func(t *testing.T, c *mpi.Comm) {
		for _, n := range []int{0, 1, 1024, 1025, large} {
			w := newWindow[int32](t, c, n+2+c.Rank())
			next := (c.Rank() + 1) % c.Size()
			require.NoError(t, w.Put(counting(n), next, 1))
			require.NoError(t, w.Fence())
			require.True(t, slices.Equal(slices.Concat([]int32{0}, counting(n), make([]int32, 1+c.Rank())), w.Local()))
			got := slices.Repeat([]int32{-1}, n)
			require.NoError(t, w.Get(got, next, 1))
			require.True(t, slices.Equal(counting(n), got))
			require.NoError(t, w.Close())
		}
	})
}

func countThroughAWindow(t *testing.T, c *mpi.Comm) {
	goroutines, each := 2, 50
	if testing.Short() {
		each = 2
	}
	w := newWindow[int64](t, c, 4)
	tickets := make([]int64, goroutines*each)
	var all sync.WaitGroup
	for g := range goroutines {
		all.Go(func() {
			for i := range each {
				var err error
				tickets[g*each+i], err = w.FetchAndOp(1, 0, 0, mpi.Sum)
				assert.NoError(t, err)
				assert.NoError(t, w.Accumulate([]int64{1}, 0, 1, mpi.Sum))
				for guess, old := int64(-1), int64(0); old != guess && err == nil; {
					guess = old
					old, err = w.CompareAndSwap(guess, guess+1, 0, 2)
				}
				assert.NoError(t, err)

				value := []int64{0}
				assert.NoError(t, w.Lock(0))
				assert.NoError(t, w.Get(value, 0, 3))
				value[0]++
				assert.NoError(t, w.Put(value, 0, 3))
				assert.NoError(t, w.Unlock(0))
			}
		})
	}
	all.Wait()
	require.NoError(t, w.Fence())
	total := c.Size() * len(tickets)
	every := make([]int64, total)
	require.NoError(t, mpi.Allgather(c, every, tickets))
	slices.Sort(every)
	require.Len(t, slices.Compact(every), total, "a ticket was given twice")
	if c.Rank() == 0 {
		require.Equal(t, slices.Repeat([]int64{int64(total)}, 4), w.Local())
	}
	require.NoError(t, w.Close())
}

// Over a network, rank 0's own CPU atomics compete with the orders of the others.
func TestWindowCounterIsExact(t *testing.T) {
	mappedAndByMessages(t, 8, countThroughAWindow)
	mpitest.RunProcs(t, 8, countThroughAWindow)
}

func accumulateEverywhere[T int8 | uint16 | float32 | complex128](t *testing.T, c *mpi.Comm) {
	const n = 2501
	w := newWindow[T](t, c, n+2)
	for range 5 {
		require.NoError(t, w.Accumulate(slices.Repeat([]T{2}, n), 1, 1, mpi.Sum))
	}
	require.NoError(t, w.Fence())
	if c.Rank() == 1 {
		require.Equal(t, slices.Concat([]T{0}, slices.Repeat([]T{30}, n), []T{0}), w.Local())
	}
	require.NoError(t, w.Close())
}

func TestWindowAccumulatesElementsOfEverySize(t *testing.T) {
	mappedAndByMessages(t, 3, func(t *testing.T, c *mpi.Comm) {
		accumulateEverywhere[int8](t, c)
		accumulateEverywhere[uint16](t, c)
		accumulateEverywhere[float32](t, c)
		accumulateEverywhere[complex128](t, c)
	})
}

func TestWindowWorksWhileItsOwnerMakesNoCall(t *testing.T) {
	finished := make(chan struct{})
	mappedAndByMessages(t, 2, func(t *testing.T, c *mpi.Comm) {
		w := newWindow[int32](t, c, large)
		if c.Rank() == 0 {
			<-finished
			require.True(t, slices.Equal(counting(large), w.Local()))
		} else {
			assert.NoError(t, w.Put(counting(large), 0, 0))
			assert.NoError(t, w.Flush(0))
			finished <- struct{}{}
		}
		require.NoError(t, w.Close())
	})
}

func TestWindowReadersShareALockAndKeepAWriterOut(t *testing.T) {
	mappedAndByMessages(t, 3, func(t *testing.T, c *mpi.Comm) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		w := newWindow[int](t, c.WithContext(ctx), 1) // which does not keep the context
		require.NoError(t, w.RLock(0))
		require.NoError(t, c.Barrier())
		cancel()
		require.ErrorIs(t, w.WithContext(ctx).Lock(0), context.Canceled)
		require.NoError(t, c.Barrier())
		require.NoError(t, w.Unlock(0))
		require.ErrorContains(t, w.Unlock(0), "holds no lock")
		require.NoError(t, c.Barrier())
		require.NoError(t, w.WithContext(ctx).RLock(0), "the writers gave up, and hold nobody back")
		require.NoError(t, w.Unlock(0))
		require.NoError(t, w.Close())
	})
}

func TestWindowReadersDoNotStarveAWriter(t *testing.T) {
	mappedAndByMessages(t, 4, func(t *testing.T, c *mpi.Comm) {
		w, written := newWindow[int](t, c, 1), []int{0}
		require.NoError(t, w.RLock(0))
		require.NoError(t, c.Barrier())
		for c.Rank() > 0 && written[0] == 0 {
			time.Sleep(time.Duration(c.Rank()) * time.Millisecond)
			require.NoError(t, w.Get(written, 0, 0))
			require.NoError(t, w.Unlock(0))
			require.NoError(t, w.RLock(0))
		}
		require.NoError(t, w.Unlock(0))
		if c.Rank() == 0 {
			require.NoError(t, w.Lock(0))
			require.NoError(t, w.Put([]int{1}, 0, 0))
			require.NoError(t, w.Unlock(0))
		}
		require.NoError(t, w.Close())
	})
}

func TestWindowThatOneRankFailedToCloseNeverReadsAsZeros(t *testing.T) {
	mappedAndByMessages(t, 2, func(t *testing.T, c *mpi.Comm) {
		for range 20 {
			w := newWindow[int](t, c, large)
			w.Local()[large-1] = 7
			require.NoError(t, c.Barrier())
			ctx, cancel := context.WithCancel(t.Context())
			cancel()
			if c.Rank() == 0 {
				require.ErrorIs(t, w.WithContext(ctx).Close(), context.Canceled)
				continue
			}
			for got := make([]int, large); w.Get(got, 0, 0) == nil; runtime.Gosched() {
				require.Equal(t, 7, got[large-1])
			}
			require.ErrorIs(t, w.Close(), mpi.ErrRevoked)
		}
	})
}

func TestWindowRefusesBadAccessesAtTheCaller(t *testing.T) {
	mappedAndByMessages(t, 2, func(t *testing.T, c *mpi.Comm) {
		w, two, peer := newWindow[float64](t, c, 3), []float64{1, 2}, 1-c.Rank()
		for want, err := range map[string]error{
			"2 elements at offset 2 leave that rank's 3": w.Put(two, peer, 2),
			"at offset -1":                 w.Get(two, peer, -1),
			"at offset 4":                  w.Get(nil, peer, 4),
			"the rank must be from 0 to 1": w.Lock(2),
			"BitOr does not apply":         w.Accumulate(two, peer, 0, mpi.BitOr),
			"only the built-in ops":        w.Accumulate(two, peer, 0, mpi.OpOf(func(a, _ float64) float64 { return a })),
		} {
			assert.ErrorIs(t, err, mpi.ErrInvalid)
			assert.ErrorContains(t, err, want)
		}
		require.NoError(t, w.Put(two, mpi.ProcNull, 99))
		require.NoError(t, w.Fence())
		require.Equal(t, []float64{0, 0, 0}, w.Local())
		require.NoError(t, w.Close())
		require.ErrorContains(t, w.Put(two, peer, 0), "the window is closed")
		require.ErrorIs(t, w.Close(), mpi.ErrInvalid)

		var err error
		if c.Rank() == 0 {
			_, err = mpi.NewWindow[int64](c, 1)
		} else {
			_, err = mpi.NewWindow[float64](c, 1)
		}
		require.ErrorIs(t, err, mpi.ErrTypeMismatch)
	})
}

func TestWindowMayBeClosedWhileAnotherGoroutineUsesIt(t *testing.T) {
	mappedAndByMessages(t, 2, func(t *testing.T, c *mpi.Comm) {
		for range 10 {
			w := newWindow[int64](t, c, 1)
			w.Local()[0] = 7
			require.NoError(t, w.Fence())
			var readers, started sync.WaitGroup
			for range 4 {
				started.Add(1)
				readers.Go(func() {
					got := []int64{0}
					err := w.Get(got, 1-c.Rank(), 0)
					for started.Done(); err == nil && assert.EqualValues(t, 7, got[0]); runtime.Gosched() {
						err = w.Get(got, 1-c.Rank(), 0)
					}
					assert.ErrorContains(t, err, "the window is closed")
				})
			}
			started.Wait()
			require.NoError(t, w.Close())
			readers.Wait()
		}
	})
}

func TestAccessThatRacesWithCloseGivesItsValueOrAnError(t *testing.T) {
	mpitest.RunProcs(t, 2, func(t *testing.T, c *mpi.Comm) {
		for range 20 {
			w, err := mpi.NewWindow[byte](c, large)
			require.NoError(t, err)
			want := patterned(large, 1)
			copy(w.Local(), want)
			require.NoError(t, w.Fence())
			var readers sync.WaitGroup
			for rank := range 2 {
				readers.Go(func() {
					got := make([]byte, large)
					err := w.Get(got, rank, 0)
					for ; err == nil && bytes.Equal(want, got); err = w.Get(got, rank, 0) {
						runtime.Gosched()
					}
					assert.ErrorIs(t, err, mpi.ErrInvalid)
				})
			}
			require.NoError(t, w.Close())
			readers.Wait()
		}
	})
}

func TestFetchAndOpWrapsRoundInEveryWidthAndSparesItsNeighbours(t *testing.T) {
	bothWays(t, 2, func(t *testing.T, c *mpi.Comm) {
		fetchAndAdd[int8](t, c)
		fetchAndAdd[int32](t, c)
		fetchAndAdd[int64](t, c)
	})
}

func fetchAndAdd[T int8 | int32 | int64](t *testing.T, c *mpi.Comm) {
	w, err := mpi.NewWindow[T](c, 3)
	require.NoError(t, err)
	for _, want := range []T{0, -2, -4} {
		old, err := w.FetchAndOp(-2, 1-c.Rank(), 1, mpi.Sum)
		require.NoError(t, err)
		require.Equal(t, want, old)
	}
	require.NoError(t, w.Fence())
	assert.Equal(t, []T{0, -6, 0}, w.Local())
	require.NoError(t, w.Close())
}

func TestLockThatIsTakenAgainAtOnceStarvesNobody(t *testing.T) {
	mpitest.Run(t, 3, func(t *testing.T, c *mpi.Comm) {
		w, err := mpi.NewWindow[int](c, 1)
		require.NoError(t, err)
		lock, served := []func(int) error{w.Lock, w.Lock, w.RLock}[c.Rank()], []int{0}
		if c.Rank() == 0 {
			require.NoError(t, lock(0))
		}
		require.NoError(t, c.Barrier())
		for turns := 0; c.Rank() == 0; turns++ {
			time.Sleep(5 * time.Millisecond) // the lock is held nearly all the time
			require.NoError(t, w.Get(served, 0, 0))
			if require.NoError(t, w.Unlock(0)); served[0] == 2 || !assert.Less(t, turns, 200) {
				break
			}
			require.NoError(t, lock(0))
		}
		if c.Rank() > 0 {
			require.NoError(t, lock(0))
			require.NoError(t, w.Accumulate([]int{1}, 0, 0, mpi.Sum))
			require.NoError(t, w.Unlock(0))
		}
		require.NoError(t, w.Close())
	})
}
