package pml

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/debug"

	"github.com/rankwire/rankwire/internal/mem/bulk"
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
)

// Step is one action of a schedule.
type Step struct {
	Action    Action
	Peer      int
	Dst, A, B []byte
}

// Schedule is one rank's part in a collective. The engine owns it, and its buffers,
// until it has ended. Every message must be exactly as long as its receive.
type Schedule struct {
	Steps []Step
	// Type and Elem describe the elements, as in a Buffer.
	Type, Elem uint32
	// Stamp sums up the call. A message with another is an error.
	Stamp uint16
	// Combine computes dst = a op b. In RecvAfter and RecvBefore it runs under the
	// engine's lock, on parts that are cut at multiples of 64 bytes.
	Combine func(dst, a, b []byte)
	// UserOp says that Combine is the program's code, which must not run under the
	// lock. The schedule then has no RecvAfter or RecvBefore.
	UserOp bool
	// A resilient schedule outlasts revocation, and takes zeros from a lost rank.
	resilient bool
	// Release, if set, is called under the engine's lock when a schedule from Start has ended.
	Release func()
	// Claim is for Config.Strict, and may be nil.
	Claim *Claim

	prelude int     // steps that compare claims
	staged  []*Step // whose messages are in Dst, and have yet to be combined
	run     run
}

// ErrDisagree says that a rank's side of a collective does not fit this one.
var ErrDisagree = fmt.Errorf("%w: the ranks' calls differ", ErrInvalid)

// signature stands in a message for its type: the stamp, and above it the type in short.
func signature(typ uint32, stamp uint16) uint32 {
	if typ == AnyType {
		return uint32(stamp)
	}
	return (typ%math.MaxUint16+1)<<16 | uint32(stamp)
}

// check says what is wrong with a message for a receive of want bytes.
func (run *run) check(signature uint32, size, want int) error {
	theirs, ours := signature>>16, run.signature>>16
	switch {
	case theirs != ours && theirs != AnyType && ours != AnyType:
		return ErrTypeMismatch
	case size != want:
		return ErrTruncate
	case uint16(signature) != uint16(run.signature):
		return ErrDisagree
	}
	return nil
}

// run is how far a schedule has come.
type run struct {
	schedule  *Schedule
	next      int
	pending   int // steps that have not ended, and 1 while the schedule is advancing
	tag       int32
	signature uint32
	detached  bool // nobody may be waiting, so Release is due at the end
}

// maxLockedWork is the most that a step copies or combines without dropping the lock.
const maxLockedWork = 64 << 10

// agreementBit is set in the tags of resilient schedules, which are counted apart.
const agreementBit = 1 << 30

// Run runs a schedule to its end. A failure, or the end of ctx, revokes c, since the
// other ranks would wait for ever; the loss of a rank revokes only its collectives.
// The Failure then describes the step that failed.
func (c *Comm) Run(ctx context.Context, s *Schedule) error {
	c.e.lock()
	var err error
	if taken := c.sprint(s); taken > 0 && taken == len(s.Steps) {
		c.collectives++
	} else {
		err = c.runFrom(ctx, s, taken)
	}
	c.e.unlock()
	return err
}

func (c *Comm) runFrom(ctx context.Context, s *Schedule, taken int) error {
	call := c.e.enter()
	_, err := c.e.finish(ctx, c.startSchedule(s, taken, false))
	call.leave()
	return err
}

// Start is Run without the wait.
func (c *Comm) Start(s *Schedule) Handle {
	c.e.lock()
	defer c.e.unlock()
	c.e.hurry()
	call := c.e.enter()
	h := c.startSchedule(s, 0, true).handle
	call.leave()
	return h
}

func (c *Comm) startSchedule(s *Schedule, taken int, detached bool) *request {
	e := c.e
	if s.Claim != nil {
		s = c.verified(s)
	}
	r := e.requests.get()
	r.role, r.comm, r.run, r.result.Source = scheduling, c, &s.run, ProcNull
	s.run = run{schedule: s, next: taken, signature: signature(s.Type, s.Stamp), detached: detached}
	r.buf.Type, r.buf.Elem = s.Type, s.Elem
	e.begin(r, stepped)
	s.run.tag, r.result.Err = c.admitSchedule(s.resilient)
	r.node.key = key{c.id | collectiveBit, c.rank, s.run.tag}
	e.schedules++
	e.advance(r)
	return r
}

// admitSchedule returns a tag, which keeps collectives apart that run at the same time.
func (c *Comm) admitSchedule(resilient bool) (tag int32, err error) {
	if !resilient {
		if c.collectives++; c.err != nil {
			return 0, c.err
		}
		return int32(c.collectives % agreementBit), c.broken
	}
	if c.agreements++; c.e.comms[c.id] != c {
		err = errCommClosed
	}
	return int32(c.agreements%agreementBit | agreementBit), err
}

