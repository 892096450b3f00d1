package pml

import (
	"context"
)

type role uint8

const (
	sending role = iota
	receiving
	probing
	scheduling
	voting
	putting // see onesided.go
	getting
)

type state uint8

const (
	unused   state = iota
	inactive       // persistent, and not started
	ended

	claimed   // a receive, matched, whose caller is making room
	queued    // a send, of which nothing has left
	announced // a send whose RTS waits for its match
	posted    // a receive or probe, waiting for a message
	reserved  // a receive whose match the sender has yet to confirm
	moving    // matched: it can no longer be cancelled
	stepping  // a schedule that is running
	agreeing  // an agreement
)

func (s state) active() bool { return s > ended }

type request struct {
	handle   Handle
	e        *Engine
	node     node[request] // in the matcher, a peer's sends or the runnable schedules
	nextFree *request
	waiters  []*waiter
	operation
}

// operation is the part of a request that is cleared for each use.
type operation struct {
	state state
	role  role

	synchronous bool // a send that waits for its match
	blocking    bool // its caller waits, so that a frame is not held back
	elastic     bool // a receive that is claimed, not truncated, by a larger message
	persistent  bool
	freed       bool // the program has let go of it
	discards    bool // a receive from Discard
	overtaken   bool // see deadline.go
	drained     bool // Drain waits for it

	rank       int32  // as the caller gave it
	serial     uint32 // of its message
	attendants int    // goroutines that wait for this schedule alone, and so may do its computing
	comm       *Comm
	peer       *peer // nil for a wildcard that has not matched
	buf        Buffer
	size       int    // of buf
	order      uint64 // of a receive, among all that were posted
	result     Result

	transfer *transfer // of a message that takes several frames
	claim    *message  // of a receive that is claimed or reserved
	run      *run      // of a schedule
	parent   *request  // the schedule that this is a step of
	step     *Step
	combine  func(dst, a, b []byte) // if the step combines its message as it comes
	watch    *watch
	note     *note
}

// Status describes the message of a request. Count is in units of Buffer.Elem.
type Status struct{ Source, Tag, Count int }

// Result is what is known of a request that has ended.
type Result struct {
	// Source and Tag are those of the message, or else those that were asked for. In a
	// Failure, Source is the peer, even of a send.
	Source, Tag int
	// Size is the message's length in bytes, and Stored how many of them the buffer got.
	Size, Stored int
	// Type is the sender's Buffer.Type.
	Type uint32
	Err  error
}

// Failure is the error of a request. The details travel only here, so that a success
// fits in registers.
type Failure struct {
	Result
	Kind Kind
	// Own and Elem are the Type and Elem of this side's Buffer or Schedule.
	Own, Elem uint32
}

func (f *Failure) Error() string { return f.Err.Error() }
func (f *Failure) Unwrap() error { return f.Err }

func (r *request) begin(s state) {
	r.state = s
	if r.e.requests.active++; r.e.current != nil {
		r.observeBegin()
	}
}

// isVoid reports whether a send or receive has no peer, or is refused. The steps of a
// schedule run on after its communicator has ended, until the engine drains.
func (r *request) isVoid() bool {
	return r.rank == ProcNull || r.comm.err != nil && (r.parent == nil || r.e.phase != running)
}

func (r *request) endVoid() {
	if r.rank == ProcNull {
		r.result.Source, r.result.Tag = ProcNull, AnyTag
	}
	if r.parent != nil {
		r.end(errCommClosed)
	} else {
		r.end(r.comm.err)
	}
}

func (r *request) startMoving() {
	if r.state != moving {
		r.state = moving
		r.e.requests.moving++
	}
}

