package mpi_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/internal/test/jobtest"
	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
)

const joinSecret = "known to both of the jobs"

func listen(t *testing.T) *mpi.Listener {
	t.Setenv("RANKWIRE_IF_INCLUDE", "lo")
	l, err := mpi.Listen("127.0.0.1:0", joinSecret)
	require.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

type separateJob struct {
	ranks int
	run   rankFunc
}

func sideBySide(t *testing.T, jobs ...separateJob) {
	var all sync.WaitGroup
	for _, j := range jobs {
		all.Go(func() { t.Run("job", func(t *testing.T) { mpitest.Run(t, j.ranks, j.run) }) })
	}
	all.Wait()
}

// joined returns a check of what Accept or Dial gave: the caller's place in it, and that every pair can talk.
func joined(t *testing.T, rank, size int) func(*mpi.Comm, error) *mpi.Comm {
	return func(c *mpi.Comm, err error) *mpi.Comm {
		require.NoError(t, err)
		require.Equal(t, []int{rank, size}, []int{c.Rank(), c.Size()})
		in := make([]byte, large)
		for step := range size {
			from := (rank + size - step) % size
			_, err := mpi.Sendrecv(c, patterned(large, rank), (rank+step)%size, 0, in, from, 0)
			require.NoError(t, err)
			require.Equal(t, patterned(large, from), in)
		}
		sum := []int{1}
		require.NoError(t, mpi.Allreduce(c, sum, sum, mpi.Sum))
		require.Equal(t, size, sum[0])
		return c
	}
}

func TestJoinedJobsAreOneCommunicatorThatCanGrowAgain(t *testing.T) {
	l, third := listen(t), make(chan struct{})
	grow := func(t *testing.T, both *mpi.Comm) {
		w, err := mpi.NewWindow[int](both, 1)
		require.NoError(t, err)
		require.NoError(t, errors.Join(w.Fence(), w.Put([]int{both.Rank()}, (both.Rank()+1)%5, 0), w.Fence()))
		assert.Equal(t, []int{(both.Rank() + 4) % 5}, w.Local())
		require.NoError(t, w.Close())
		joined(t, both.Rank(), 6)(mpi.Accept(both, l, nil, 3))
	}
	sideBySide(t,
		separateJob{2, func(t *testing.T, c *mpi.Comm) {
			grow(t, joined(t, c.Rank(), 5)(mpi.Accept(c, l, func(caller mpi.Caller) error {
				assert.Equal(t, mpi.Caller{Addr: caller.Addr, Size: 3, Note: "a note"}, caller)
				assert.Contains(t, caller.Addr, "127.0.0.1:")
				close(third)
				return nil
			}, 1)))
		}},
		separateJob{3, func(t *testing.T, c *mpi.Comm) {
			grow(t, joined(t, 2+c.Rank(), 5)(mpi.Dial(c, l.Addr(), joinSecret, "a note", 2)))
		}},
		separateJob{1, func(t *testing.T, c *mpi.Comm) {
			<-third
			joined(t, 5, 6)(mpi.Dial(c, l.Addr(), joinSecret, "", 0))
		}})
}

func TestJoinedRanksOfOneHostEndOnSharedMemory(t *testing.T) {
	jobtest.NeedsLinux(t, "shm")
	t.Setenv("RANKWIRE_BTL", "")
	l := listen(t)
	talk := func(t *testing.T, both *mpi.Comm) {
		for count := []int{0}; count[0] < both.Size(); {
			count[0] = 0
			if transport, _ := both.Route((both.Rank()+2)%4, 0); transport == "shm" {
				count[0] = 1
			}
			require.NoError(t, mpi.Allreduce(both, count, count, mpi.Sum))
		}
	}
	sideBySide(t,
		separateJob{2, func(t *testing.T, c *mpi.Comm) { talk(t, joined(t, c.Rank(), 4)(mpi.Accept(c, l, nil, 0))) }},
		separateJob{2, func(t *testing.T, c *mpi.Comm) {
			talk(t, joined(t, 2+c.Rank(), 4)(mpi.Dial(c, l.Addr(), joinSecret, "", 0)))
		}})
}

func TestFailedDialReachesEveryRankAndLeavesBothSidesUsable(t *testing.T) {
	l, closed := listen(t), listen(t)
	require.NoError(t, closed.Close())
	sideBySide(t,
		separateJob{2, func(t *testing.T, c *mpi.Comm) {
			for _, bad := range []*mpi.Listener{nil, closed} {
				_, err := mpi.Accept(c, bad, nil, 0)
				assert.ErrorIs(t, err, mpi.ErrInvalid)
			}
			joined(t, c.Rank(), 4)(mpi.Accept(c, l, func(caller mpi.Caller) error {
				if caller.Note != "please" {
					return errors.New("say please")
				}
				return nil
			}, 0))
		}},
		separateJob{2, func(t *testing.T, c *mpi.Comm) {
			for _, bad := range []struct {
				address, secret, note string
				root                  int
				want                  error
				text                  string
			}{
				{closed.Addr(), joinSecret, "", 0, mpi.ErrPeerLost, "connection refused"},
				{"127.0.0.1", joinSecret, "", 0, mpi.ErrInvalid, "missing port"},
				{"127.0.0.1:0", joinSecret, "", 0, mpi.ErrInvalid, "the one that Listener.Addr gives"},
				{"127.0.0.1:70000", joinSecret, "", 0, mpi.ErrInvalid, "invalid port"},
				{l.Addr(), joinSecret + "!", "", 1, mpi.ErrInvalid, "different secrets"},
				{l.Addr(), "short", "", 0, mpi.ErrInvalid, "at least 16"},
				{l.Addr(), joinSecret, strings.Repeat("n", 1025), 0, mpi.ErrInvalid, "the most is 1024"},
				{l.Addr(), joinSecret, "", 2, mpi.ErrInvalid, "root"},
			} {
				_, err := mpi.Dial(c, bad.address, bad.secret, bad.note, bad.root)
				assert.ErrorIs(t, err, bad.want)
				assert.ErrorContains(t, err, bad.text)
			}
			_, err := mpi.Dial(c, l.Addr(), joinSecret, "now", 0)
			rejected, _ := errors.AsType[*mpi.RejectedError](err)
			assert.Equal(t, &mpi.RejectedError{Reason: "say please"}, rejected)
			joined(t, 2+c.Rank(), 4)(mpi.Dial(c, l.Addr(), joinSecret, "please", 0))
		}})
}

func TestListenRefusesBadInputAndAPortInUse(t *testing.T) {
	_, err := mpi.Listen("127.0.0.1:0", "")
	assert.ErrorIs(t, err, mpi.ErrInvalid)
	none, err := mpi.Listen("7000", joinSecret)
	assert.ErrorIs(t, err, mpi.ErrInvalid)
	assert.Empty(t, none.Addr())
	assert.NoError(t, none.Close())
	_, err = mpi.Listen(listen(t).Addr(), joinSecret)
	assert.ErrorContains(t, err, "address already in use")
}

func TestAnyRanksContextEndsAJoinOnAllAndRevokesNothing(t *testing.T) {
	for canceller := range 2 {
		l := listen(t)
		// Both sides are waiting once a caller has been seen.
		waiting, cancel := context.WithCancel(t.Context())
		defer cancel()
		gaveUp := make(chan struct{})
		with := func(c *mpi.Comm) *mpi.Comm {
			if c.Rank() == canceller {
				return c.WithContext(waiting)
			}
			return c
		}
		sideBySide(t,
			separateJob{2, func(t *testing.T, c *mpi.Comm) {
				_, err := mpi.Accept(with(c), l, func(mpi.Caller) error { cancel(); <-gaveUp; return nil }, 0)
				assert.ErrorIs(t, err, context.Canceled)
				assert.NoError(t, c.Barrier())
			}},
			separateJob{2, func(t *testing.T, c *mpi.Comm) {
				_, err := mpi.Dial(with(c), l.Addr(), joinSecret, "", 0)
				assert.ErrorIs(t, err, context.Canceled)
				assert.NoError(t, c.Barrier())
				if c.Rank() == 0 {
					close(gaveUp)
				}
			}})
	}
}

func TestCancellingAtAnyMomentLeavesNeitherSideWaiting(t *testing.T) {
	for round := range 24 {
		l := listen(t)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		// Neither job ends first, since that would free the other anyway.
		var returned sync.WaitGroup
		returned.Add(2)
		side := func(i int, join func(*mpi.Comm) (*mpi.Comm, error)) separateJob {
			return separateJob{1, func(t *testing.T, c *mpi.Comm) {
				defer returned.Wait()
				defer returned.Done()
				defer l.Close() // frees an Accept that has passed the caller over
				if round%2 == i {
					c = c.WithContext(ctx)
				}
				both, err := join(c)
				if err == nil {
					err = both.Barrier()
				}
				if err != nil {
					assert.Regexp(t, "context canceled|listener is closed|peer lost|revoked", err.Error())
				}
			}}
		}
		sideBySide(t,
			side(0, func(c *mpi.Comm) (*mpi.Comm, error) {
				return mpi.Accept(c, l, func(mpi.Caller) error {
					time.AfterFunc(time.Duration(round*round)*5*time.Microsecond, cancel)
					return nil
				}, 0)
			}),
			side(1, func(c *mpi.Comm) (*mpi.Comm, error) { return mpi.Dial(c, l.Addr(), joinSecret, "", 0) }))
	}
}

func TestDeadlineEndsAnAcceptThatNobodyDials(t *testing.T) {
	l := listen(t)
	mpitest.Run(t, 1, func(t *testing.T, c *mpi.Comm) {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		_, err := mpi.Accept(c.WithContext(ctx), l, nil, 0)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestJoinedJobEndsBeforeTheOtherAndItsMessagesArrive(t *testing.T) {
	l, ended := listen(t), make(chan struct{})
	var client sync.WaitGroup
	defer client.Wait()
	client.Go(func() {
		defer close(ended)
		sideBySide(t, separateJob{2, func(t *testing.T, c *mpi.Comm) {
			both, err := mpi.Dial(c, l.Addr(), joinSecret, "", 0)
			require.NoError(t, err)
			require.NoError(t, mpi.SendValue(both, "last words", 0, 0))
		}})
	})
	sideBySide(t, separateJob{1, func(t *testing.T, c *mpi.Comm) {
		both, err := mpi.Accept(c, l, nil, 0)
		require.NoError(t, err)
		<-ended
		for from := 1; from <= 2; from++ {
			words, _, err := mpi.RecvValue[string](both, from, 0)
			assert.NoError(t, err)
			assert.Equal(t, "last words", words)
			_, _, err = mpi.RecvValue[string](both, from, 0)
			assert.ErrorIs(t, err, mpi.ErrPeerLost)
			assert.ErrorContains(t, err, "closed its world")
		}
	}})
}

func TestPartsOfOneJobJoinUnlessTheyOverlap(t *testing.T) {
	l := listen(t)
	mpitest.Run(t, 2, func(t *testing.T, c *mpi.Comm) {
		alone, err := c.Split(c.Rank(), 0)
		require.NoError(t, err)
		if c.Rank() == 1 {
			joined(t, 0, 2)(mpi.Accept(alone, l, nil, 0))
		} else {
			joined(t, 1, 2)(mpi.Dial(alone, l.Addr(), joinSecret, "", 0))
		}
		var dialling sync.WaitGroup
		defer dialling.Wait()
		if c.Rank() == 1 {
			dialling.Go(func() {
				_, err := mpi.Dial(alone, l.Addr(), joinSecret, "", 0)
				assert.Error(t, err)
			})
		}
		_, err = mpi.Accept(c, l, nil, 0)
		assert.Error(t, err)
	})
}
