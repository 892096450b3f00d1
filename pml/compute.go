package pml

import (
	"fmt"
	"runtime/debug"

	"github.com/rankwire/rankwire/internal/mem/bulk"
)

// The copies and combines of a schedule, none of which may hold up other traffic.
//
// The program's op is delegated: it runs without the lock, on a goroutine that waits for
// that schedule alone, or else on a new one. So does a large step, if there is such a
// waiter. Otherwise that is done a piece at a time, between polls.

// maxLockedWork is about the most that is copied or combined at once under the lock.
const maxLockedWork = 256 << 10

// work reports whether the step is done. If not, the schedule will be advanced again.
func (z *scheduler) work(run *run, step *Step) bool {
	switch left, user := step.size()-run.computed, step.Action == CombineStep && run.schedule.UserOp; {
	case left == 0:
	case !user && left <= maxLockedWork:
		run.work(step, left)
	case z.hold(run).attendants > 0:
		run.delegated = step
		z.e.progress.changed(run.request)
		return false
	case user:
		run.delegated = step
		z.spawn(run.request)
		return false
	default:
		unit := fragmentAlign * int(max(run.schedule.Elem, 1))
		run.work(step, min(max(maxLockedWork/unit, 1)*unit, left))
		z.runnable.push(&run.request.node)
		return false
	}
	run.computed = 0
	return true
}

// work does the next n bytes of a step.
func (run *run) work(step *Step, n int) {
	from := run.computed
	if run.computed += n; step.Layout != nil {
		step.repack(from, n)
		return
	}
	switch dst, a := step.Dst[from:][:n], step.A[from:]; {
	case step.Action == CombineStep:
		run.schedule.Combine(dst, a[:n], step.B[from:][:n])
	case len(step.Dst) >= bulk.Uncached:
		bulk.Copy(dst, a)
	default:
		copy(dst, a)
	}
}

// size is that of a step which is no message.
func (step *Step) size() int {
	if step.Action == UnpackStep {
		return len(step.A)
	}
	return len(step.Dst)
}

func (step *Step) repack(from, n int) {
	var at cursor
	l := (&Buffer{Layout: step.Layout}).layout()
	if at.Seek(l, from); step.Action == PackStep {
		at.Pack(l, step.Dst[from:][:n], step.A)
	} else {
		at.Unpack(l, step.Dst, step.A[from:][:n])
	}
}

// computeAside is scheduler.spawn. An attendant may come and take the step first.
func (z *scheduler) computeAside(r *request) {
	z.e.progress.woke = true
	go func(h Handle) {
		z.e.progress.lock()
		defer z.e.progress.leave()
		for r.handle == h && r.state == stepping && r.run.delegated != nil {
			r.attendants++ // for the steps that follow at once
			if z.compute(r); r.handle == h {
				r.attendants--
			}
		}
	}(r.handle)
}

// compute does the delegated step without the lock, and goes on with the schedule.
func (z *scheduler) compute(r *request) {
	run, p := r.run, &z.e.progress
	step := run.delegated
	if run.delegated = nil; z.e.requests.active > 1 {
		p.hurry()
	}
	p.leave()
	err := run.tryWork(step)
	p.lock()
	if err != nil {
		r.failSchedule(Result{Source: ProcNull, Err: err})
	}
	z.advance(run, false)
}

// tryWork turns a panic of the program's op into an error, since it may be on any goroutine.
func (run *run) tryWork(step *Step) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the op panicked: %v\n\n%s", cause, debug.Stack())
		}
	}()
	run.work(step, step.size()-run.computed)
	return nil
}

// stage has the message of a RecvAfter or RecvBefore combined once it is whole, in the step's Dst.
func (run *run) stage(step *Step) {
	a, b := step.operands(step.Dst, 0)
	run.staged = append(run.staged, Step{Action: CombineStep, Dst: step.Dst, A: a, B: b})
}

// operands puts a part of a message and this rank's own part in the order of the ranks.
func (step *Step) operands(part []byte, offset int) (a, b []byte) {
	own := step.A[offset:][:len(part)]
	if step.Action == RecvAfter {
		return own, part
	}
	return part, own
}
