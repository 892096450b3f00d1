package pml

import (
	"maps"
	"slices"
)

// Agreement is how the survivors come to one view, whoever dies meanwhile, and even
// on a revoked communicator. It takes four frames on each edge of a binomial tree.
//
// Votes are merged on their way up. The root sends its verdict down, under its ballot,
// and once all have reported that they hold it, commits it. A rank's parent is its nearest
// living ancestor or else the root, which is the lowest living rank.
//
// A new root has a higher ballot, and repeats the verdict that it holds, if any. Nobody
// finishes before all hold the verdict, so it cannot change afterwards, and a rank
// that has finished needs to remember nothing: to a latecomer it says only that.
type Agreement struct {
	comm    *Comm
	number  uint32
	started bool
	request *request    // nil if nobody waits for it
	early   []statement // that came before it started
	ballot  int         // 0 while the outcome holds only votes; then 1 + the rank of a root
	outcome
	contacts map[int]*contact
	askers   []int // the ranks that have sent a verdict, or have asked for the votes
	awaited  []int // for a report of a stall
}

// agreements is a communicator's part in them.
type agreements struct {
	begun   uint32
	pending map[uint32]*Agreement
}

type outcome struct {
	veto   bool
	id     uint64
	absent []int32 // sorted
}

// contact is what has passed between this rank and another. Its numbers are ballots + 1.
type contact struct {
	heard, told, answered int
	asks, absent          bool
}

// Agree starts an agreement. The id is this rank's proposal for a new communicator.
func (c *Comm) Agree(yes bool, id uint64) (*Agreement, Handle) {
	defer c.e.leave(c.e.enter())
	r := c.e.requests.get()
	r.role, r.comm, r.result.Source = voting, c, ProcNull
	if r.begin(agreeing); c.closed {
		r.end(errCommClosed)
		return new(Agreement), r.handle
	}
	c.begun++
	c.running++
	a := c.agreement(c.begun)
	a.started, a.request, a.outcome = true, r, outcome{veto: !yes, id: id}
	c.e.comms.agreeing = append(c.e.comms.agreeing, a)
	for _, s := range a.early {
		a.hear(s)
	}
	a.early = nil
	a.advance()
	c.e.progress.hurry()
	return a, r.handle
}

func (c *Comm) agreement(number uint32) *Agreement {
	if c.pending == nil {
		c.pending = map[uint32]*Agreement{}
	}
	if c.pending[number] == nil {
		c.pending[number] = &Agreement{comm: c, number: number, contacts: map[int]*contact{}}
	}
	return c.pending[number]
}

func (a *Agreement) contact(rank int) *contact {
	if a.contacts[rank] == nil {
		a.contacts[rank] = new(contact)
	}
	return a.contacts[rank]
}

func (a *Agreement) ended() bool { return a.contacts == nil }

func (a *Agreement) hear(s statement) {
	if a.ended() {
		s.refuse(a.comm.e)
		return
	}
	switch from := a.contact(s.rank); {
	case s.stage == report:
		if from.heard = max(from.heard, s.ballot+1); a.ballot == 0 {
			a.veto = a.veto || s.veto
			a.addAbsent(s.absent...)
		}
	case s.stage == verdict:
		if !from.asks {
			from.asks, a.askers = true, append(a.askers, s.rank)
		}
		if s.ballot > a.ballot {
			a.ballot, a.outcome = s.ballot, s.outcome
		}
	case s.stage == commit:
		a.outcome, from.absent = s.outcome, true
		a.commit()
	case s.stage == finished && a.ballot > 0 && a.Voted(s.rank):
		a.commit()
	default:
		from.absent = true
	}
}

func (o *outcome) addAbsent(ranks ...int32) {
	o.absent = append(o.absent, ranks...)
	slices.Sort(o.absent)
	o.absent = slices.Compact(o.absent)
}

// isOut connects to the rank, so that we hear if it dies.
func (a *Agreement) isOut(rank int) bool {
	known := a.contacts[rank]
	return known != nil && known.absent || a.comm.peer(rank).err != nil
}

