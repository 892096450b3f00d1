package pml

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/rankwire/rankwire/btl"
)

// Action is what one step of a schedule does.
type Action uint8

// The actions. Sends and receives only start; they have ended after the next Fence.
const (
	SendStep    Action = iota // A to Peer
	RecvStep                  // Dst from Peer
	RecvAfter                 // Dst = A op message, straight from the transport, or by way of Dst
	RecvBefore                // Dst = message op A, likewise
	CopyStep                  // Dst = A
	CombineStep               // Dst = A op B
	Fence
	PackStep   // Dst = the bytes that Layout picks out of A
	UnpackStep // those of Dst = A
)

// Step is one action of a schedule.
type Step struct {
	Action    Action
	Peer      int
	Dst, A, B []byte
	// Layout, if not nil, picks the bytes out of the buffer of a SendStep or a RecvStep too.
	Layout *Layout
}

// Schedule is one rank's part in a collective. The engine owns it, and its buffers,
// until it has ended. Every message must be exactly as long as its receive, unless it is Roomy.
type Schedule struct {
	Steps []Step
	// Type and Elem describe the elements, as in a Buffer.
	Type, Elem uint32
	// Stamp sums up the call. A message with another is an error.
	Stamp uint16
	// Combine computes dst = a op b. It may run under the engine's lock, and on parts
	// of a step, which in RecvAfter and RecvBefore are cut at multiples of 64 bytes.
	Combine func(dst, a, b []byte)
	// UserOp says that Combine is the program's code, which runs on whole steps and
	// without the lock. The schedule then has no RecvAfter or RecvBefore.
	UserOp bool
	// Timed is as in a Buffer.
	Timed bool
	// Roomy lets a receive take a shorter message, and an empty one of any type. No step may use the rest of it.
	Roomy bool
	// Release, if set, is called under the engine's lock when a schedule from Start has ended,
	// or one from Init is freed.
	Release func()
	// Claim is for Config.Strict, and may be nil.
	Claim *Claim

	prelude int // steps that compare claims
	run     run
}

// scheduler runs schedules.
//
// A schedule gets a request only once it needs one, so a small collective whose messages
// all take the fast paths never does. Its pending count has one for each of its messages that has not ended, and
// one for whoever is to advance it: the caller of advance, the runnable list, or a
// goroutine that computes for it. So at most one does, and never inside a module's callback.
type scheduler struct {
	e        *Engine
	running  int
	runnable list[request]
	spawn    func(*request) // has a step computed for a schedule that nobody attends
}

// run is how far a schedule has come.
type run struct {
	schedule  *Schedule
	comm      *Comm
	request   *request // or nil
	key       key      // of the messages that it sends
	next      int
	pending   int
	signature uint32
	detached  bool // nobody may be waiting, so Release is due at the end

	computed  int    // bytes of the copy or combine that is under way
	delegated *Step  // that step, while it waits for an attendant
	staged    []Step // combine the messages that RDMA has put in their Dst

	registered map[*Step]*registration // of a persistent schedule, from its first run on
}

// ErrDisagree says that a rank's side of a collective does not fit this one.
var ErrDisagree = fmt.Errorf("%w: the ranks' calls differ", ErrInvalid)

// Run runs a schedule to its end. A failure, or the end of ctx, revokes c, since the
// other ranks would wait for ever; the loss of a rank revokes only its collectives.
// The Failure then describes the step that failed.
func (c *Comm) Run(ctx context.Context, s *Schedule) (err error) {
	call := c.e.enter()
	if r := c.e.scheduler.start(c, s, c.nextCollective(), false); r != nil {
		_, err = r.finish(ctx)
	}
	c.e.leave(call)
	return err
}

// Start is Run without the wait.
func (c *Comm) Start(s *Schedule) Handle {
	call := c.e.enter()
	c.e.progress.hurry()
	h := c.e.scheduler.start(c, s, c.nextCollective(), true).handle
	c.e.leave(call)
	return h
}

