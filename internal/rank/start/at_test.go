package start_test

import (
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/mpi"
)

type claim struct{ rank, size int }

// initAll has each claim made by a goroutine, and returns their errors. Those that start add their ranks up.
func initAll(ctx context.Context, t *testing.T, address string, claims ...claim) []error {
	t.Helper()
	errs := make([]error, len(claims))
	var all sync.WaitGroup
	for i, c := range claims {
		all.Go(func() {
			var world *mpi.Comm
			if world, errs[i] = mpi.InitAt(ctx, address, secret, c.rank, c.size); errs[i] == nil {
				addUp(t, world)
			}
		})
	}
	all.Wait()
	return errs
}

func addUp(t *testing.T, world *mpi.Comm) {
	t.Helper()
	sum, err := mpi.AllreduceValue(world, world.Rank(), mpi.Sum)
	assert.NoError(t, err)
	assert.Equal(t, world.Size()*(world.Size()-1)/2, sum)
	assert.NoError(t, world.Close())
}

func TestJobsFollowEachOtherAtOneAddress(t *testing.T) {
	for _, size := range []int{1, 5} {
		address := freeAddress(t)
		var all sync.WaitGroup
		for rank := size - 1; rank >= 0; rank-- {
			all.Go(func() {
				for range 3 {
					assert.NoError(t, initAll(t.Context(), t, address, claim{rank, size})[0])
				}
			})
		}
		all.Wait()
	}
}

// missing waits for a while, and longer if need be, until the error lacks no rank that it should know of.
func missing(t *testing.T, address string, c claim, want string) {
	t.Helper()
	for wait := 50 * time.Millisecond; ; wait *= 2 {
		ctx, cancel := context.WithTimeout(t.Context(), wait)
		err := initAll(ctx, t, address, c)[0]
		cancel()
		require.ErrorIs(t, err, context.DeadlineExceeded)
		if strings.Contains(err.Error(), want) {
			return
		}
		require.Less(t, wait, 20*time.Second, "%v", err)
	}
}

func TestMissingRanksAreNamedToAllThatWait(t *testing.T) {
	address := freeAddress(t)
	missing(t, address, claim{1, 5}, "rank 0 is missing: no answer at "+address)

	ctx, cancel := context.WithCancel(t.Context())
	waited := make(chan []error)
	go func() { waited <- initAll(ctx, t, address, claim{0, 5}) }()
	missing(t, address, claim{1, 5}, "missing ranks 2-4 of 5")
	cancel()
	err := (<-waited)[0]
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorContains(t, err, "missing ranks 2-4 of 5, at "+address+"; rank 1 came and left")
}

func TestARankThatLeftBeforeTheStartMayComeAgain(t *testing.T) {
	address := freeAddress(t)
	waited := make(chan []error)
	go func() { waited <- initAll(t.Context(), t, address, claim{0, 3}) }()
	missing(t, address, claim{1, 3}, "missing rank 2 of 3")
	assert.Equal(t, []error{nil, nil}, initAll(t.Context(), t, address, claim{1, 3}, claim{2, 3}))
	assert.NoError(t, (<-waited)[0])
}

func TestClaimsThatConflictAreNamedToAll(t *testing.T) {
	for want, claims := range map[string][]claim{
		`two processes claim rank 1: process \d+ on .*, and process`:         {{0, 3}, {1, 3}, {1, 3}},
		`two processes claim rank 0`:                                         {{0, 2}, {0, 2}},
		`the sizes differ: rank 1 \(.*\) was given 3, and rank 0 .* given 2`: {{0, 2}, {1, 3}},
	} {
		for _, err := range initAll(t.Context(), t, freeAddress(t), claims...) {
			require.ErrorIs(t, err, mpi.ErrInvalid)
			assert.Regexp(t, want, err.Error())
		}
	}
}

func TestStrangersAndLatecomersDoNotDisturbAJob(t *testing.T) {
	address, started := freeAddress(t), make(chan *mpi.Comm)
	join := func(rank int) {
		world, err := mpi.InitAt(t.Context(), address, secret, rank, 2)
		assert.NoError(t, err)
		started <- world
	}
	go join(0)
	_, err := mpi.InitAt(t.Context(), address, "another "+secret, 1, 2)
	require.ErrorIs(t, err, mpi.ErrInvalid)
	assert.ErrorContains(t, err, "has another secret")
	for _, text := range []string{"", "GET / HTTP/1.0\r\n\r\n"} {
		conn, err := net.Dial("tcp", address)
		require.NoError(t, err)
		defer conn.Close()
		_, err = io.WriteString(conn, text)
		require.NoError(t, err)
	}
	go join(1)
	a, b := <-started, <-started
	assert.ErrorContains(t, initAll(t.Context(), t, address, claim{1, 2})[0], "the job has started with process")
	var both sync.WaitGroup
	both.Go(func() { addUp(t, a) })
	addUp(t, b)
	both.Wait()
}

func TestARankThatCannotStartFailsAllWithItsCause(t *testing.T) {
	t.Setenv("RANKWIRE_BTL", "self")
	for _, err := range initAll(t.Context(), t, freeAddress(t), claim{0, 3}, claim{1, 3}, claim{2, 3}) {
		assert.ErrorContains(t, err, "RANKWIRE_BTL=self does not reach")
	}
}

func TestBadArgumentsAreRefusedAtOnce(t *testing.T) {
	for _, c := range []struct {
		address, secret string
		claim
		want string
	}{
		{"localhost", secret, claim{0, 2}, "must be HOST:PORT"},
		{"localhost:99999", secret, claim{0, 2}, "must be HOST:PORT"},
		{"localhost:0", secret, claim{0, 2}, "not 0"},
		{"localhost:1", "short", claim{0, 2}, "needs at least 16"},
		{"localhost:1", secret, claim{2, 2}, "rank 2 is not in a job of size 2"},
		{"localhost:1", secret, claim{-1, 2}, "rank -1 is not"},
		{"localhost:1", secret, claim{0, 0}, "the size is 0"},
		{"localhost:1", secret, claim{0, 1 << 30}, "from 1 to 1048576"},
	} {
		_, err := mpi.InitAt(t.Context(), c.address, c.secret, c.rank, c.size)
		assert.ErrorIs(t, err, mpi.ErrInvalid)
		assert.ErrorContains(t, err, c.want)
	}
}
