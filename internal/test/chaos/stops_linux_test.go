package chaos

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/rankwire/rankwire/internal/test/jobtest"
	"github.com/rankwire/rankwire/mpi"
	"github.com/stretchr/testify/require"
)

// In each of these jobs rank 1 is stopped until rank 0's calls have returned, so one that waits for it hangs.

const mebibyte = 1 << 20

func TestProcessesKeepDeadlinesThoughThePeerIsStopped(t *testing.T) {
	for name := range stops() {
		for _, transport := range transports() {
			t.Run(name+"/"+transport, func(t *testing.T) {
				t.Parallel()
				jobtest.Run(t, onThisHost(2, transport, "--timeout", "30"), name)
			})
		}
	}
}

func stops() map[string]func(*rank) {
	return map[string]func(*rank){
		"sends are withdrawn":          withdrawSends,
		"a receive leaves its message": leaveMessage,
		"eager sends fill the lane":    fillLane,
		"collectives end":              endCollectives,
		"halos and exchanges end":      endHalosAndExchanges,
		"a lock is not left taken":     giveUpLock,
	}
}

// whileStopped runs f on rank 0, with a deadline for each call of timed. It returns on rank 1 afterwards.
func (r *rank) whileStopped(f func(timed func() context.Context)) {
	pid, err := mpi.BcastValue(r.Comm, os.Getpid(), 1)
	r.must(err)
	if r.Rank() == 0 {
		r.must(syscall.Kill(pid, syscall.SIGSTOP))
		require.Eventually(r, func() bool { return isStopped(pid) }, time.Minute, time.Millisecond)
		f(func() context.Context {
			ctx, cancel := context.WithTimeout(context.Background(), 50*time.Millisecond)
			context.AfterFunc(ctx, cancel)
			return ctx
		})
		r.must(syscall.Kill(pid, syscall.SIGCONT))
	}
	r.must(r.Barrier())
}

func isStopped(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid)) // the pattern is well formed
	for _, path := range threads {
		if stat, err := os.ReadFile(path); err == nil && !bytes.Contains(stat, []byte(") T ")) {
			return false
		}
	}
	return true
}

func (r *rank) late(errs ...error) {
	for i, err := range errs {
		require.ErrorIs(r, err, context.DeadlineExceeded, "call %d", i)
	}
}

func (r *rank) dup() *mpi.Comm {
	c, err := r.Dup()
	r.must(err)
	return c
}

// withdrawSends has one receive posted before the stop, which must wait on for the next message.
func withdrawSends(r *rank) {
	buf := make([]byte, mebibyte)
	var posted mpi.Request
	if r.Rank() == 1 {
		posted = mpi.Irecv(r.Comm, buf, mpi.AnySource, 0)
	}
	r.whileStopped(func(timed func() context.Context) {
		r.late(
			mpi.Send(r.WithContext(timed()), buf, 1, 0),
			mpi.Ssend(r.WithContext(timed()), buf[:8], 1, 1),
			second(mpi.Isend(r.WithContext(timed()), buf, 1, 1).Wait()),
			mpi.SendValue(r.WithContext(timed()), string(buf), 1, 1))
	})
	if r.Rank() == 0 {
		r.must(mpi.Send(r.Comm, pattern(mebibyte, 1), 1, 0))
		r.must(mpi.Send(r.Comm, pattern(5, 2), 1, 1))
		return
	}
	r.must(second(posted.Wait()))
	r.verify(buf, mebibyte, 1)
	next, _, err := mpi.RecvAppend[byte](r.Comm, nil, 0, mpi.AnyTag)
	r.must(err)
	r.verify(next, 5, 2)
}

func leaveMessage(r *rank) {
	var sends []mpi.Request
	for i := 0; r.Rank() == 1 && i < 2; i++ {
		sends = append(sends, mpi.Isend(r.Comm, pattern(mebibyte, i), 0, 0))
	}
	given := make([]byte, mebibyte)
	r.whileStopped(func(timed func() context.Context) {
		_, _, err := mpi.RecvAppend[byte](r.WithContext(timed()), nil, 1, 0)
		r.late(err, second(mpi.Recv(r.WithContext(timed()), given, mpi.AnySource, 0)), second(mpi.Irecv(r.WithContext(timed()), given, 1, 0).Wait()))
	})
	for i := 0; r.Rank() == 0 && i < 2; i++ {
		buf := make([]byte, mebibyte)
		r.must(second(mpi.Recv(r.Comm, buf, 1, 0)))
		r.verify(buf, mebibyte, i)
	}
	r.must(mpi.WaitAll(sends...))
	require.Equal(r, len(given), bytes.Count(given, []byte{0}), "a buffer was written after its receive had ended")
}