// persistentBit is set in the tags of persistent schedules, which are counted apart.
const persistentBit = 1 << 30

// nextCollective returns a tag, which keeps collectives apart that run at the same time.
func (c *Comm) nextCollective() int32 {
	c.collectives++
	return int32(c.collectives % persistentBit)
}

// start returns the schedule's request, unless it has ended well without one.
func (z *scheduler) start(c *Comm, s *Schedule, tag int32, detached bool) *request {
	if s.Claim != nil {
		s = c.verified(s)
	}
	run := &s.run
	run.schedule, run.comm, run.request = s, c, nil
	run.next, run.pending, run.signature, run.detached = 0, 1, signature(s.Type, s.Stamp), detached
	run.key = key{c.id | collectiveBit, c.rank, tag}
	if detached || c.err != nil || c.broken != nil || z.e.current != nil {
		z.hold(run)
	}
	return z.advance(run, !detached)
}

// hold gives a schedule its request. That has failed if the communicator has.
func (z *scheduler) hold(run *run) *request {
	if run.request != nil {
		return run.request
	}
	return z.holdIn(z.e.requests.get(), run)
}

func (z *scheduler) holdIn(r *request, run *run) *request {
	c, s := run.comm, run.schedule
	r.role, r.comm, r.run, r.node.key, r.result.Source = scheduling, c, run, run.key, ProcNull
	if r.buf.Type, r.buf.Elem = s.Type, s.Elem; !run.detached {
		r.attendants = 1
	}
	r.result.Err = cmp.Or(c.err, c.broken)
	r.begin(stepping)
	run.request = r
	z.running++
	c.running++
	return r
}

// resume advances the schedules that are runnable now.
func (z *scheduler) resume() {
	for last, more := z.runnable.last.owner, true; more; {
		r := z.runnable.pop()
		more = r != last
		z.advance(r.run, false)
	}
}

// advance takes steps until one must be waited for: at all or, if its caller is to wait
// anyway, for long. It returns the schedule's request.
func (z *scheduler) advance(run *run, waits bool) *request {
	for steps := run.schedule.Steps; run.next < len(steps) && !run.failed(); run.next++ {
		switch step := &steps[run.next]; step.Action {
		case SendStep:
			p, flags := run.comm.peer(step.Peer), btl.Flags(0)
			if waits && p.greeted && p.best.local && run.next+1 < len(steps) && steps[run.next+1].Action != Fence {
				flags = btl.Batch // the next step need not wait for the frame to land
			}
			if z.e.current != nil || !p.writeEager(run.key, &Buffer{Data: step.A, Layout: step.Layout, Type: run.signature}, flags, nil) {
				z.post(run, step)
			}
		case RecvStep, RecvAfter, RecvBefore:
			if !waits || run.request != nil || step.Layout != nil || !z.expect(run, step) {
				z.post(run, step)
			}
		case Fence:
			if run.request != nil && !z.fence(run.request, waits) {
				return run.request
			}
		default:
			if step.Action == CopyStep && len(step.Dst) <= minFragment {
				copy(step.Dst, step.A)
			} else if !z.work(run, step) {
				return run.request
			}
		}
	}
	r := run.request
	if r != nil && z.fence(r, waits) {
		z.running--
		run.comm.running--
		run.comm.retire()
		run.computed = 0
		once := run.detached && !r.persistent
		if r.end(nil); once && run.schedule.Release != nil {
			run.schedule.Release()
		}
	}
	return r
}

func (run *run) failed() bool { return run.request != nil && run.request.result.Err != nil }

// expect takes the fast path for a receive, unless a send would wait for it.
func (z *scheduler) expect(run *run, step *Step) bool {
	c, s, r := run.comm, run.schedule, &z.e.matcher.expected
	if run.next+1 < len(s.Steps) && s.Steps[run.next+1].Action == SendStep || c.err != nil || c.broken != nil {
		return false
	}
	r.buf.Data, r.buf.Type, r.size, r.step, r.combine = step.Dst, run.signature, len(step.Dst), step, s.combineOf(step)
	return z.e.matcher.expect(c.peer(step.Peer), key{run.key.context, int32(step.Peer), run.key.tag})
}

