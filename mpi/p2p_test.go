package mpi_test

import (
	"bytes"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func exchangeEverySize(t *testing.T, c *mpi.Comm) {
	sizes := []int{large, 0, 1, 3 << 20}
	for n := 32; n <= 256<<10; n *= 2 {
		sizes = append(sizes, n-24, n, n+1)
	}
	peer := 1 - c.Rank()
	for i, n := range sizes {
		got := make([]byte, n+1)
		status, err := mpi.Sendrecv(c, patterned(n, i+c.Rank()), peer, i, got, peer, i)
		require.NoError(t, err)
		require.Equal(t, mpi.Status{Source: peer, Tag: i, Count: n}, status)
		require.True(t, bytes.Equal(append(patterned(n, i+peer), 0), got), "%d bytes", n)
	}
}

func TestEverySizeArrivesIntactByEveryMethod(t *testing.T) {
	for _, setting := range [][2]string{
		{"RENDEZVOUS", "auto"}, {"RENDEZVOUS", "get"}, {"RENDEZVOUS", "put"}, {"RENDEZVOUS", "shared"}, {"RENDEZVOUS", "fragments"},
		{"RENDEZVOUS", "bypass"}, {"SHM_RDMA", "off"}, {"SHM_EAGER_LIMIT", "1M"}, {"UNEXPECTED_BUDGET", "0"}, {"SPIN", "0s"},
	} {
		t.Run(setting[0]+"="+setting[1], func(t *testing.T) {
			t.Setenv("RANKWIRE_"+setting[0], setting[1])
			bothWays(t, 2, exchangeEverySize)
		})
	}
}

func TestEveryPairOfManyRanksExchangesAMessage(t *testing.T) {
	n := 96
	if testing.Short() {
		n = 6
	}
	mpitest.RunProcs(t, n, func(t *testing.T, c *mpi.Comm) {
		var requests []mpi.Request
		got, want := make([]int, n), make([]int, n)
		for peer := range n {
			want[peer] = peer*n + c.Rank()
			requests = append(requests, mpi.Irecv(c, got[peer:peer+1], peer, 0), mpi.Isend(c, []int{c.Rank()*n + peer}, peer, 0))
		}
		require.NoError(t, mpi.WaitAll(requests...))
		require.Equal(t, want, got)
	})
}

func TestMessagesOfMixedSizesKeepTheirOrder(t *testing.T) {
	size := func(i int) int { return []int{1, large, 9000, 0, 70000}[i%5] }
	bothWays(t, 2, roles(func(t *testing.T, c *mpi.Comm) {
		var requests []mpi.Request
		for i := range 50 {
			requests = append(requests, mpi.Isend(c, patterned(size(i), i), 1, i%3))
		}
		require.NoError(t, mpi.WaitAll(requests...))
	}, func(t *testing.T, c *mpi.Comm) {
		for i := range 50 {
			got, status, err := mpi.RecvAppend(c, []byte("kept"), mpi.AnySource, mpi.AnyTag)
			require.NoError(t, err)
			require.Equal(t, mpi.Status{Source: 0, Tag: i % 3, Count: size(i)}, status)
			require.True(t, bytes.Equal(append([]byte("kept"), patterned(size(i), i)...), got))
		}
	}))
}

// A receive that polls for a small message must not pass over one that came another way.
func TestSmallMessageNeverOvertakesOneThatIsTooLong(t *testing.T) {
	mpitest.Run(t, 2, func(t *testing.T, c *mpi.Comm) {
		out, in := make([]byte, large), make([]byte, 8)
		for round := range 300 {
			size := []int{100, 16 << 10, large}[round%3]
			require.NoError(t, c.Barrier())
			if c.Rank() == 0 {
				require.NoError(t, mpi.WaitAll(mpi.Isend(c, out[:size], 1, 0), mpi.Isend(c, out[:1], 1, 0)))
				continue
			}
			_, err := mpi.Recv(c, in, 0, 0)
			require.ErrorIs(t, err, mpi.ErrTruncate)
			status, err := mpi.Recv(c, in, 0, 0)
			require.NoError(t, err)
			require.Equal(t, 1, status.Count)
		}
	})
}

func TestShortBufferIsNotOverrunAndBothSidesGoOn(t *testing.T) {
	for _, n := range []int{10, large} {
		pair(t, func(t *testing.T, c *mpi.Comm) {
			require.NoError(t, mpi.Send(c, slices.Repeat([]int32{7}, n), 1, 5))
			signal(t, c, 1)
		}, func(t *testing.T, c *mpi.Comm) {
			got := make([]int32, 5)
			status, err := mpi.Recv(c, got[:4], mpi.AnySource, mpi.AnyTag)
			require.ErrorIs(t, err, mpi.ErrTruncate)
			require.EqualError(t, err, fmt.Sprintf("mpi.Recv on rank 1, from rank 0 with tag 5: message truncated: "+
				"%d elements (%d bytes) came for a buffer of 4 elements (16 bytes)", n, 4*n))
			require.Equal(t, mpi.Status{Source: 0, Tag: 5, Count: 4}, status)
			require.Equal(t, []int32{7, 7, 7, 7, 0}, got)
			await(t, c, 0)
		})
	}
}

// viaSelf sends to the caller's own rank.
func viaSelf[S, R any](c *mpi.Comm, out []S, in []R) (int, error) {
	sent := mpi.Isend(c, out, c.Rank(), 0)
	status, err := mpi.Recv(c, in, c.Rank(), 0)
	if err == nil {
		_, err = sent.Wait()
	}
	return status.Count, err
}

func TestElementTypesMustAgree(t *testing.T) {
	type celsius float64
	type point struct{ X, Y float64 }
	type particle struct {
		ID   int32
		Mass float64
	}
	type renamed struct {
		a int32
		b float64
	}
	type swapped struct {
		Mass float64
		ID   int32
	}
	mpitest.Run(t, 1, func(t *testing.T, c *mpi.Comm) {
		matches := func(want int) func(int, error) {
			return func(count int, err error) {
				t.Helper()
				require.NoError(t, err)
				require.Equal(t, want, count)
			}
		}
		differs := func(_ int, err error) {
			t.Helper()
			require.ErrorIs(t, err, mpi.ErrTypeMismatch)
		}
		matches(1)(viaSelf(c, []celsius{1}, make([]float64, 1)))
		matches(2)(viaSelf(c, []point{{}}, make([]float64, 2)))
		matches(1)(viaSelf(c, make([]float64, 3), make([][3]float64, 2)))
		matches(16)(viaSelf(c, []particle{{}}, make([]byte, 20)))
		matches(2)(viaSelf(c, make([]byte, 8), make([]int32, 2)))
		matches(0)(viaSelf(c, []int64(nil), []float64(nil)))
		got := make([]renamed, 1)
		matches(1)(viaSelf(c, []particle{{3, 4}}, got))
		require.Equal(t, []renamed{{a: 3, b: 4}}, got)

		differs(viaSelf(c, []particle{{}}, make([]swapped, 1)))
		differs(viaSelf(c, make([]byte, 7), make([]int32, 2)))
		differs(viaSelf(c, make([]float64, 4), make([][3]float64, 2)))
		differs(viaSelf(c, make([]int64, large), make([]float64, large)))
		untouched := []float64{1.5}
		_, err := viaSelf(c, []int64{1}, untouched)
		require.ErrorContains(t, err, "8 bytes of int64 came for a buffer of float64")
		require.Equal(t, []float64{1.5}, untouched)
	})
}

func TestBadArgumentsAreNamed(t *testing.T) {
	mpitest.Run(t, 2, func(t *testing.T, c *mpi.Comm) {
		buf := []int{1, 2}
		second := func(_ mpi.Status, err error) error { return err }
		for want, err := range map[string]error{
			"the rank is 2, and must be from 0 to 1":             mpi.Send(c, buf, 2, 0),
			"the rank is -1":                                     mpi.Send(c, buf, mpi.AnySource, 0),
			"the rank is -3":                                     second(mpi.Recv(c, buf, -3, 0)),
			"the rank is 4294967296":                             second(mpi.Irecv(c, buf, 1<<32, 0).Wait()),
			"the tag is -1, and must be from 0 to 2147483647":    mpi.Ssend(c, buf, 0, mpi.AnyTag),
			"the tag is 2147483648":                              mpi.WaitAll(mpi.Isend(c, buf, 0, math.MaxInt32+1)),
			"the tag is -2":                                      second(mpi.Probe[int](c, 0, -2)),
			"the tag is -7":                                      mpi.RecvInit(c, buf, 0, -7).Start(),
			"the element type string holds a pointer":            mpi.Send(c, []string{"a"}, 0, 0),
			"struct { P [2]*int } holds a pointer (*int)":        second(mpi.Recv(c, make([]struct{ P [2]*int }, 1), 0, 0)),
			"the element type interface {} holds a pointer":      mpi.Send(c, []any{1}, 0, 0),
			"mpi.Sendrecv on rank " + fmt.Sprint(c.Rank()) + ":": second(mpi.Sendrecv(c, buf, 0, 0, buf[1:], 0, 0)),
		} {
			assert.ErrorIs(t, err, mpi.ErrInvalid, want)
			assert.ErrorContains(t, err, want)
		}
		_, found, err := mpi.Iprobe[byte](c, mpi.AnySource, mpi.AnyTag)
		require.NoError(t, err)
		require.False(t, found, "a refused call sent something")
	})
}

func TestProcNullAndTheLargestTag(t *testing.T) {
	mpitest.Run(t, 1, func(t *testing.T, c *mpi.Comm) {
		got := []int{0}
		status, err := mpi.Sendrecv(c, []int{1}, mpi.ProcNull, 0, got, mpi.ProcNull, 0)
		require.NoError(t, err)
		require.Equal(t, mpi.Status{Source: mpi.ProcNull, Tag: mpi.AnyTag}, status)
		status, err = mpi.Sendrecv(c, []int{1}, 0, math.MaxInt32, got, 0, mpi.AnyTag)
		require.NoError(t, err)
		require.Equal(t, mpi.Status{Source: 0, Tag: math.MaxInt32, Count: 1}, status)
	})
}

func TestSsendEndsOnlyOnceMatched(t *testing.T) {
	pair(t, func(t *testing.T, c *mpi.Comm) {
		r := mpi.Issend(c, []int{1}, 1, 0)
		await(t, c, 1)
		_, done, _ := r.Test()
		require.False(t, done)
		signal(t, c, 1)
		require.NoError(t, mpi.WaitAll(r))
	}, func(t *testing.T, c *mpi.Comm) {
		status, err := mpi.Probe[int](c, mpi.AnySource, 0)
		require.NoError(t, err)
		require.Equal(t, mpi.Status{Source: 0, Tag: 0, Count: 1}, status)
		signal(t, c, 0)
		await(t, c, 0)
		_, err = mpi.Recv(c, []int{0}, 0, 0)
		require.NoError(t, err)
	})
}

func TestManyGoroutinesSendAndReceiveAtOnce(t *testing.T) {
	bothWays(t, 2, func(t *testing.T, c *mpi.Comm) {
		var all sync.WaitGroup
		peer := 1 - c.Rank()
		for tag := range 8 {
			size := func(i int) int { return (i * i * 997) % (tag*12000 + 1) }
			all.Go(func() {
				for i := range 60 {
					assert.NoError(t, mpi.Send(c, patterned(size(i), i), peer, tag))
				}
			})
			all.Go(func() {
				for i := range 60 {
					got, _, err := mpi.RecvAppend[byte](c, nil, peer, tag)
					assert.NoError(t, err)
					assert.True(t, bytes.Equal(patterned(size(i), i), got))
				}
			})
		}
		all.Wait()
	})
}

//go:noinline
func growStack(depth int) byte {
	var frame [1024]byte
	if frame[depth%len(frame)] = byte(depth); depth > 0 {
		return growStack(depth-1) + frame[7]
	}
	return 0
}

func TestLocalArraySurvivesStackGrowthInFlight(t *testing.T) {
	mpitest.RunProcs(t, 2, func(t *testing.T, c *mpi.Comm) {
		var out, in [100 << 10]byte
		copy(out[:], patterned(len(out), c.Rank()))
		peer := 1 - c.Rank()
		sent := mpi.Isend(c, out[:], peer, 0)
		growStack(4096)
		runtime.GC()
		require.NoError(t, c.Barrier())
		received := mpi.Irecv(c, in[:], peer, 0)
		growStack(16384)
		require.NoError(t, mpi.WaitAll(sent, received))
		require.True(t, bytes.Equal(patterned(len(in), peer), in[:]))
	})
}

func TestSenderOutOfCreditWaitsAndLosesNothing(t *testing.T) {
	t.Setenv("RANKWIRE_UNEXPECTED_BUDGET", "64k")
	const messages = 200
	pair(t, func(t *testing.T, c *mpi.Comm) {
		var requests []mpi.Request
		for i := range messages {
			requests = append(requests, mpi.Isend(c, patterned(1024, i), 1, 0))
		}
		await(t, c, 1)
		_, done, _ := requests[messages-1].Test()
		require.False(t, done, "200 KiB fitted a budget of 64")
		signal(t, c, 1)
		require.NoError(t, mpi.WaitAll(requests...))
	}, func(t *testing.T, c *mpi.Comm) {
		signal(t, c, 0)
		await(t, c, 0)
		got := make([]byte, 1024)
		for i := range messages {
			_, err := mpi.Recv(c, got, 0, 0)
			require.NoError(t, err)
			require.Equal(t, patterned(1024, i), got)
		}
	})
}

func TestRecvAppendOfEmptyElementsHasNoRoomForBytes(t *testing.T) {
	mpitest.Run(t, 1, func(t *testing.T, c *mpi.Comm) {
		for _, n := range []int{1, large} {
			sent := mpi.Isend(c, make([]byte, n), 0, 0)
			_, _, err := mpi.RecvAppend[struct{}](c, nil, 0, 0)
			require.ErrorIs(t, err, mpi.ErrTruncate)
			require.NoError(t, mpi.WaitAll(sent))
		}
	})
}

// One goroutine drives both ranks, so no receive has to wait. ci/83-path.sh counts the files that this crosses.
func TestSmallMessagesArriveInTurn(t *testing.T) {
	const messages = 100_000
	sender, done := make(chan *mpi.Comm), make(chan struct{})
	pair(t, func(_ *testing.T, c *mpi.Comm) {
		sender <- c
		<-done
	}, func(t *testing.T, c *mpi.Comm) {
		defer close(done)
		other, out, in := <-sender, make([]int64, 1), make([]int64, 1)
		for out[0] = 1; out[0] <= messages; out[0]++ {
			sendErr := mpi.Send(other, out, 1, 0)
			if _, err := mpi.Recv(c, in, 0, 0); sendErr != nil || err != nil || in[0] != out[0] {
				t.Fatalf("message %d came as %d: %v, %v", out[0], in[0], sendErr, err)
			}
		}
	})
}
