package mpi_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func ended(t *testing.T) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	return ctx
}

func TestDiscardDropsOneMessageNowOrWhenItComes(t *testing.T) {
	upToNine(t, func(t *testing.T, c *mpi.Comm) {
		next, last := (c.Rank()+1)%c.Size(), (c.Rank()+c.Size()-1)%c.Size()
		for round, size := range []int{0, 8, large, 0, 8, large} {
			if round < 3 {
				mpi.Discard(c.WithContext(ended(t)), last, 1)
			}
			require.NoError(t, c.Barrier())
			sends := []mpi.Request{mpi.Issend(c, make([]float64, size), next, 1), mpi.Isend(c, []int{round}, next, 1)}
			if require.NoError(t, c.Barrier()); round >= 3 {
				mpi.Discard(c, mpi.AnySource, mpi.AnyTag)
			}
			got, _, err := mpi.RecvValue[int](c, last, 1)
			require.NoError(t, errors.Join(err, mpi.WaitAll(sends...)))
			assert.Equal(t, round, got)
		}
		mpi.Discard(c, mpi.ProcNull, 0)
		assert.ErrorContains(t, panicOf(func() { mpi.Discard(c, c.Size(), 0) }), "the rank is")
	})
}

func TestDiscardEndsWithItsCommunicator(t *testing.T) {
	mpitest.Run(t, 1, func(t *testing.T, c *mpi.Comm) {
		d := dup(t, c)
		mpi.Discard(d, 0, 0)
		assert.Equal(t, 1, c.Stats().Pending)
		require.NoError(t, d.Close())
		assert.Zero(t, c.Stats().Pending)
	})
}

func TestStatsCountFromTheirFirstCallOrFromInit(t *testing.T) {
	for setting, want := range map[string]int{"off": 2, "on": 3} {
		t.Setenv("RANKWIRE_STATS", setting)
		pair(t, func(t *testing.T, c *mpi.Comm) {
			for range 4 {
				require.NoError(t, mpi.Send(c, []int{1}, 1, 0))
			}
		}, func(t *testing.T, c *mpi.Comm) {
			for i := range 3 {
				require.NoError(t, errOf(mpi.Recv(c, []int{0}, 0, 0)))
				if i == 0 {
					c.Stats()
				}
			}
			require.NoError(t, errOf(mpi.Probe[int](c, 0, 0)))
			s := c.Stats()
			assert.Equal(t, want, s.Calls["Recv"].Count)
			assert.Equal(t, []mpi.Traffic{{Transport: first(c.Route(0, 8)), Protocol: "eager", Messages: want, Bytes: 8 * want}}, s.Traffic)
			assert.Equal(t, 1, s.Unmatched)
			assert.Regexp(t, `statistics of rank 1, over .*\n +CALL +COUNT`, s.String())
		})
	}
}

func TestOpErrorHasTheCallRankPeerAndTag(t *testing.T) {
	pair(t, func(t *testing.T, c *mpi.Comm) {
		require.NoError(t, mpi.Send(c, []int{1, 2}, 1, 5))
	}, func(t *testing.T, c *mpi.Comm) {
		for want, err := range map[[4]any]error{
			{"Irecv", 1, 0, 5}:                     mpi.WaitAll(mpi.Irecv(c, []int{0}, mpi.AnySource, mpi.AnyTag)),
			{"Send", 1, 0, 3}:                      mpi.Send(c.WithContext(ended(t)), []int{0}, 0, 3),
			{"Bcast", 1, mpi.ProcNull, mpi.AnyTag}: mpi.Bcast(c, []int{0}, 2),
		} {
			op, ok := errors.AsType[*mpi.OpError](err)
			require.True(t, ok)
			assert.Equal(t, want, [4]any{op.Call, op.Rank, op.Peer, op.Tag})
			assert.ErrorIs(t, err, op.Err)
		}
	})
}

func TestShutdownDoesNotWaitPastItsContext(t *testing.T) {
	gone := make(chan struct{})
	pair(t, func(t *testing.T, c *mpi.Comm) {
		defer close(gone)
		sent := mpi.Isend(c, make([]byte, large), 1, 0)
		await(t, c, 1)
		assert.ErrorIs(t, c.Shutdown(ended(t)), context.Canceled)
		assert.Error(t, errOf(sent.Wait()))
	}, func(t *testing.T, c *mpi.Comm) {
		signal(t, c, 0)
		<-gone
		assert.ErrorIs(t, errOf(mpi.Recv[byte](c, nil, 0, 1)), mpi.ErrPeerLost)
	})
	upToNine(t, func(t *testing.T, c *mpi.Comm) { assert.NoError(t, c.Shutdown(t.Context())) })
}

func TestWaitEachYieldsRequestsAsTheyEnd(t *testing.T) {
	upToNine(t, func(t *testing.T, c *mpi.Comm) {
		next, last := (c.Rank()+1)%c.Size(), (c.Rank()+c.Size()-1)%c.Size()
		order, requests := shared(c.Size()).Perm(30), make([]mpi.Request, 31)
		for tag := range order {
			requests[tag] = mpi.Irecv(c, []int{0}, last, tag)
		}
		var got []int
		sendNext := func() { require.NoError(t, mpi.Send(c, make([]int, 1+len(got)/29), next, order[len(got)])) }
		sendNext()
		for range 2 { // the first loop is left early
			for done, err := range mpi.WaitEach(append(requests, requests[0])...) {
				assert.Equal(t, len(got) == 29, errors.Is(err, mpi.ErrTruncate), err)
				assert.Equal(t, mpi.Status{Source: last, Tag: done.Index, Count: 1}, done.Status)
				if got = append(got, done.Index); len(got) < len(order) {
					sendNext()
				}
				if len(got) == 10 {
					break
				}
			}
		}
		assert.ElementsMatch(t, order, got)
		assert.True(t, c.Size() > 1 || slices.Equal(order, got))
	})
}

func TestWaitEachEndsWithItsContextAndCancelsNothing(t *testing.T) {
	mpitest.Run(t, 1, func(t *testing.T, c *mpi.Comm) {
		ctx, cancel := context.WithCancel(t.Context())
		r, yields := mpi.Irecv[int](c.WithContext(ctx), nil, 0, 0), 0
		cancel()
		for done, err := range mpi.WaitEach(r) {
			yields++
			assert.Equal(t, -1, done.Index)
			assert.ErrorIs(t, err, context.Canceled)
		}
		assert.Equal(t, 1, yields)
		assert.True(t, r.Cancel())
	})
}

func BenchmarkWaitEach(b *testing.B) {
	world, err := mpi.Init()
	require.NoError(b, err)
	defer world.Close()
	for requests := make([]mpi.Request, 10_000); b.Loop(); {
		for i := range requests {
			requests[i] = mpi.Irecv[byte](world, nil, 0, i)
		}
		tag := len(requests) - 1
		_ = mpi.Send[byte](world, nil, 0, tag)
		for range mpi.WaitEach(requests...) {
			tag--
			_ = mpi.Send[byte](world, nil, 0, tag) // the last tag is refused
		}
	}
}
