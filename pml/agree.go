package pml

import (
	"bytes"
)

// Agreement is how the survivors come to one view, whoever dies meanwhile, and even
// on a revoked communicator. It takes one message each way between every two ranks.
//
// Each rank sends its vote to all lower ranks, and so forms a verdict from the votes of
// the higher ones. Then, lowest first, each passes its verdict to all higher ranks,
// which adopt it. The lowest survivor reaches them all, after which nothing changes.
//
//	kind:1 veto:1 id:8, and a bit for each rank that voted
type Agreement struct {
	schedule Schedule
	verdict  []byte
}

// The kinds of message. That of a lost rank is all zeros.
const (
	absent = iota
	vote
	verdict

	vetoAt, idAt, votersAt = 1, 2, 10
)

// Agree starts an agreement. The id is this rank's proposal for a new communicator.
func (c *Comm) Agree(yes bool, id uint64) (*Agreement, Handle) {
	self, n := int(c.rank), len(c.members)
	own := make([]byte, votersAt+(n+7)/8)
	own[0], own[votersAt+self/8] = vote, 1<<(self%8)
	if le.PutUint64(own[idAt:], id); !yes {
		own[vetoAt] = 1
	}
	a := &Agreement{schedule: Schedule{Elem: 1, Combine: weigh, resilient: true}, verdict: bytes.Clone(own)}
	a.verdict[0] = verdict
	heard := make([]byte, len(own))
	add := func(steps ...Step) { a.schedule.Steps = append(a.schedule.Steps, steps...) }
	hear := func(rank int) {
		add(Step{Action: RecvStep, Peer: rank, Dst: heard}, Step{Action: Fence}, Step{Action: CombineStep, Dst: a.verdict, A: a.verdict, B: heard})
	}
	for rank := range self {
		add(Step{Action: SendStep, Peer: rank, A: own})
	}
	for rank := self + 1; rank < n; rank++ {
		hear(rank)
	}
	for rank := range self {
		hear(rank)
	}
	for rank := self + 1; rank < n; rank++ {
		add(Step{Action: SendStep, Peer: rank, A: a.verdict})
	}
	return a, c.Start(&a.schedule)
}

func weigh(own, _, heard []byte) {
	switch heard[0] {
	case absent:
	case vote:
		own[vetoAt] |= heard[vetoAt]
		for i := votersAt; i < len(own); i++ {
			own[i] |= heard[i]
		}
	default:
		copy(own, heard)
	}
}

// The outcome, once the agreement has ended without an error.

// Yes reports whether all who voted said yes.
func (a *Agreement) Yes() bool { return a.verdict[vetoAt] == 0 }

// ID is one of the proposals.
func (a *Agreement) ID() uint64 { return le.Uint64(a.verdict[idAt:]) }

// Voted is true of every survivor, and of no rank that was lost before it voted.
func (a *Agreement) Voted(rank int) bool { return a.verdict[votersAt+rank/8]>>(rank%8)&1 != 0 }
