package pml

import (
	"context"

	"github.com/rankwire/rankwire/btl"
)

// A blocking receive or collective of a few bytes is over in less time than its requests
// would take to set up. So it first takes its messages straight from the transport, with
// no request and without dropping the lock, for as long as each comes at once. What is
// left, and every failure, goes the general way.

const (
	// sprintPolls is a few times what a message takes between two CPUs.
	sprintPolls = 256
	// sprintBytes keeps the time under the lock short.
	sprintBytes = 8 << 10
)

// awaited is the receive that a sprint is polling for, while it is open.
type awaited struct {
	open bool
	key  key
	buf  Buffer // of a plain receive
	size int    // of the message that it got, or -1

	step     *Step // nil for a plain receive
	schedule *Schedule
}

// expect reports whether a plain receive may sprint, and sets it up for pollFor.
func (e *Engine) expect(p *peer, k key, buf *Buffer) bool {
	if k.tag < 0 || e.active > 0 || buf.Layout != nil || len(buf.Data) > p.inline || !e.maySpin(p) ||
		!e.unexpected.empty() && e.unexpected.find(k) != nil {
		return false
	}
	e.awaited.key, e.awaited.step = k, nil
	e.awaited.buf.set(buf)
	return true
}

// yieldTo ends a sprint whose message has come another way, and must not be overtaken.
func (a *awaited) yieldTo(m *message) { a.open = a.open && m.key != a.key }

// sprint returns how many of the steps it has taken, under the tag that s is going to get.
func (c *Comm) sprint(s *Schedule) int {
	e := c.e
	if !c.maySprint() || s.Claim != nil || s.UserOp || s.resilient {
		return 0
	}
	k := c.nextKey()
	s.run.signature = signature(s.Type, s.Stamp)
	for i := range s.Steps {
		step := &s.Steps[i]
		switch {
		case c.err != nil || c.broken != nil: // a poll has brought a revocation
			return i
		case step.Action == Fence:
		case step.Action == SendStep:
			if !c.peer(step.Peer).sendNow(k, step.A, s.run.signature, false) {
				return i
			}
		case len(step.Dst) > sprintBytes:
			return i
		case step.Action == CopyStep || step.Action == CombineStep:
			s.work(step)
		case i+1 < len(s.Steps) && s.Steps[i+1].Action == SendStep, // which must not wait for this receive
			!e.receiveSoon(s, step, key{k.context, int32(step.Peer), k.tag}, c.peer(step.Peer)):
			return i
		}
	}
	return len(s.Steps)
}

func (c *Comm) maySprint() bool {
	return c.err == nil && c.broken == nil && c.e.phase == running && c.e.cfg.Observe == nil
}

// nextKey is that of the messages which the next collective sends.
func (c *Comm) nextKey() key {
	return key{c.id | collectiveBit, c.rank, int32((c.collectives + 1) % agreementBit)}
}

func (p *peer) sendNow(k key, data []byte, signature uint32, thenReceive bool) bool {
	return p.writeInline(k, &Buffer{Data: data, Type: signature}, p.flagsBefore(thenReceive))
}

// flagsBefore lets a frame wait for the next poll, if that is sure to follow at once.
// In shared memory the receive is then set up while the frame is still on its way.
func (p *peer) flagsBefore(receive bool) btl.Flags {
	if receive && p.best != nil && p.best.local() && p.e.unexpected.empty() {
		return btl.Batch
	}
	return 0
}

// Trade is a whole collective between two ranks, of at most one message each way.
// Its fields mean what they do in a Schedule.
type Trade struct {
	Type, Elem uint32
	Stamp      uint16
	Sends      bool
	Receive    Action // or Fence, for none
	Out, In    []byte // Out is also the other operand of Combine, and may be In
	Combine    func(dst, a, b []byte)
}

// Trade is Run with no schedule to build before the message leaves. If that cannot
// leave at once, it does nothing and reports false.
func (c *Comm) Trade(ctx context.Context, t *Trade) (ok bool, err error) {
	e, other := c.e, 1-int(c.rank)
	e.lock()
	k, sig := c.nextKey(), signature(t.Type, t.Stamp)
	ok = c.maySprint() && (!t.Sends || c.peer(other).sendNow(k, t.Out, sig, t.Receive != Fence))
	switch {
	case !ok:
	case t.Receive == Fence:
		c.collectives++
	default:
		s := c.trade
		if c.trade = nil; s == nil {
			s = &Schedule{Steps: []Step{{Peer: other}}}
		}
		step := &s.Steps[0]
		s.Type, s.Elem, s.Stamp, s.Combine = t.Type, t.Elem, t.Stamp, t.Combine
		step.Action, step.Dst, step.A = t.Receive, t.In, t.Out
		if s.run.signature, k.source = sig, int32(other); len(t.In) <= sprintBytes && e.receiveSoon(s, step, k, c.peer(other)) {
			c.collectives++
		} else {
			err = c.runFrom(ctx, s, 0)
		}
		step.Dst, step.A, c.trade = nil, nil, s
	}
	e.unlock()
	return ok, err
}

// receiveSoon reports whether the step's message was there, or came within a few polls.
func (e *Engine) receiveSoon(s *Schedule, step *Step, k key, p *peer) bool {
	if m := e.unexpected.find(k); m != nil {
		if m.sender != 0 || !s.absorb(step, m.typ, m.data) {
			return false
		}
		m.from.repay(charge(m.size))
		e.unexpected.remove(m)
		e.unexpected.recycle(m)
		return true
	}
	e.awaited.key, e.awaited.step, e.awaited.schedule = k, step, s
	return e.maySpin(p) && e.pollFor(p)
}

// maySpin reports whether polling for p's answer under the lock is sound and worth while.
func (e *Engine) maySpin(p *peer) bool {
	// Without schedules, progress keeps the lock.
	return e.poller == nil && e.armed == 0 && e.schedules == 0 && !e.crowded && e.cfg.Spin > 0 && p.best != nil && p.best.module.quick
}

// pollFor reports whether the awaited message came from p within a few polls.
func (e *Engine) pollFor(p *peer) bool {
	a, m := &e.awaited, p.best.module
	a.open, a.size = true, -1
	if e.active > 0 {
		e.progress(false)
	} else if e.polls++; e.polls%pollCostlyEvery == 0 {
		e.progress(true) // or a run of sprints would starve the other modules
	}
	for polls := 0; a.open && polls < sprintPolls && !e.mu.contended(); polls++ {
		m.Poll(m)
	}
	a.open, a.buf.Data = false, nil
	return a.size >= 0
}

// intercept is arrive for an eager message with the awaited key. It reports whether that ends the sprint well.
func (p *peer) intercept(frame []byte) bool {
	a, payload := &p.e.awaited, frame[eagerSize:]
	typ := readType(frame)
	switch a.open = false; {
	case a.step == nil && a.buf.takesWhole(typ, len(payload)):
		a.size = len(payload)
		copy(a.buf.Data[:len(payload)], payload)
	case a.step != nil && a.schedule.absorb(a.step, typ, payload):
		a.size = len(payload)
	default:
		p.arrive(frame)
		return false
	}
	p.repay(charge(a.size))
	return true
}

// absorb does a receiving step with a message, if that is just what the step expects.
func (s *Schedule) absorb(step *Step, typ uint32, payload []byte) bool {
	switch {
	case typ != s.run.signature || len(payload) != len(step.Dst):
		return false
	case step.Action == RecvStep:
		copy(step.Dst, payload)
	default:
		s.combineInto(step, payload, 0)
	}
	return true
}
