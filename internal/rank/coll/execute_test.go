package coll

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"unsafe"

	"github.com/rankwire/rankwire/pml"
)

var (
	errDeadlock = errors.New("deadlock")
	errDiffer   = errors.New("a message does not fit its receive")
)

// machine runs one schedule for each rank, in a random order, and as strictly as
// the engine's contract allows.
type machine struct {
	ranks  []runner
	queues map[[2]int]*queue // by sender and receiver
	eager  bool              // a send ends at once, not at its match
}

type runner struct {
	*Builder
	next    int
	pending int
	open    []*pml.Step // the messages since the last fence
}

type queue struct {
	sends [][]byte
	recvs []*pml.Step
}

func execute(builders []*Builder, eager bool, seed uint64) error {
	return newMachine(builders, eager).run(seed)
}

func newMachine(builders []*Builder, eager bool) *machine {
	m := &machine{queues: map[[2]int]*queue{}, eager: eager}
	for _, b := range builders {
		m.ranks = append(m.ranks, runner{Builder: b})
	}
	return m
}

func (m *machine) run(seed uint64) error {
	order := rand.New(rand.NewPCG(seed, 0)).Perm(len(m.ranks))
	for moved := true; moved; {
		moved = false
		for _, rank := range order {
			for r := &m.ranks[rank]; r.next < len(r.Steps) && (r.Steps[r.next].Action != pml.Fence || r.pending == 0); r.next++ {
				if err := m.take(rank, &r.Steps[r.next]); err != nil {
					return fmt.Errorf("rank %d, step %d: %w", rank, r.next, err)
				}
				moved = true
			}
		}
	}
	for rank, r := range m.ranks {
		if r.next < len(r.Steps) || r.pending > 0 {
			return fmt.Errorf("rank %d, step %d: %w", rank, r.next, errDeadlock)
		}
	}
	for pair, q := range m.queues {
		if len(q.sends) > 0 {
			return fmt.Errorf("nobody receives a message from %d to %d", pair[0], pair[1])
		}
	}
	return nil
}

func (m *machine) take(rank int, step *pml.Step) error {
	r := &m.ranks[rank]
	if err := r.checkHazards(step); err != nil {
		return err
	}
	switch step.Action {
	case pml.Fence:
		r.open = nil
	case pml.CopyStep:
		copy(step.Dst, step.A)
	case pml.CombineStep:
		r.Combine(step.Dst, step.A, step.B)
	case pml.SendStep:
		q, data := m.queue(rank, step.Peer), step.A
		if m.eager {
			data = append([]byte(nil), data...)
		} else {
			r.pending++
		}
		q.sends, r.open = append(q.sends, data), append(r.open, step)
		return m.match(q, rank, step.Peer)
	default:
		q := m.queue(step.Peer, rank)
		q.recvs, r.open = append(q.recvs, step), append(r.open, step)
		r.pending++
		return m.match(q, step.Peer, rank)
	}
	return nil
}

// checkHazards refuses a step whose outcome could depend on timing, or that the engine cannot take.
func (r *runner) checkHazards(step *pml.Step) error {
	if (step.Action == pml.RecvAfter || step.Action == pml.RecvBefore) && (r.UserOp || 64%r.Elem != 0) {
		return errors.New("this op cannot read from the transport")
	}
	for _, operand := range [][]byte{step.A, step.B} {
		if overlap(step.Dst, operand) && !same(step.Dst, operand) {
			return errors.New("operands overlap in part")
		}
	}
	for _, open := range r.open {
		if overlap(step.Dst, open.Dst) || overlap(step.Dst, open.A) || overlap(step.A, open.Dst) || overlap(step.B, open.Dst) {
			return errors.New("a message that has not ended uses the buffer")
		}
	}
	return nil
}

func overlap(a, b []byte) bool {
	if len(a) == 0 || len(b) == 0 {
		return false
	}
	distance := int(uintptr(unsafe.Pointer(&b[0])) - uintptr(unsafe.Pointer(&a[0])))
	return distance < len(a) && -distance < len(b)
}

func (m *machine) queue(from, to int) *queue {
	pair := [2]int{from, to}
	if m.queues[pair] == nil {
		m.queues[pair] = new(queue)
	}
	return m.queues[pair]
}

func (m *machine) match(q *queue, from, to int) error {
	if from == to {
		return errors.New("a message to itself")
	}
	if len(q.sends) == 0 || len(q.recvs) == 0 {
		return nil
	}
	data, step, sender, receiver := q.sends[0], q.recvs[0], &m.ranks[from], &m.ranks[to]
	q.sends, q.recvs = q.sends[1:], q.recvs[1:]
	if len(data) != len(step.Dst) || sender.Stamp != receiver.Stamp {
		return errDiffer
	}
	switch step.Action {
	case pml.RecvAfter:
		receiver.Combine(step.Dst, step.A, data)
	case pml.RecvBefore:
		receiver.Combine(step.Dst, data, step.A)
	default:
		copy(step.Dst, data)
	}
	if receiver.pending--; !m.eager {
		sender.pending--
	}
	return nil
}
