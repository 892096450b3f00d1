package pml

import (
	"maps"
	"slices"

	"github.com/rankwire/rankwire/btl"
)

// How a revocation reaches every member, in O(log n) frames a rank.
//
// Each rank that learns of it tells those 1, 2, 4... ranks ahead, which is fast. But ranks that
// are dead, or have closed the communicator, pass nothing on. So each also answers for its two
// sides: it asks the nearest member there that can relay, and asks the next if that one is
// lost, until one reports that all beyond it know.

// The flag of a revocation, and of its answer, says which way it travels.
const (
	noAnswer = iota
	upwards
	downwards
)

// relay is a revocation that this rank answers for. It outlives Comm.Close.
type relay struct {
	id      uint64
	why     cause
	members []btl.Name
	sides   [2]side
}

type side struct {
	flag   uint16
	rank   int
	asked  *peer   // nil once all on this side know
	askers []*peer // on the other side
}

// spread passes a revocation on. One that ends more starts the relay again.
func (c *Comm) spread(why cause) {
	t, n := &c.e.comms, len(c.members)
	for ahead := 1; ahead < n; ahead *= 2 {
		c.peer((int(c.rank) + ahead) % n).send(control{kind: kindRevoke, offset: c.id, length: uint64(why)})
	}
	r := t.relays[c.id]
	if r == nil {
		r = &relay{id: c.id, members: c.members}
		t.relays[c.id] = r
	}
	r.why = why
	for i := range r.sides {
		r.sides[i].flag, r.sides[i].rank = upwards+uint16(i), int(c.rank)
		t.askNext(r, &r.sides[i])
	}
	t.endRelay(r)
}

func (t *comms) askNext(r *relay, s *side) {
	step := 1
	if s.flag == downwards {
		step = -1
	}
	for s.rank += step; uint(s.rank) < uint(len(r.members)); s.rank += step {
		if s.asked = t.e.peers.need(r.members[s.rank]); !s.asked.lost {
			s.asked.send(control{kind: kindRevoke, flag: s.flag, offset: r.id, length: uint64(r.why)})
			return
		}
	}
	s.asked = nil
}

// endRelay answers for each side on which all know.
func (t *comms) endRelay(r *relay) {
	for i := range r.sides {
		if s := &r.sides[i]; s.asked == nil {
			for _, p := range s.askers {
				p.send(control{kind: kindRelayed, flag: s.flag, offset: r.id, length: uint64(r.why)})
			}
			s.askers = nil
		}
	}
	if r.sides[0].asked == nil && r.sides[1].asked == nil {
		delete(t.relays, r.id)
		t.e.progress.signalCloser()
	}
}

// answerRelay takes a revocation that asks for an answer. Member says that this rank still has the communicator.
func (t *comms) answerRelay(from *peer, frame *control, member bool) {
	answer := control{kind: kindRelayed, flag: frame.flag, offset: frame.offset, length: frame.length}
	if r := t.relays[frame.offset]; r != nil && r.why.covers(cause(frame.length)) {
		s := &r.sides[frame.flag-upwards]
		s.askers = append(s.askers, from)
		t.endRelay(r)
		return
	}
	if !member {
		answer.kind = kindNotRelayed
	}
	from.send(answer)
}

func (t *comms) onRelayed(from *peer, frame *control) bool {
	if frame.flag != upwards && frame.flag != downwards {
		return false
	}
	r := t.relays[frame.offset]
	if r == nil || r.sides[frame.flag-upwards].asked != from {
		return true
	}
	if s := &r.sides[frame.flag-upwards]; frame.kind == kindNotRelayed {
		t.askNext(r, s)
	} else if cause(frame.length).covers(r.why) {
		s.asked = nil
	}
	t.endRelay(r)
	return true
}

// repairRelays goes round a peer that is lost.
func (t *comms) repairRelays(lost *peer) {
	for _, id := range slices.Sorted(maps.Keys(t.relays)) {
		r := t.relays[id]
		for i := range r.sides {
			if s := &r.sides[i]; s.asked == lost {
				t.askNext(r, s)
			}
		}
		t.endRelay(r)
	}
}
