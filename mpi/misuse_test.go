package mpi_test

import (
	"context"
	"encoding/gob"
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func errOf[T any](_ T, err error) error { return err }

func errOf3[T, U any](_ T, _ U, err error) error { return err }

func TestCallOnANilCommunicatorNamesTheCause(t *testing.T) {
	var c *mpi.Comm
	a, b, one, v := []int{0}, []int{0}, []int{1}, mpi.View[int]{}
	errs := []error{
		mpi.Send(c, a, 0, 0), mpi.Ssend(c, a, 0, 0), errOf(mpi.Recv(c, a, 0, 0)), errOf3(mpi.RecvAppend(c, a, 0, 0)),
		errOf(mpi.Sendrecv(c, a, 0, 0, b, 0, 0)), errOf(mpi.Probe[int](c, 0, 0)), errOf3(mpi.Iprobe[int](c, 0, 0)),
		mpi.SendValue(c, "", 0, 0), mpi.SendValue(c, 1, 0, 0), errOf3(mpi.RecvValue[string](c, 0, 0)),
		c.Barrier(), mpi.Bcast(c, a, 0), mpi.Gather(c, a, b, 0), mpi.Scatter(c, a, b, 0), mpi.Allgather(c, a, b), mpi.Alltoall(c, a, b),
		mpi.Reduce(c, a, b, mpi.Sum, 0), mpi.Allreduce(c, a, b, mpi.Sum), errOf(mpi.AllreduceValue(c, 1, mpi.Sum)),
		mpi.Scan(c, a, b, mpi.Sum), mpi.Exscan(c, a, b, mpi.Sum), mpi.ReduceScatter(c, a, b, mpi.Sum),
		errOf3(mpi.Gatherv(c, a, b, 0)), errOf3(mpi.Allgatherv(c, a, b)), errOf(mpi.Scatterv(c, a, b, one, 0)), errOf3(mpi.Alltoallv(c, a, b, one)),
		errOf(mpi.BcastValue(c, "", 0)), errOf(mpi.GatherValues(c, "", 0)), errOf(mpi.AllgatherValues(c, "")), errOf(mpi.ScatterValues(c, a, 0)),
		errOf(c.Dup()), errOf(c.Split(0, 0)), errOf(c.SplitNode()), errOf(c.Subset(a)), errOf(c.Cart(one, nil)), errOf(c.Translate(mpi.ProcNull, new(mpi.Comm))),
		errOf(c.Agree(true)), errOf(c.Shrink()), errOf(mpi.Accept(c, nil, nil, 0)), errOf(mpi.Dial(c, "", "", "", 0)),
		errOf(mpi.Spawn(c, 1, []string{"true"}, 0)),
		errOf(mpi.Alloc[int](c, 1)), mpi.Free(c, a), errOf(mpi.NewWindow[int](c, 1)), errOf(mpi.WindowOver(c, a)), c.WithContext(t.Context()).Barrier(),
	}
	for _, r := range []mpi.Request{
		mpi.Isend(c, a, 0, 0), mpi.Issend(c, a, 0, 0), mpi.Irecv(c, a, 0, 0), mpi.SendInit(c, a, 0, 0), mpi.RecvInit(c, a, 0, 0),
		mpi.IsendValue(c, "", 0, 0), mpi.IsendValue(c, 1, 0, 0),
		mpi.IsendView(c, v, 0, 0), mpi.IrecvView(c, v, 0, 0), c.Ibarrier(), mpi.Ibcast(c, a, 0), mpi.Iallreduce(c, a, b, mpi.Sum),
	} {
		called := make(chan error)
		r.OnComplete(func(_ mpi.Status, err error) { called <- err })
		errs = append(errs, errOf(r.Wait()), errOf3(r.Test()), r.Start(), mpi.WaitAll(mpi.Request{}, r), errOf3(mpi.WaitAny(r)), <-called)
	}
	for _, call := range []func(){func() { c.Rank() }, func() { c.Size() }, c.Revoke, func() { c.Abort(1) }, func() { c.Route(0, 0) }} {
		errs = append(errs, panicOf(call))
	}
	for i, err := range errs {
		assert.ErrorIs(t, err, mpi.ErrInvalid, "call %d", i)
		assert.ErrorContains(t, err, "the communicator is nil", "call %d", i)
	}
}

func panicOf(call func()) (err error) {
	defer func() { err, _ = recover().(error) }()
	call()
	return nil
}

func TestNilCallbackOrContextPanicsAtTheCallWithItsName(t *testing.T) {
	mpitest.Run(t, 1, func(t *testing.T, c *mpi.Comm) {
		var none context.Context
		w, err := mpi.NewWindow[int](c, 1)
		require.NoError(t, err)
		r := c.Ibarrier()
		assert.ErrorContains(t, panicOf(func() { r.OnComplete(nil) }), "mpi.OnComplete on rank 0: invalid argument: the callback is nil")
		assert.ErrorContains(t, panicOf(func() { c.WithContext(none) }), "mpi.WithContext on rank 0: invalid argument: the context is nil")
		assert.ErrorContains(t, panicOf(func() { w.WithContext(none) }), "the context is nil")
		require.NoError(t, mpi.WaitAll(r))
		require.NoError(t, w.Close())
	})
}

type link struct {
	Next     *link
	Branches []*link
	Named    map[string]*link
	Any      any
}

func chain(length int) (first, last *link) {
	first = new(link)
	for last = first; length > 1; length-- {
		last.Next = new(link)
		last = last.Next
	}
	return first, last
}

func TestCyclicValueIsRefused(t *testing.T) {
	gob.Register(&link{})
	mpitest.Run(t, 1, func(t *testing.T, c *mpi.Comm) {
		for _, closeCycle := range []func(last, to *link){
			func(last, to *link) { last.Next = to },
			func(last, to *link) { last.Branches = []*link{new(link), to} },
			func(last, to *link) { last.Named = map[string]*link{"back": to} },
			func(last, to *link) { last.Any = to },
		} {
			first, last := chain(1000)
			closeCycle(last, first.Next.Next)
			for _, err := range []error{mpi.SendValue(c, first, 0, 0), errOf(mpi.BcastValue(c, first, 0))} {
				assert.ErrorIs(t, err, mpi.ErrInvalid)
				assert.ErrorContains(t, err, "it is cyclic")
			}
		}
		shared, _ := chain(3)
		got, err := mpi.AllgatherValues(c, &link{Next: shared, Branches: []*link{shared, shared}})
		require.NoError(t, err)
		assert.Equal(t, shared, got[0].Branches[1], "what is only shared is no cycle")
	})
}

func TestValueIsSentUpToTheDepthThatAStackHolds(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a stack of 512 MiB")
	}
	mpitest.Run(t, 1, func(t *testing.T, c *mpi.Comm) {
		first, _ := chain(1 << 20)
		assert.ErrorContains(t, mpi.SendValue(c, first, 0, 0), "nested more than 1048576 levels deep")
		for range 10 {
			first = first.Next
		}
		_, err := mpi.AllgatherValues(c, first)
		assert.NoError(t, err)
	})
}