func (s *Schedule) combineOf(receive *Step) func(dst, a, b []byte) {
	if receive.Action == RecvStep {
		return nil
	}
	return s.Combine
}

// fence reports whether the schedule's messages have ended and are combined. If not, it will be advanced again.
func (z *scheduler) fence(r *request, waits bool) bool {
	run := r.run
	if run.pending > 1 && (!waits || !z.e.progress.pollBriefly(r.handle, true)) {
		run.pending--
		return false
	}
	for last := len(run.staged) - 1; last >= 0; last-- {
		if r.result.Err == nil && !z.work(run, &run.staged[last]) {
			return false
		}
		run.staged[last], run.staged = Step{}, run.staged[:last]
	}
	return true
}

// post starts the message of a step, with a request of its own.
func (z *scheduler) post(run *run, step *Step) {
	r := z.hold(run)
	if r.result.Err != nil {
		return
	}
	run.pending++
	if k := run.key; step.Action == SendStep {
		child := run.comm.newRequest(sending, &Buffer{Data: step.A, Layout: step.Layout, Type: run.signature, Timed: run.schedule.Timed}, step.Peer, k)
		child.parent, child.step, child.blocking = r, step, true
		child.postSend()
	} else {
		k.source = int32(step.Peer)
		child := run.comm.newRequest(receiving, &Buffer{Data: step.Dst, Layout: step.Layout, Timed: run.schedule.Timed}, step.Peer, k)
		if child.parent, child.step, child.combine = r, step, run.schedule.combineOf(step); child.combine != nil {
			child.buf.Elem = r.buf.Elem
		}
		z.e.matcher.post(child)
	}
}

func (z *scheduler) stepEnded(child *request) {
	r := child.parent
	if got := &child.result; got.Err != nil || child.role == receiving && (got.Type != r.run.signature || got.Size != child.size) {
		child.judgeStep()
	}
	z.e.requests.put(child)
	switch p := &z.e.progress; {
	case r.run.pending == 1:
		z.runnable.push(&r.node)
		p.enough = true // the next frame's receive may be in the next step
		return
	case r.run.pending == 2 && p.brief == r.handle:
		p.brief, p.enough = 0, true
	}
	r.run.pending--
}

// judgeStep is for a step that has failed, or whose message is not just like this rank's.
func (r *request) judgeStep() {
	run, got := r.parent.run, &r.result
	if r.role == receiving && (got.Err == nil || got.Err == ErrTruncate) { //nolint:errorlint // it is not wrapped yet
		got.Err = run.check(got.Type, got.Size, r.size)
	}
	if got.Err != nil {
		got.Source, got.Stored = int(r.rank), r.size
		r.parent.failSchedule(*got)
	}
}

// check says what is wrong with a message for a receive of want bytes.
func (run *run) check(signature uint32, size, want int) error {
	sameType, sameStamp := compareSignatures(signature, run.signature)
	switch roomy := run.schedule.Roomy; {
	case !sameType && (size > 0 || !roomy):
		return ErrTypeMismatch
	case size > want || size < want && !roomy:
		return ErrTruncate
	case !sameStamp:
		return ErrDisagree
	}
	return nil
}

// failSchedule stops a schedule, which ends when its steps have.
func (r *request) failSchedule(failure Result) {
	if r.result.Err != nil {
		return
	}
	why := blame(&failure)
	r.result = failure
	r.comm.revoke(why)
}

// blame returns what a collective's failure revokes. It names the rank that another has found lost.
func blame(failure *Result) cause {
	if why, told := errors.AsType[cause](failure.Err); told {
		failure.Source = int(why)
	}
	if errors.Is(failure.Err, ErrPeerLost) {
		return cause(failure.Source)
	}
	return byProgram
}