// advance takes steps until one must be waited for. It may drop the lock.
func (e *Engine) advance(r *request) {
	run := r.run
	steps := run.schedule.Steps
	run.pending++
	for ; run.next < len(steps) && r.result.Err == nil; run.next++ {
		step := &steps[run.next]
		if step.Action == Fence && run.pending > 1 {
			break
		}
		e.take(r, step)
	}
	if run.pending == 1 {
		e.combineStaged(r)
	}
	if run.pending--; run.pending == 0 {
		e.schedules--
		e.end(r, nil)
		if run.detached && run.schedule.Release != nil {
			run.schedule.Release()
		}
	}
}

func (e *Engine) take(r *request, step *Step) {
	c, s := r.comm, r.run.schedule
	var child *request
	switch step.Action {
	case Fence:
		e.combineStaged(r)
		return
	case CopyStep, CombineStep:
		e.work(r, step)
		return
	case SendStep:
		if r.note == nil && c.peer(step.Peer).sendNow(r.node.key, step.A, s.run.signature, false) {
			return
		}
		child = c.newSend(&Buffer{Data: step.A, Type: s.run.signature}, step.Peer, int(s.run.tag), false)
		child.blocking = true
	case RecvStep:
		child = c.newRecv(&Buffer{Data: step.Dst}, step.Peer, int(s.run.tag))
	default:
		child = c.newRecv(&Buffer{Data: step.Dst, Elem: s.Elem}, step.Peer, int(s.run.tag))
	}
	child.node.key.context |= collectiveBit
	child.parent, child.step = r, step
	s.run.pending++
	switch {
	case e.phase != running:
		e.begin(child, queued)
		e.end(child, errCommClosed)
	case child.role == sending:
		e.postSend(child)
	default:
		e.postRecv(child)
	}
}

// combineStaged may drop the lock. No step is running, so none can be staged meanwhile.
func (e *Engine) combineStaged(r *request) {
	s := r.run.schedule
	for _, step := range s.staged {
		a, b := step.operands(step.Dst, 0)
		e.work(r, &Step{Action: CombineStep, Dst: step.Dst, A: a, B: b})
	}
	s.staged = s.staged[:0]
}

func (e *Engine) work(r *request, step *Step) {
	s := r.run.schedule
	if len(step.Dst) <= maxLockedWork && (step.Action == CopyStep || !s.UserOp) {
		s.work(step)
		return
	}
	e.unlock()
	err := s.tryWork(step)
	e.lock()
	if err != nil {
		e.failSchedule(r, Result{Source: ProcNull, Err: err})
	}
}

func (s *Schedule) work(step *Step) {
	switch {
	case step.Action != CopyStep:
		s.Combine(step.Dst, step.A, step.B)
	case len(step.Dst) >= bulk.Uncached:
		bulk.Copy(step.Dst, step.A)
	default:
		copy(step.Dst, step.A)
	}
}

// tryWork turns a panic of the program's op into an error, since it may be on any goroutine.
func (s *Schedule) tryWork(step *Step) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the op panicked: %v\n\n%s", cause, debug.Stack())
		}
	}()
	s.work(step)
	return nil
}

func (r *request) combines() bool {
	return r.step != nil && !r.staged && (r.step.Action == RecvAfter || r.step.Action == RecvBefore)
}

func (s *Schedule) combineInto(step *Step, part []byte, offset int) {
	a, b := step.operands(part, offset)
	s.Combine(step.Dst[offset:][:len(part)], a, b)
}

// operands puts a part of a message and this rank's own part in the order of the ranks.
func (step *Step) operands(part []byte, offset int) (a, b []byte) {
	own := step.A[offset:][:len(part)]
	if step.Action == RecvAfter {
		return own, part
	}
	return part, own
}

func (e *Engine) stepEnded(child *request) {
	r := child.parent
	if child.role == receiving && (child.result.Err == nil || child.result.Err == ErrTruncate) { //nolint:errorlint // it is not wrapped yet
		child.result.Err = r.run.check(child.result.Type, child.result.Size, len(child.buf.Data))
	}
	if child.result.Err != nil && r.run.schedule.resilient && errors.Is(child.result.Err, ErrPeerLost) {
		clear(child.step.Dst)
	} else if child.result.Err != nil {
		failure := child.result
		failure.Source, failure.Stored = int(child.rank), len(child.buf.Data)
		e.failSchedule(r, failure)
	} else if s := r.run.schedule; child.staged {
		s.staged = append(s.staged, child.step)
	}
	e.requests.put(child)
	if r.run.pending--; r.run.pending == 0 {
		e.runnable.Push(r)
	}
}

// failSchedule stops a schedule, which ends when its steps have.
func (e *Engine) failSchedule(r *request, failure Result) {
	if r.result.Err != nil {
		return
	}
	why, told := errors.AsType[cause](failure.Err)
	switch {
	case told:
		failure.Source = int(why)
	case errors.Is(failure.Err, ErrPeerLost):
		why = cause(failure.Source)
	default:
		why, told = byProgram, errors.Is(failure.Err, ErrRevoked)
	}
	r.result = failure
	r.comm.revoke(why, !told)
}
