package mpi_test

import (
	"runtime"
	"slices"
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func dup(t *testing.T, c *mpi.Comm) *mpi.Comm {
	d, err := c.Dup()
	require.NoError(t, err)
	return d
}

func TestClosedCommunicatorGivesItsCreditBack(t *testing.T) {
	t.Setenv("RANKWIRE_UNEXPECTED_BUDGET", "256k")
	mpitest.Run(t, 2, func(t *testing.T, c *mpi.Comm) {
		buf, other := make([]byte, 4<<10), 1-c.Rank()
		for round := range 300 {
			d := dup(t, c)
			if c.Rank() == round%2 { // the message comes before or after the Close
				require.NoError(t, mpi.Send(d, buf, other, 0))
			}
			if round%4 < 2 {
				require.NoError(t, c.Barrier())
			}
			require.NoError(t, d.Close())
		}
		require.NoError(t, mpi.Send(c, buf, other, 0))
		_, err := mpi.Recv(c, buf, other, 0)
		require.NoError(t, err)
	})
}

func TestSendToAClosedCommunicatorFails(t *testing.T) {
	pair(t, func(t *testing.T, c *mpi.Comm) {
		d := dup(t, c)
		before := mpi.Isend(d, make([]byte, large), 1, 0)
		signal(t, c, 1)
		_, err := before.Wait()
		for _, err := range []error{err, mpi.Send(d, make([]byte, large), 1, 0), mpi.Ssend[byte](d, nil, 1, 0)} {
			assert.ErrorIs(t, err, mpi.ErrPeerLost)
			assert.ErrorContains(t, err, "it has closed the communicator")
		}
		require.NoError(t, dup(t, c).Close()) // the peer waits in here meanwhile
	}, func(t *testing.T, c *mpi.Comm) {
		d := dup(t, c)
		await(t, c, 0)
		require.NoError(t, d.Close())
		require.NoError(t, dup(t, c).Close())
	})
}

func TestMessageSentStraightAfterMakingACommunicatorArrives(t *testing.T) {
	mpitest.Run(t, 5, func(t *testing.T, c *mpi.Comm) {
		makers := []func() (*mpi.Comm, error){c.Dup, c.Shrink, c.SplitNode}
		for round := range 90 {
			d, err := makers[round%len(makers)]()
			require.NoError(t, err)
			_, err = mpi.Sendrecv[byte](d, nil, (d.Rank()+round)%d.Size(), 0, nil, mpi.AnySource, 0)
			require.NoError(t, err)
			require.NoError(t, d.Close())
		}
	})
}

// awaitClose returns once rank 0 has called Close on its world.
func awaitClose(t *testing.T, c *mpi.Comm) {
	_, err := mpi.Recv[byte](c, nil, 0, signalTag)
	require.ErrorContains(t, err, "it has closed its world")
}

func TestWindowServesUntilEveryRankHasClosed(t *testing.T) {
	t.Setenv("RANKWIRE_BTL", "cci-tcp")
	t.Setenv("RANKWIRE_IF_INCLUDE", "127.0.0.1")
	mpitest.Run(t, 3, func(t *testing.T, c *mpi.Comm) {
		w, err := mpi.NewWindow[byte](c, large)
		require.NoError(t, err)
		if c.Rank() == 0 {
			require.NoError(t, w.Put(patterned(large, 1), 0, 0))
			return
		}
		awaitClose(t, c)
		got := make([]byte, large)
		require.NoError(t, w.RLock(0))
		require.NoError(t, w.Get(got, 0, 0))
		require.NoError(t, w.Unlock(0))
		assert.True(t, slices.Equal(patterned(large, 1), got))
	})
}

func TestFreedReceiveIsMatchedUntilEveryRankHasClosed(t *testing.T) {
	got := make([]byte, 4<<20)
	pair(t, func(t *testing.T, c *mpi.Comm) {
		require.NoError(t, mpi.Irecv(c, got, 1, 0).Free())
	}, func(t *testing.T, c *mpi.Comm) {
		awaitClose(t, c)
		require.NoError(t, mpi.Send(c, patterned(len(got), 1), 0, 0))
		assert.ErrorIs(t, mpi.Send(c, patterned(len(got), 2), 0, 0), mpi.ErrPeerLost)
	})
	assert.True(t, slices.Equal(patterned(len(got), 1), got))
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestMemoryOfABurstIsGivenBack(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes 800,000 requests")
	}
	const burst = 200_000
	mpitest.Run(t, 1, func(t *testing.T, c *mpi.Comm) {
		before := liveHeap()
		var lasting, stale mpi.Request
		for range 2 {
			requests := make([]mpi.Request, 2*burst)
			for i := range burst {
				requests[i] = mpi.Irecv[byte](c, nil, 0, i)
			}
			for i := range burst {
				requests[burst+i] = mpi.Issend[byte](c, nil, 0, burst-1-i)
			}
			_, err := stale.Wait()
			assert.Equal(t, stale != mpi.Request{}, err != nil, "a released request names nothing")
			lasting.Cancel()
			_, _ = lasting.Wait()
			lasting, stale = mpi.Irecv[byte](c, nil, 0, burst), requests[len(requests)-1]
			require.NoError(t, mpi.WaitAll(requests...))
		}
		assert.Less(t, liveHeap()-before, 12<<20) // mostly room for unexpected messages
		require.NoError(t, mpi.Send[byte](c, nil, 0, burst))
		require.NoError(t, mpi.WaitAll(lasting))
	})
}

func BenchmarkCancelNewestFirst(b *testing.B) {
	world, err := mpi.Init()
	require.NoError(b, err)
	defer world.Close()
	for requests := make([]mpi.Request, 40_000); b.Loop(); {
		for i := range requests {
			requests[i] = mpi.Issend[byte](world, nil, 0, 0)
		}
		for _, r := range slices.Backward(requests) {
			require.True(b, r.Cancel())
			require.NoError(b, r.Free())
		}
	}
}