// advance does all that can be done after any change. Doing it again does no harm.
func (a *Agreement) advance() {
	for self := int(a.comm.rank); !a.ended(); a.ballot = self + 1 {
		parent := a.parent()
		if !a.gather(parent == self) {
			return
		}
		for _, rank := range a.askers {
			a.answer(rank)
		}
		if parent != self {
			a.answer(parent)
			a.awaited = append(a.awaited, parent)
			return
		}
		if a.ballot > self {
			a.commit()
		}
	}
}

// parent returns this rank if it is the root.
func (a *Agreement) parent() int {
	self := int(a.comm.rank)
	for rank := self; rank > 0; {
		if rank &= rank - 1; !a.isOut(rank) {
			return rank
		}
	}
	lowest := 0
	for lowest < self && a.isOut(lowest) {
		lowest++
	}
	return lowest
}

// gather reports whether all the ranks that this one answers for have voted or, once it
// has a verdict, hold that.
func (a *Agreement) gather(root bool) bool {
	self, n := int(a.comm.rank), len(a.comm.members)
	// A subtree is a range of ranks, which starts with its top.
	subtreeEnd := func(rank int) int {
		if rank == 0 {
			return n
		}
		return min(rank+rank&-rank, n)
	}
	rank, end := self, subtreeEnd(self)
	if root {
		rank, end = 0, n
	}
	var absent []int32
	for a.awaited = a.awaited[:0]; rank < end; {
		switch known := a.contacts[rank]; {
		case rank == self:
			rank++
		case rank > self && known != nil && known.heard > a.ballot:
			rank = subtreeEnd(rank)
		case a.isOut(rank):
			absent = append(absent, int32(rank))
			rank++
		default:
			// A child by birth votes unasked. An adopted one may not know that its parent is lost.
			if child := a.contact(rank); child.told <= a.ballot && (a.ballot > 0 || rank&(rank-1) != self) {
				child.told = a.ballot + 1
				a.say(rank, verdict)
			}
			a.awaited, rank = append(a.awaited, rank), subtreeEnd(rank)
		}
	}
	if a.ballot == 0 && absent != nil {
		a.addAbsent(absent...)
	}
	return len(a.awaited) == 0
}

func (a *Agreement) answer(rank int) {
	if to := a.contact(rank); to.answered <= a.ballot {
		to.answered = a.ballot + 1
		a.say(rank, report)
	}
}

func (a *Agreement) commit() {
	for _, rank := range slices.Sorted(maps.Keys(a.contacts)) {
		if to := a.contacts[rank]; !to.absent && (to.heard > 0 || to.asks) {
			a.say(rank, commit)
		}
	}
	a.end(nil)
}

func (a *Agreement) end(err error) {
	c, t := a.comm, &a.comm.e.comms
	a.contacts, t.agreeing = nil, slices.DeleteFunc(t.agreeing, func(other *Agreement) bool { return other == a })
	delete(c.pending, a.number)
	c.running--
	if c.retire(); a.request != nil {
		a.request.end(err)
	}
}

// leaveAgreement ends the wait for one. It runs on, since the other ranks need its end.
func (r *request) leaveAgreement(why error) {
	c := r.comm
	r.agreement().request = nil
	r.end(why)
	c.revoke(byProgram)
}

func (r *request) agreement() *Agreement {
	all := r.e.comms.agreeing
	return all[slices.IndexFunc(all, func(a *Agreement) bool { return a.request == r })]
}

// reviewAgreements is for when a peer has died or left.
func (t *comms) reviewAgreements() {
	for _, a := range slices.Clone(t.agreeing) {
		a.advance()
	}
}

// The outcome, once the agreement has ended without an error.

// Yes reports whether all who voted said yes.
func (a *Agreement) Yes() bool { return !a.veto }

// ID is one of the proposals.
func (a *Agreement) ID() uint64 { return a.id }

// Voted is true of every survivor, and of no rank that was lost before it voted.
func (a *Agreement) Voted(rank int) bool {
	_, absent := slices.BinarySearch(a.absent, int32(rank))
	return !absent
}
