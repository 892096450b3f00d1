package binding

import (
	"context"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/pml"
)

func raise(f *failure) {
	if f != nil {
		panic(f)
	}
}

func mpiWait(h *abi.Handle, s *abi.Status) {
	if r := pending(*h); r == nil {
		putStatus(s, emptyStatus)
	} else {
		r.await()
		raise(r.collect(h, s))
	}
}

func mpiTest(h *abi.Handle, done *int32, s *abi.Status) {
	r := pending(*h)
	if *done = int32(flag(r == nil || r.hasEnded())); *done != 0 {
		mpiWait(h, s)
	}
}

func mpiRequestGetStatus(h abi.Handle, done *int32, s *abi.Status) {
	r := pending(h)
	switch *done = int32(flag(r == nil || r.hasEnded())); {
	case r == nil:
		putStatus(s, emptyStatus)
	case *done != 0:
		if r.general != nil {
			r.query()
		}
		putStatus(s, r.status)
		raise(r.failure)
	}
}

// statuses is an array, or is ignored.
type statuses address

func (all statuses) at(i int) *abi.Status {
	if statusAt(address(all)) == nil {
		return nil
	}
	return &array[abi.Status](all).slice(i + 1)[i]
}

// outcomes collects several requests, and then raises MPI_ERR_IN_STATUS if any has failed.
type outcomes struct {
	statuses
	first *failure
}

// collect takes a request that is not active, or else reports it as pending.
func (o *outcomes) collect(h *abi.Handle, i int) {
	s, code := o.at(i), int32(abi.Success)
	if r := pending(*h); r == nil {
		putStatus(s, emptyStatus)
	} else if r.state == active {
		code = int32(abi.ErrPending)
	} else if f := r.collect(h, s); f != nil {
		if code = f.codeIn("a request"); o.first == nil {
			_, text := describe(int(code))
			o.first = &failure{class: abi.ErrInStatus, text: text, owner: f.owner}
		}
	}
	if s != nil {
		s.Error = code
	}
}

func collectAll(handles []abi.Handle, all statuses) {
	o := outcomes{statuses: all}
	for i := range handles {
		o.collect(&handles[i], i)
	}
	raise(o.first)
}

func mpiWaitall(n int, list array[abi.Handle], all statuses) {
	handles := list.slice(n)
	if all.at(0) == nil {
		handles = releaseSimple(handles)
	}
	for _, h := range handles {
		if r := pending(h); r != nil {
			if r.await(); r.failure != nil {
				break // the rest may never end
			}
		}
	}
	collectAll(handles, all)
}

// releaseSimple waits for the first requests and releases them, many under one lock of the engine, for as long
// as they need no more than that. It returns the rest.
func releaseSimple(handles []abi.Handle) []abi.Handle {
	var batch [64]*request
	var cores [len(batch)]pml.Handle
	for {
		n := 0
		for ; n < min(len(handles), len(batch)); n++ {
			r := requests.find(handles[n])
			if r == nil || r.state != active || r.finish != nil || r.start != nil || r.general != nil {
				break
			}
			batch[n], cores[n] = r, r.core
		}
		if n == 0 {
			return handles
		}
		done, err := engine.WaitAll(forever, cores[:n])
		for i, r := range batch[:done] {
			handles[i] = abi.RequestNull
			r.release()
		}
		if handles = handles[done:]; err != nil {
			batch[done].end(pml.Status{}, err)
			return handles
		}
	}
}

func mpiTestall(n int, list array[abi.Handle], done *int32, all statuses) {
	*done = 0
	for _, h := range list.slice(n) {
		if r := pending(h); r != nil && !r.hasEnded() {
			return
		}
	}
	*done = 1
	collectAll(list.slice(n), all)
}

// expired makes the engine look at requests without waiting.
var expired = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// advance ends all the requests that can end and, if it may wait, at least one. It reports whether any is pending.
func advance(handles []abi.Handle, wait bool) bool {
	var running []*request
	var cores []pml.Handle
	found := false
	for _, h := range handles {
		if r := pending(h); r != nil && r.state == active {
			running, cores = append(running, r), append(cores, r.core)
		} else if r != nil {
			found = true
		}
	}
	if len(running) == 0 {
		return found
	}
	if wait && !found {
		i, s, err := engine.WaitAny(forever, cores)
		running[i].end(s, err)
	} else {
		running[0].hasEnded() // this polls
	}
	if len(running) > 1 {
		_ = engine.WaitEach(expired, cores, func(i int, s pml.Status, err error) bool { // its error is only that of the context
			running[i].end(s, err)
			return true
		})
	}
	return true
}

func firstEnded(handles []abi.Handle) int {
	for i, h := range handles {
		if r := pending(h); r != nil && r.state == ended {
			return i
		}
	}
	return abi.Undefined
}

// collectAny reports false if requests are pending, and none has ended.
func collectAny(handles []abi.Handle, wait bool, index *int32, s *abi.Status) (bool, *failure) {
	i := firstEnded(handles)
	if *index = abi.Undefined; i < 0 && !advance(handles, wait) {
		putStatus(s, emptyStatus)
		return true, nil
	}
	if i = firstEnded(handles); i < 0 {
		return false, nil
	}
	*index = int32(i)
	return true, pending(handles[i]).collect(&handles[i], s)
}

func mpiWaitany(n int, handles array[abi.Handle], index *int32, s *abi.Status) {
	_, f := collectAny(handles.slice(n), true, index, s)
	raise(f)
}

func mpiTestany(n int, handles array[abi.Handle], index, done *int32, s *abi.Status) {
	found, f := collectAny(handles.slice(n), false, index, s)
	*done = int32(flag(found))
	raise(f)
}

func collectSome(handles []abi.Handle, wait bool, n *int32, indices ints, all statuses) {
	if *n = abi.Undefined; !advance(handles, wait) {
		return
	}
	o := outcomes{statuses: all}
	*n = 0
	for i, h := range handles {
		if r := pending(h); r != nil && r.state == ended {
			indices.set(int(*n), i)
			o.collect(&handles[i], int(*n))
			*n++
		}
	}
	raise(o.first)
}

func mpiWaitsome(n int, handles array[abi.Handle], ended *int32, indices ints, all statuses) {
	collectSome(handles.slice(n), true, ended, indices, all)
}

func mpiTestsome(n int, handles array[abi.Handle], ended *int32, indices ints, all statuses) {
	collectSome(handles.slice(n), false, ended, indices, all)
}
