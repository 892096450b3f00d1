package binding

import (
	"context"
	"errors"
	"sync"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/pml"
)

type requestState uint8

const (
	unused requestState = iota
	inactive
	active
	ended // and the program has yet to collect it
)

// request keeps its handle for good, and is used again once it is released. One thread has it at a time.
type request struct {
	handle abi.Handle
	next   *request // among the spare ones
	operation
}

type operation struct {
	state    requestState
	receives bool
	core     pml.Handle
	owner    *object
	remote   int // as in a communicator
	status   abi.Status
	failure  *failure

	finish  func(error) error // follows the engine's part
	start   func() pml.Handle // of a persistent one. It returns 0 if that has ended
	comm    *communicator     // which a persistent one holds
	general *generalized
}

var (
	requests = table[request]{null: abi.RequestNull, class: abi.ErrRequest}
	spare    spareRequests
)

// spareRequests takes its lock only if threads may call at once, since that shows in the rate of small messages.
type spareRequests struct {
	mu    sync.Mutex
	first *request
}

func (s *spareRequests) pop() *request {
	if threadLevel == abi.ThreadMultiple {
		s.mu.Lock()
		defer s.mu.Unlock()
	}
	r := s.first
	if r != nil {
		s.first = r.next
	}
	return r
}

func (s *spareRequests) push(r *request) {
	if threadLevel == abi.ThreadMultiple {
		s.mu.Lock()
		defer s.mu.Unlock()
	}
	r.next, s.first = s.first, r
}

func newRequest(owner *object, core pml.Handle) *request {
	r := spare.pop()
	if r == nil {
		r = new(request)
		r.handle = requests.add(r)
	}
	r.state, r.core, r.owner, r.status = active, core, owner, emptyStatus
	return r
}

func (r *request) receiveOn(c *communicator) abi.Handle {
	r.receives, r.remote = true, c.remote
	return r.handle
}

func (o *object) endedRequest(s abi.Status) abi.Handle {
	r := newRequest(o, 0)
	r.state, r.status = ended, s
	return r.handle
}

func (r *request) release() {
	r.operation = operation{}
	spare.push(r)
}

func requestOf(h abi.Handle) *request {
	r := requests.find(h)
	if r == nil || r.state == unused {
		requests.refuse(h)
	}
	return r
}

// pending returns nil for a request that is null or inactive.
func pending(h abi.Handle) *request {
	if h != abi.RequestNull {
		if r := requestOf(h); r.state != inactive {
			return r
		}
	}
	return nil
}

// end takes the engine's outcome.
func (r *request) end(s pml.Status, err error) {
	if r.state = ended; r.finish != nil {
		err = r.finish(err)
	}
	if r.receives {
		report(&r.status, s, r.remote)
	}
	switch {
	case err == nil:
	case errors.Is(err, context.Canceled):
		r.status.Set(0, true)
	default:
		r.failure = failureOf(err, abi.ErrOther)
		r.failure.owner = r.owner
	}
}

func (r *request) await() {
	if r.state == active {
		r.end(engine.Wait(forever, r.core))
	}
}

func (r *request) hasEnded() bool {
	if r.state == active {
		if s, done, err := engine.Test(forever, r.core); done {
			r.end(s, err)
		}
	}
	return r.state == ended
}

// collect hands an ended request's outcome to the program.
func (r *request) collect(h *abi.Handle, s *abi.Status) *failure {
	if r.general != nil {
		r.query()
		r.freeState()
	}
	putStatus(s, r.status)
	f := r.failure
	if r.start != nil {
		r.state, r.status, r.failure = inactive, emptyStatus, nil
	} else {
		*h = abi.RequestNull
		r.release()
	}
	return f
}

func mpiStart(h *abi.Handle) {
	r := requestOf(*h)
	if r.state != inactive {
		refuse(abi.ErrRequest, "it must be persistent, and not active")
	}
	if r.core = r.start(); r.core == 0 {
		r.state = ended
	} else {
		r.state = active
	}
}

func mpiStartall(n int, handles array[abi.Handle]) {
	for i := range handles.slice(n) {
		mpiStart(&handles.slice(n)[i])
	}
}

func mpiCancel(h *abi.Handle) {
	if r := requestOf(*h); r.general != nil {
		r.general.cancel()
	} else if r.state == active {
		engine.Cancel(r.core)
	}
}

func mpiRequestFree(h *abi.Handle) {
	r := requestOf(*h)
	*h = abi.RequestNull
	if r.general != nil && !r.general.abandon() {
		return
	}
	if r.finish != nil {
		r.await() // it has a part left to do
	}
	if r.state == active {
		check(engine.Free(r.core))
	}
	if r.comm != nil {
		r.comm.release()
	}
	if r.general != nil {
		r.freeState()
	}
	r.release()
}
