package mpi_test

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStaleRequestNeverGivesAnothersResult(t *testing.T) {
	mpitest.Run(t, 1, func(t *testing.T, c *mpi.Comm) {
		stale := mpi.Isend(c, []int{1}, mpi.ProcNull, 0)
		require.NoError(t, mpi.WaitAll(stale))
		fresh := mpi.Irecv(c, []int{0}, 0, 0)

		_, err := stale.Wait()
		require.ErrorIs(t, err, mpi.ErrInvalid)
		_, done, err := stale.Test()
		require.True(t, done)
		require.ErrorIs(t, err, mpi.ErrInvalid)
		require.ErrorIs(t, stale.Free(), mpi.ErrInvalid)
		require.False(t, stale.Cancel())
		<-stale.Done()
		require.True(t, fresh.Cancel())
	})
}

func TestZeroRequestHasNothingToWaitFor(t *testing.T) {
	var r mpi.Request
	<-r.Done()
	require.NoError(t, mpi.WaitAll(r, r))
	require.False(t, r.Cancel())
	require.ErrorIs(t, r.Start(), mpi.ErrInvalid)
	i, _, err := mpi.WaitAny(r)
	require.Equal(t, -1, i)
	require.ErrorIs(t, err, mpi.ErrInvalid)
}

func TestDoneFiresWithNobodyPolling(t *testing.T) {
	bothWays(t, 2, func(t *testing.T, c *mpi.Comm) {
		for _, n := range []int{8, large} {
			got := make([]byte, n)
			received := mpi.Irecv(c, got, 1-c.Rank(), 0)
			sent := mpi.Isend(c, patterned(n, 0), 1-c.Rank(), 0)
			<-received.Done()
			<-sent.Done()
			require.Equal(t, patterned(n, 0), got)
			require.NoError(t, mpi.WaitAll(sent, received))
		}
	})
}

func TestTransferAdvancesWhileOneSideMakesNoCall(t *testing.T) {
	for _, idle := range []int{0, 1} {
		finished := make(chan struct{})
		mpitest.Run(t, 2, func(t *testing.T, c *mpi.Comm) {
			start := mpi.Irecv[byte]
			if c.Rank() == 0 {
				start = mpi.Isend[byte]
			}
			r := start(c, make([]byte, 8<<20), 1-c.Rank(), 0)
			if c.Rank() == idle {
				<-finished
			} else {
				defer close(finished)
			}
			require.NoError(t, mpi.WaitAll(r))
		})
	}
}

func TestWaitAnyGivesEachRequestOnce(t *testing.T) {
	pair(t, func(t *testing.T, c *mpi.Comm) {
		requests := make([]mpi.Request, 4)
		for tag := range 3 {
			requests[tag] = mpi.Irecv(c, []int{0}, 1, tag)
		}
		for _, want := range []int{2, 0, 1} {
			signal(t, c, 1)
			i, status, err := mpi.WaitAny(requests...)
			require.NoError(t, err)
			require.Equal(t, [2]int{want, want}, [2]int{i, status.Tag})
		}
		_, _, err := mpi.WaitAny(requests...)
		require.ErrorIs(t, err, mpi.ErrInvalid)
	}, func(t *testing.T, c *mpi.Comm) {
		for _, tag := range []int{2, 0, 1} {
			await(t, c, 0)
			require.NoError(t, mpi.Send(c, []int{tag}, 0, tag))
		}
	})
}

func TestWaitAllWaitsPastAFailure(t *testing.T) {
	mpitest.Run(t, 1, func(t *testing.T, c *mpi.Comm) {
		got := []int{0}
		err := mpi.WaitAll(mpi.Irecv(c, []int{}, 0, 0), mpi.Isend(c, got, 9, 0), mpi.Irecv(c, got, 0, 0),
			mpi.Isend(c, []int{1}, 0, 0), mpi.Isend(c, []int{2}, 0, 0))
		require.ErrorIs(t, err, mpi.ErrTruncate)
		require.ErrorIs(t, err, mpi.ErrInvalid)
		require.Equal(t, []int{2}, got)
	})
}

