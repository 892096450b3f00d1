package binding

import (
	"context"
	"sync/atomic"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/internal/rank/rma"
	"github.com/rankwire/rankwire/pml"
)

// epochs is the state of a window's synchronisation.
type epochs struct {
	locks               []lockState // for each rank
	accessing, exposing bool
	targets             []int        // from MPI_Win_start
	completions         []pml.Handle // from MPI_Win_post, those that have not come
}

type lockState uint8

const (
	unlocked lockState = iota
	locked
	promised // by MPI_MODE_NOCHECK, so that nothing was taken
)

const postTag, completeTag = 0, 1

func mpiWinFence(_ int, w *window) { check(w.core.Fence(forever)) }

func (w *window) ranksOf(g group) []int { return group(w.comm.Group.Members).ranksOf(g) }

func (w *window) signal(rank, tag int) {
	check(engine.Free(w.comm.PML.Isend(&anyBytes, rank, tag, false)))
}

func enter(epoch *bool, want bool, otherwise string) {
	if *epoch == want {
		refuse(abi.ErrRMASync, "%s", otherwise)
	}
	*epoch = want
}

func mpiWinPost(g group, _ int, w *window) {
	origins := w.ranksOf(g)
	enter(&w.exposing, true, "the last MPI_Win_post has not been waited for")
	for _, rank := range origins {
		w.completions = append(w.completions, w.comm.PML.Irecv(&anyBytes, rank, completeTag))
		w.signal(rank, postTag)
	}
}

func mpiWinWait(w *window) {
	enter(&w.exposing, false, "there has been no MPI_Win_post")
	completions := w.completions
	w.completions = nil
	must(engine.WaitAll(forever, completions))
}

func mpiWinTest(w *window) bool {
	for len(w.completions) > 0 {
		_, done, err := engine.Test(forever, w.completions[0])
		if !done {
			return false
		}
		w.completions = w.completions[1:]
		check(err)
	}
	mpiWinWait(w)
	return true
}

func mpiWinStart(g group, _ int, w *window) {
	targets := w.ranksOf(g)
	enter(&w.accessing, true, "the last MPI_Win_start has not been completed")
	w.targets = targets
	for _, rank := range targets {
		must(w.comm.PML.Recv(forever, &anyBytes, rank, postTag))
	}
}

func mpiWinComplete(w *window) {
	enter(&w.accessing, false, "there has been no MPI_Win_start")
	for _, rank := range w.targets {
		mpiWinFlush(rank, w)
		w.signal(rank, completeTag)
	}
}

func mpiWinLock(kind, rank, assertions int, w *window) {
	if kind != abi.LockExclusive && kind != abi.LockShared {
		refuse(abi.ErrLocktype, "it is %d", kind)
	}
	if rank == abi.ProcNull {
		return
	}
	switch w.part(rank); {
	case w.locks[rank] != unlocked:
		refuse(abi.ErrRMASync, "this rank has locked rank %d already", rank)
	case assertions&abi.ModeNoCheck != 0:
		w.locks[rank] = promised
	default:
		check(w.core.Lock(context.Background(), rank, rma.LockMode(flag(kind == abi.LockExclusive))))
		w.locks[rank] = locked
	}
}

func mpiWinUnlock(rank int, w *window) {
	if rank == abi.ProcNull {
		return
	}
	w.part(rank)
	state := w.locks[rank]
	switch w.locks[rank] = unlocked; state {
	case unlocked:
		refuse(abi.ErrRMASync, "this rank has not locked rank %d", rank)
	case promised:
		mpiWinFlush(rank, w)
	default:
		check(w.core.Unlock(rank))
	}
}

func mpiWinLockAll(assertions int, w *window) {
	for rank := range w.parts {
		mpiWinLock(abi.LockShared, rank, assertions, w)
	}
}

func mpiWinUnlockAll(w *window) {
	for rank := range w.parts {
		mpiWinUnlock(rank, w)
	}
}

func mpiWinFlush(rank int, w *window) {
	if rank != abi.ProcNull {
		check(w.core.Flush(w.part(rank).holder))
	}
}

func mpiWinFlushAll(w *window) {
	for rank := range w.parts {
		mpiWinFlush(rank, w)
	}
}

// mpiWinFlushLocal has nothing to wait for: an access is done with its buffers when it returns.
func mpiWinFlushLocal(rank int, w *window) {
	if rank != abi.ProcNull {
		w.part(rank)
	}
}

// mpiWinSync orders this thread's loads and stores.
//
//mpi:also Win_flush_local_all
func mpiWinSync(_ *window) { new(atomic.Uint32).Add(0) }