// fillLane sends until one does not fit. Those that succeeded must arrive whole, and no other.
func fillLane(r *rank) {
	const size = 30_000
	sent := 0
	r.whileStopped(func(timed func() context.Context) {
		for ; ; sent++ {
			buf := pattern(size, sent)
			err := mpi.Send(r.WithContext(timed()), buf, 1, 0)
			if clear(buf); err != nil {
				r.late(err)
				return
			}
		}
	})
	sent, err := mpi.BcastValue(r.Comm, sent, 0)
	r.must(err)
	for i := 0; r.Rank() == 1 && i < sent; i++ {
		buf := make([]byte, size)
		r.must(second(mpi.Recv(r.Comm, buf, 0, 0)))
		r.verify(buf, size, i)
	}
	_, found, err := mpi.Iprobe[byte](r.Comm, mpi.AnySource, 0)
	r.must(err)
	require.False(r, found)
}

// endCollectives has the stopped rank inside one collective, and outside the others.
func endCollectives(r *rank) {
	buf, comms := make([]byte, mebibyte), []*mpi.Comm{r.dup(), r.dup(), r.dup(), r.dup()}
	var begun mpi.Request
	if r.Rank() == 1 {
		begun = mpi.Iallreduce(comms[0], buf, buf, mpi.Sum)
	}
	r.whileStopped(func(timed func() context.Context) {
		r.late(
			mpi.Allreduce(comms[0].WithContext(timed()), buf, buf, mpi.Sum),
			mpi.Bcast(comms[1].WithContext(timed()), buf, 0),
			second(mpi.Iallreduce(comms[2].WithContext(timed()), buf, buf, mpi.Sum).Wait()),
			second(comms[3].WithContext(timed()).Agree(true)))
	})
	if r.Rank() == 1 {
		require.ErrorIs(r, second(begun.Wait()), mpi.ErrRevoked)
	}
}

// endHalosAndExchanges has the stopped rank inside a step of its halo, with no context of its own.
func endHalosAndExchanges(r *rank) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	in, out, stepping, exchanging := make([]byte, mebibyte), pattern(mebibyte, 1), r.dup(), r.dup()
	if r.Rank() == 0 {
		stepping = stepping.WithContext(ctx)
	}
	part := func(buf []byte) []mpi.Part[byte] { return []mpi.Part[byte]{{Rank: 1 - r.Rank(), View: mpi.Whole(buf)}} }
	halo := mpi.HaloInit(stepping, part(in), part(out))
	if r.Rank() == 1 {
		r.must(halo.Start())
	}
	r.whileStopped(func(timed func() context.Context) {
		r.late(second(mpi.Exchange(exchanging.WithContext(timed()), map[int][]byte{1: out})))
		r.must(halo.Start())
		context.AfterFunc(timed(), cancel)
		require.ErrorIs(r, second(halo.Wait()), context.Canceled)
	})
	if r.Rank() == 1 {
		require.ErrorIs(r, second(halo.Wait()), mpi.ErrRevoked)
	}
	r.must(r.Barrier())
	require.Equal(r, len(in), bytes.Count(in, []byte{0}), "a step that was given up has moved data")
}

func giveUpLock(r *rank) {
	w, err := mpi.NewWindow[int](r.Comm, 1)
	r.must(err)
	fenced, err := mpi.NewWindow[int](r.Comm, 1)
	r.must(err)
	r.whileStopped(func(timed func() context.Context) {
		if transport, _ := r.Route(1, 0); transport != "shm" { // there the owner has no part in it
			r.late(w.WithContext(timed()).Lock(1), w.WithContext(timed()).RLock(1))
		}
		r.must(fenced.Put([]int{1}, 1, 0))
		r.late(fenced.WithContext(timed()).Fence())
	})
	r.must(w.Lock(1))
	r.must(w.Unlock(1))
	r.must(w.Close())
}
