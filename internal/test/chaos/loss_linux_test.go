package chaos

import (
	"errors"
	"strings"
	"testing"

	"github.com/rankwire/rankwire/internal/test/jobtest"
	"github.com/rankwire/rankwire/mpi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// In each of these jobs, one rank of four is killed.
const victim = 1

func TestProcessesOutliveADeadRank(t *testing.T) {
	for name := range losses() {
		for _, transport := range transports() {
			t.Run(name+"/"+transport, func(t *testing.T) {
				t.Parallel()
				job := jobtest.Run(t, onThisHost(4, transport, "--keep-going", "--timeout", "20"), name)
				assert.Equal(t, 1, strings.Count(job.Stderr, "killed by signal 9"), job.Stderr)
			})
		}
	}
}

func losses() map[string]func(*rank) {
	return map[string]func(*rank){
		"point to point fails":                failPointToPoint,
		"a rendezvous in flight fails":        failRendezvous,
		"a wildcard receive fails once":       failWildcardOnce,
		"collectives fail":                    failCollectives,
		"a window's locks and accesses fail":  failWindow,
		"Revoke frees a window's waiters":     revokeWindow,
		"Revoke lets no message overtake":     revokeInOrder,
		"Revoke, Agree and Shrink mend a job": mend,
	}
}

// killVictim has the victim die once every survivor has come this far.
func (r *rank) killVictim() {
	const tag = 1000
	if r.Rank() != victim {
		_ = mpi.Send[byte](r.Comm, nil, victim, tag) // the last one may already find it dead
		return
	}
	for range r.Size() - 1 {
		_, err := mpi.Recv[byte](r.Comm, nil, mpi.AnySource, tag)
		r.must(err)
	}
	r.die()
}

func (r *rank) lost(errs ...error) {
	for i, err := range errs {
		require.ErrorIs(r, err, mpi.ErrPeerLost, "call %d", i)
	}
}

func second[T any](_ T, err error) error { return err }

// regroup shrinks the world, and requires the survivors to be able to work.
func (r *rank) regroup() {
	c, err := r.Shrink()
	r.must(err)
	require.Equal(r, []int{0, 2, 3}, r.members(c))
	for key, work := range works() {
		r.must(work(r, c, key))
	}
}

// members returns the world ranks of c.
func (r *rank) members(c *mpi.Comm) []int {
	members := make([]int, c.Size())
	for i := range members {
		var err error
		members[i], err = c.Translate(i, r.Comm)
		r.must(err)
	}
	return members
}

func failPointToPoint(r *rank) {
	c, small, large := r.Comm, make([]byte, 8), make([]byte, 1<<20)
	waiting := []mpi.Request{mpi.Irecv(c, make([]byte, 8), victim, 0), mpi.Issend(c, small, victim, 1), mpi.Isend(c, large, victim, 1)}
	r.killVictim()
	for _, request := range waiting {
		r.lost(second(request.Wait()))
	}
	r.lost(mpi.Send(c, small, victim, 0), second(mpi.Recv(c, small, victim, 0)), second(mpi.Probe[byte](c, victim, 0)),
		mpi.SendValue(c, "text", victim, 0), second(mpi.Sendrecv(c, small, victim, 0, large, victim, 0)))
	r.regroup()
}

// The victim dies as soon as one transfer of many has ended, so the others are at every stage.
func failRendezvous(r *rank) {
	const size, count = 4 << 20, 6
	peers, data := []int{victim}, pattern(size, 1)
	if r.Rank() == victim {
		peers = []int{0, 2, 3}
	}
	var requests []mpi.Request
	var buffers [][]byte
	for range count {
		for _, peer := range peers {
			buffers = append(buffers, make([]byte, size))
			requests = append(requests, mpi.Irecv(r.Comm, buffers[len(buffers)-1], peer, 0), mpi.Isend(r.Comm, data, peer, 0))
		}
	}
	if r.Rank() == victim {
		_, _, err := mpi.WaitAny(requests...)
		r.must(err)
		r.die()
	}
	for i, request := range requests {
		if _, err := request.Wait(); err != nil {
			r.lost(err)
		} else if i%2 == 0 {
			r.verify(buffers[i/2], size, 1)
		}
	}
	r.regroup()
}

func failWildcardOnce(r *rank) {
	got := []int{0}
	waiting := mpi.Irecv(r.Comm, got, mpi.AnySource, 0)
	if r.Rank() == victim {
		require.True(r, waiting.Cancel())
	}
	r.killVictim()
	status, err := waiting.Wait()
	r.lost(err)
	require.Equal(r, victim, status.Source)

	waiting = mpi.Irecv(r.Comm, got, mpi.AnySource, 0)
	r.lost(second(r.Agree(true)))
	r.must(mpi.Send(r.Comm, []int{r.Rank()}, []int{2, victim, 3, 0}[r.Rank()], 0))
	status, err = waiting.Wait()
	r.must(err)
	require.Equal(r, []int{status.Source}, got)
	r.regroup()
}

func failCollectives(r *rank) {
	small, large := make([]int, 4), make([]int, 1<<18)
	calls := []func(c *mpi.Comm) error{
		(*mpi.Comm).Barrier,
		func(c *mpi.Comm) error { return mpi.Bcast(c, small, victim) },
		func(c *mpi.Comm) error { return mpi.Allreduce(c, small, small, mpi.Sum) },
		func(c *mpi.Comm) error { return mpi.Allreduce(c, large, large, mpi.Sum) },
		func(c *mpi.Comm) error { return mpi.WaitAll(mpi.Ialltoall(c, large, large)) },
		func(c *mpi.Comm) error { return second(mpi.AllgatherValues(c, "text")) },
		func(c *mpi.Comm) error { return second(c.Split(0, 0)) },
		func(c *mpi.Comm) error { return second(mpi.NewWindow[int](c, 1)) },
	}
	// Each gets its own communicator, since the first failure fails all later collectives.
	comms := make([]*mpi.Comm, len(calls))
	for i := range comms {
		var err error
		comms[i], err = r.Dup()
		r.must(err)
	}
	r.killVictim()
	for i, call := range calls {
		require.ErrorIs(r, call(comms[i]), mpi.ErrPeerLost, "call %d", i)
	}
	r.regroup()
}

// The victim dies with rank 0's lock, and as a reader of rank 2's.
func failWindow(r *rank) {
	w, err := mpi.NewWindow[int](r.Comm, 1)
	r.must(err)
	if r.Rank() == victim {
		r.must(errors.Join(w.Lock(0), w.RLock(2)))
	}
	r.must(w.Fence())
	r.killVictim()
	one := []int{1}
	r.lost(w.Lock(0), w.RLock(0), w.Lock(2), w.Lock(victim), w.Get(one, victim, 0), w.Put(one, victim, 0), w.Flush(victim),
		w.Accumulate(one, victim, 0, mpi.Sum), second(w.FetchAndOp(1, victim, 0, mpi.Sum)), second(w.CompareAndSwap(0, 1, victim, 0)))

	r.must(errors.Join(w.Lock(3), second(w.FetchAndOp(1, 3, 0, mpi.Sum)), w.Unlock(3)))
	r.lost(second(r.Agree(true)))
	if r.Rank() == 3 {
		require.Equal(r, []int{3}, w.Local(), "the survivors' parts still work")
	}
	r.lost(w.Fence())
	r.lost(second(r.Agree(true)))
	require.Error(r, w.Close())
	r.regroup()
}

// Rank 0 gives up while it holds a lock, for which the others wait.
func revokeWindow(r *rank) {
	w, err := mpi.NewWindow[int](r.Comm, 1)
	r.must(err)
	if r.Rank() == 0 {
		r.must(w.Lock(2))
	}
	r.must(w.Fence())
	r.killVictim()
	if r.Rank() == 0 {
		r.lost(second(mpi.Recv[byte](r.Comm, nil, victim, 0)))
		r.Revoke()
	} else {
		require.ErrorIs(r, w.Lock(2), mpi.ErrRevoked)
	}
	r.regroup()
	require.ErrorIs(r, w.Close(), mpi.ErrRevoked)
}

// Rank 0 revokes as soon as its messages have arrived. The first, which is large, is then
// taken back, and the second must not pass for it.
func revokeInOrder(r *rank) {
	const large = 1 << 20
	for range 50 {
		c, err := r.Dup()
		r.must(err)
		r.must(second(r.Agree(true)))
		var sends []mpi.Request
		for to := 1; r.Rank() == 0 && to < r.Size(); to++ {
			sends = append(sends, mpi.Isend(c, make([]byte, large), to, 0), mpi.Isend(c, []byte{1}, to, 0))
		}
		r.must(r.Barrier())
		if r.Rank() == 0 {
			c.Revoke()
		}
		for err == nil {
			var status mpi.Status
			status, err = mpi.Probe[byte](c, 0, 0)
			require.True(r, err != nil || status.Count == large, "a message was overtaken")
		}
		require.ErrorIs(r, errors.Join(err, mpi.WaitAll(sends...)), mpi.ErrRevoked)
	}
	r.killVictim()
	r.regroup()
}

// Rank 0 finds the victim dead, while the others wait for rank 0.
func mend(r *rank) {
	all, err := r.Agree(true)
	require.True(r, all && err == nil, err)
	r.killVictim()
	if r.Rank() == 0 {
		r.lost(second(mpi.Recv[byte](r.Comm, nil, victim, 0)))
		r.Revoke()
	}
	require.ErrorIs(r, second(mpi.Recv[byte](r.Comm, nil, 0, 0)), mpi.ErrRevoked)
	require.ErrorIs(r, r.Barrier(), mpi.ErrRevoked)
	for _, objector := range []int{victim, 0, 3} {
		all, err := r.Agree(r.Rank() != objector)
		r.lost(err)
		require.Equal(r, objector == victim, all)
	}
	r.regroup()
}
