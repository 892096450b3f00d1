package pml

import (
	"maps"
	"slices"

	"github.com/rankwire/rankwire/btl"
)

// The frames of an agreement. They are control frames, so that the engine can answer for a
// rank that has finished, and no credit or revocation holds them up.
//
//	flag: the stage; module: the bits below; sender: the proposed id; receiver: ballot:4 and the receiver's rank:4;
//	offset: the communicator; length: number:4 and the sender's rank:4; key: absent ranks:4...

const (
	vetoBit = 1 << iota
	moreBit // the list of absent ranks goes on in the next frame

	absentPerFrame = (btl.MinPayload - controlSize) / 4
)

type stage uint16

const (
	report   stage = iota // all below the sender hold the ballot, or under ballot 0 have voted
	verdict               // or under ballot 0 a call for the votes
	commit                // all hold it
	finished              // the sender has finished the agreement, or closed the communicator without it
	left                  // the sender has closed its world
)

// statement is what one rank says in an agreement.
type statement struct {
	from   *peer
	comm   uint64
	number uint32
	rank   int // of the sender
	to     int // only to answer a frame for which no communicator is left
	stage  stage
	ballot int
	outcome
}

func (a *Agreement) say(rank int, what stage) {
	c := a.comm
	s := statement{comm: c.id, number: a.number, rank: int(c.rank), to: rank, stage: what, ballot: a.ballot, outcome: a.outcome}
	s.sendTo(c.peer(rank))
}

func (s *statement) sendTo(p *peer) {
	for absent, more := s.absent, true; more; {
		n := min(len(absent), absentPerFrame)
		frame := control{
			kind: kindAgree, flag: uint16(s.stage), sender: Handle(s.id), receiver: Handle(s.ballot) | Handle(s.to)<<32,
			offset: s.comm, length: uint64(s.number) | uint64(s.rank)<<32,
		}
		for _, rank := range absent[:n] {
			frame.key = le.AppendUint32(frame.key, uint32(rank))
		}
		if absent, more = absent[n:], n < len(absent); more {
			frame.module |= moreBit
		}
		if s.veto {
			frame.module |= vetoBit
		}
		p.send(frame)
	}
}

func (t *comms) onAgree(from *peer, frame *control) bool {
	c := t.find(frame.offset)
	if c != nil && c.members == nil && !c.closed {
		c.keepEarly(from, *frame)
		return true
	}
	for list := frame.key; len(list) >= 4; list = list[4:] {
		from.absent = append(from.absent, int32(le.Uint32(list)))
	}
	if frame.module&moreBit != 0 {
		return true
	}
	s := statement{
		from: from, comm: frame.offset, number: uint32(frame.length), rank: int(frame.length >> 32), to: int(frame.receiver >> 32),
		stage: stage(frame.flag), ballot: int(uint32(frame.receiver)), outcome: outcome{frame.module&vetoBit != 0, uint64(frame.sender), from.absent},
	}
	switch from.absent = nil; {
	case c == nil || c.pending[s.number] == nil && (c.closed || int32(s.number-c.begun) <= 0):
		s.refuse(t.e)
	case s.rank >= len(c.members) || s.rank == int(c.rank) || c.members[s.rank] != from.name || !slices.IsSorted(s.absent):
		return false
	case c.agreement(s.number).started:
		a := c.pending[s.number]
		a.hear(s)
		a.advance()
	default:
		a := c.pending[s.number]
		a.early = append(a.early, s)
	}
	return true
}

// refuse answers a statement in an agreement that is over here, or will never start.
func (s *statement) refuse(e *Engine) {
	answer := statement{comm: s.comm, number: s.number, rank: s.to, to: s.rank, stage: finished}
	if e.phase != running {
		answer.stage = left
	}
	if s.stage < commit {
		answer.sendTo(s.from)
	}
}

// refuseEarlyAgreements is for a communicator that is being closed.
func (c *Comm) refuseEarlyAgreements() {
	for _, number := range slices.Sorted(maps.Keys(c.pending)) {
		if a := c.pending[number]; !a.started {
			for _, s := range a.early {
				s.refuse(c.e)
			}
			delete(c.pending, number)
		}
	}
}
