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
	size int    // of the message that it got

	step     *Step // nil for a plain receive
	schedule *Schedule
}

// sprintRecv returns the size of the message, or -1 if it took none.
func (c *Comm) sprintRecv(buf *Buffer, from, tag int) int {
	e := c.e
	if from|tag < 0 || c.err != nil || e.active > 0 || e.cfg.Observe != nil || buf.Layout != nil {
		return -1
	}
	a, p := &e.awaited, c.peer(from)
	a.key, a.step = key{c.id, int32(from), int32(tag)}, nil
	if len(buf.Data) > p.inline || !e.unexpected.empty() && e.unexpected.find(a.key) != nil {
		return -1
	}
	a.buf.set(buf)
	came := e.pollFor(p)
	if a.buf.Data = nil; !came {
		return -1
	}
	return a.size
}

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
	return p.sends.Len() == 0 && p.writeInline(k, &Buffer{Data: data, Type: signature}, p.flagsBefore(thenReceive))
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
		if m.sender != 0 || !s.absorb(step, m.from, &m.envelope, m.data) {
			return false
		}
		e.unexpected.remove(m)
		e.unexpected.recycle(m)
		return true
	}
	e.awaited.key, e.awaited.step, e.awaited.schedule = k, step, s
	return e.pollFor(p)
}

// pollFor reports whether the awaited message came from p within a few polls.
func (e *Engine) pollFor(p *peer) bool {
	// Without schedules, progress keeps the lock.
	if e.poller != nil || e.armed != 0 || e.schedules > 0 || e.crowded || e.cfg.Spin == 0 || p.best == nil || !p.best.module.quick {
		return false
	}
	a, m := &e.awaited, p.best.module
	a.open = true
	if e.active > 0 {
		e.progress(false)
	} else if e.polls++; e.polls%pollCostlyEvery == 0 {
		e.progress(true) // or a run of sprints would starve the other modules
	}
	for polls := 0; a.open; polls++ {
		if polls == sprintPolls || e.mu.contended() {
			a.open = false
			return false
		}
		m.Poll(m)
	}
	return true
}

// intercept reports whether an eager message was the awaited one, and is dealt with.
func (e *Engine) intercept(p *peer, env *envelope, payload []byte) bool {
	switch a := &e.awaited; {
	case env.key != a.key || !e.unexpected.empty() && e.unexpected.find(a.key) != nil:
		return false // one that came earlier by another protocol must not be overtaken
	case a.step != nil:
		a.open = !a.schedule.absorb(a.step, p, env, payload)
	case a.buf.takesWhole(env):
		a.open, a.size = false, copy(a.buf.Data, payload)
		p.repay(a.size)
	}
	return !e.awaited.open
}

// absorb does a receiving step with a message, if that is just what the step expects.
func (s *Schedule) absorb(step *Step, from *peer, env *envelope, payload []byte) bool {
	if env.typ != s.run.signature || len(payload) != len(step.Dst) {
		return false
	}
	if step.Action == RecvStep {
		copy(step.Dst, payload)
	} else {
		s.combineInto(step, payload, 0)
	}
	from.repay(len(payload))
	return true
}