func TestCallbackMayRestartAndFreeItsOwnRequest(t *testing.T) {
	const rounds = 100
	mpitest.Run(t, 1, func(t *testing.T, c *mpi.Comm) {
		out := []int{0}
		r, freed := mpi.SendInit(c, out, 0, 0), make(chan error)
		r.OnComplete(func(_ mpi.Status, err error) {
			assert.NoError(t, err)
			if out[0]++; out[0] < rounds {
				assert.NoError(t, r.Start())
			} else {
				freed <- r.Free()
			}
		})
		require.NoError(t, r.Start())
		in := []int{0}
		again := mpi.RecvInit(c, in, 0, 0)
		for i := range rounds {
			require.NoError(t, again.Start())
			require.NoError(t, mpi.WaitAll(again))
			require.Equal(t, i, in[0])
		}
		require.NoError(t, <-freed)
		require.ErrorIs(t, r.Start(), mpi.ErrInvalid)

		once := mpi.Isend(c, out, 0, 1)
		once.OnComplete(func(mpi.Status, error) { freed <- once.Free() })
		require.NoError(t, <-freed)
		require.NoError(t, mpi.WaitAll(mpi.Irecv(c, in, 0, 1)))
	})
}

func TestCancelledCallsLoseNoMessageAndLeaveTheirBuffers(t *testing.T) {
	bothWays(t, 2, roles(func(t *testing.T, c *mpi.Comm) {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
		defer cancel()
		abandoned := make([]byte, large)
		require.ErrorIs(t, mpi.Send(c.WithContext(ctx), abandoned, 1, 0), context.DeadlineExceeded)
		_, err := mpi.Recv(c.WithContext(ctx), abandoned, 1, 0)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		r := mpi.Irecv(c, abandoned, 1, 0)
		require.True(t, r.Cancel())
		require.ErrorIs(t, mpi.WaitAll(r), context.Canceled)

		signal(t, c, 1)
		got, _, err := mpi.RecvAppend[byte](c, nil, 1, 0)
		require.NoError(t, err)
		require.True(t, bytes.Equal(patterned(large, 1), got))
		require.True(t, bytes.Equal(make([]byte, large), abandoned))
	}, func(t *testing.T, c *mpi.Comm) {
		await(t, c, 0)
		_, found, err := mpi.Iprobe[byte](c, 0, 0)
		require.NoError(t, err)
		require.False(t, found, "the cancelled send can still be matched")
		require.NoError(t, mpi.Send(c, patterned(large, 1), 0, 0))
	}))
}

func TestFreedSendIsDeliveredBeforeCloseReturns(t *testing.T) {
	bothWays(t, 2, roles(func(t *testing.T, c *mpi.Comm) {
		require.NoError(t, mpi.Isend(c, patterned(large, 0), 1, 0).Free())
	}, func(t *testing.T, c *mpi.Comm) {
		got, _, err := mpi.RecvAppend[byte](c, nil, 0, 0)
		require.NoError(t, err)
		require.True(t, bytes.Equal(patterned(large, 0), got))
	}))
}

func TestWaitingForARankThatHasClosedIsAnError(t *testing.T) {
	bothWays(t, 2, roles(func(t *testing.T, c *mpi.Comm) {
		_, err := mpi.Recv(c, []int{0}, 1, 3)
		require.ErrorIs(t, err, mpi.ErrPeerLost)
		require.EqualError(t, err, "mpi.Recv on rank 0, from rank 1 with tag 3: peer lost: it has closed its world")
		require.ErrorIs(t, mpi.Ssend(c, []int{0}, 1, 0), mpi.ErrPeerLost)
		require.ErrorIs(t, c.Barrier(), mpi.ErrPeerLost)
	}, func(*testing.T, *mpi.Comm) {}))
}

func TestCloseEndsWaitsAndRefusesLaterCalls(t *testing.T) {
	mpitest.Run(t, 1, func(t *testing.T, c *mpi.Comm) {
		r := mpi.Irecv(c, []int{0}, mpi.AnySource, 0)
		require.NoError(t, c.Close())
		require.ErrorIs(t, mpi.WaitAll(r), mpi.ErrInvalid)
		require.ErrorContains(t, mpi.Send(c, []int{0}, 0, 0), "the communicator is closed")
		require.ErrorIs(t, c.Barrier(), mpi.ErrInvalid)
		require.ErrorIs(t, c.Close(), mpi.ErrInvalid)
	})
}