// end finishes a request that has begun. A failure outranks an earlier truncation,
// which would promise that the buffer is full.
func (r *request) end(err error) {
	e := r.e
	if err != nil {
		r.result.Err = err
	}
	if r.state == moving {
		e.requests.moving--
	}
	r.state = ended
	if r.transfer != nil {
		e.rendezvous.release(r)
	}
	if r.note != nil {
		r.observeEnd()
	}
	if e.requests.active--; e.phase != running {
		r.tellDrain()
	}
	if r.parent != nil {
		e.scheduler.stepEnded(r)
		return
	}
	if p := &e.progress; p.brief == r.handle && len(r.waiters) == 0 {
		p.brief, p.enough = 0, p.last // as changed does, without the call
	} else if len(r.waiters) > 0 {
		p.changed(r)
	}
	if r.watch != nil {
		e.requests.notify(r)
	}
	if r.freed {
		e.requests.release(r)
	}
}

// finish waits for a request that no other goroutine can release, and takes its result.
// It releases the request, unless that is persistent.
func (r *request) finish(ctx context.Context) (status Status, err error) {
	if r.state.active() && !r.endsSoon(true) {
		r.await(ctx, true)
	}
	if r.note != nil {
		r.observeCollect()
	}
	if r.result.Err != nil {
		err = r.failure()
	}
	if status = r.status(); r.persistent {
		r.state = inactive
	} else {
		r.e.requests.put(r)
	}
	return status, err
}

// endsSoon is the part of await that releases nothing.
func (r *request) endsSoon(last bool) bool {
	return (r.run == nil || r.run.delegated == nil) && r.e.progress.pollBriefly(r.handle, last) && !r.state.active()
}

// await returns once r has ended or is claimed, or another goroutine has released it.
// When ctx, which may be nil, ends, r is cancelled. Last says that the caller waits for no other.
func (r *request) await(ctx context.Context, last bool) {
	e, h := r.e, r.handle
	for r.attendants++; r.handle == h && r.state > claimed; {
		switch {
		case r.run != nil && r.run.delegated != nil:
			e.scheduler.compute(r)
		case r.freed:
			r.attendants--
			return
		case ctx == nil && r.canGiveUp():
			r.awaitAnswer(last)
		case !e.progress.waitFor(ctx, r, last) && r.handle == h:
			r.expire(ctx.Err())
			ctx = nil
		}
	}
}

// collect is finish for a request that is not active.
func (r *request) collect() (Status, error) { return r.finish(nil) } //nolint:staticcheck // there is no wait

func (r *request) status() Status {
	return Status{r.result.Source, r.result.Tag, Count(r.result.Stored, r.buf.Elem)}
}

func (r *request) failure() error {
	if r.result.Err == nil {
		return nil
	}
	f := &Failure{Result: r.result, Kind: Receiving, Own: r.buf.Type, Elem: r.buf.Elem}
	switch r.role {
	case sending:
		f.Kind, f.Source, f.Tag, f.Stored = Sending, int(r.rank), int(r.node.key.tag), r.size
	case scheduling, voting:
		f.Kind = Collective
	}
	return f
}

// cancel ends r with err if it is not matched yet. Once an RTS has left, the receiver decides.
func (r *request) cancel(err error) {
	switch s := r.state; {
	case s == queued || s == posted:
		r.abort(err)
	case s == announced:
		r.e.rendezvous.cancel(r, err)
	case s == reserved && !r.overtaken:
		r.e.matcher.putBack(r, err)
	case s == moving && r.role == sending && r.node.list != nil && !r.freed:
		r.finishFromCopy()
	case s == stepping:
		r.failSchedule(Result{Source: ProcNull, Err: err})
	case s == agreeing:
		r.leaveAgreement(err)
	}
}

// abort ends a send, receive or probe with err, as soon as no module uses its buffer.
func (r *request) abort(err error) {
	switch {
	case r.state == claimed:
		return // its caller is about to find the peer lost
	case r.state == posted:
		r.e.matcher.unpost(r)
	case r.state == reserved:
		r.e.matcher.recycle(r.unreserve())
	case r.node.list != nil:
		r.node.unlink()
	case r.transfer != nil && r.transfer.rdmaOps > 0:
		r.result.Err = err
		return
	}
	r.end(err)
}
