package pml

// A blocking collective of a few bytes is over in less time than its requests would
// take to set up. So Run first takes the steps one after another, with no request and
// without dropping the lock, for as long as each is done at once. What is left, and
// every failure, goes the general way.

const (
	// sprintPolls is a few times what a message takes between two CPUs.
	sprintPolls = 256
	// sprintBytes keeps the time under the lock short.
	sprintBytes = 8 << 10
)

// awaited is the receive that a sprint is polling for, if step is not nil.
type awaited struct {
	step     *Step
	schedule *Schedule
	key      key
}

// sprint returns how many of the steps it has taken, under the tag that s is going to get.
func (c *Comm) sprint(s *Schedule) int {
	e := c.e
	if c.err != nil || c.broken != nil || e.phase != running || s.Claim != nil || s.UserOp || s.resilient || e.cfg.Observe != nil {
		return 0
	}
	k := key{c.id | collectiveBit, c.rank, int32((c.collectives + 1) % agreementBit)}
	s.run.signature = s.signature()
	for i := range s.Steps {
		step := &s.Steps[i]
		switch {
		case step.Action == Fence:
		case step.Action == SendStep:
			if p := c.peer(step.Peer); p.sends.len() > 0 || !p.writeInline(k, &Buffer{Data: step.A, Type: s.run.signature}, 0) {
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
	// Without other schedules, progress keeps the lock.
	if e.poller != nil || e.armed != 0 || e.schedules > 0 || e.cfg.Crowded || e.cfg.Spin == 0 || p.best == nil || !p.best.module.cheap {
		return false
	}
	e.awaited = awaited{step, s, k}
	for range sprintPolls {
		if e.progress(false); e.awaited.step == nil {
			return true
		}
	}
	e.awaited.step = nil
	return false
}

// intercept reports whether an eager message was the awaited one, and is dealt with.
func (e *Engine) intercept(p *peer, env *envelope, payload []byte) bool {
	a := &e.awaited
	// One that came earlier by another protocol must not be overtaken.
	if env.key != a.key || e.unexpected.find(a.key) != nil || !a.schedule.absorb(a.step, p, env, payload) {
		return false
	}
	a.step = nil
	return true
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
