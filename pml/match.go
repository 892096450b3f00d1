package pml

import "math/bits"

// postedSet holds the receives that wait for a message. Most messages come in the order
// of their receives, so those are hashed only once that has failed.
type postedSet struct {
	table         table[request]
	first, last   *request // a list of those not hashed, which are later than all in the table
	wildcards     int      // in the table
	count, hashed uint64
}

func (s *postedSet) add(r *request) {
	s.count++
	if r.next = nil; s.first == nil {
		s.first = r
	} else {
		s.last.next = r
	}
	s.last = r
}

func (s *postedSet) hashRecent() {
	for ; s.first != nil; s.first = s.first.next {
		r := s.first
		s.hashed++
		r.order = s.hashed
		s.table.insert(&r.node)
		if r.node.key.pattern() != exact {
			s.wildcards++
		}
	}
}

func (s *postedSet) remove(r *request) {
	s.hashRecent()
	s.table.remove(&r.node)
	if r.node.key.pattern() != exact {
		s.wildcards--
	}
}

// take removes and returns the earliest receive that a message with key k matches, or nil.
func (s *postedSet) take(k key) *request {
	if r := s.first; r != nil && r.node.key == k && s.table.size == 0 {
		s.first = r.next
		return r
	}
	r := s.find(k)
	if r != nil {
		s.remove(r)
	}
	return r
}

// find is take, but leaves the receive posted.
func (s *postedSet) find(k key) *request {
	s.hashRecent()
	best := s.table.find(k)
	if s.wildcards > 0 {
		for p := anySource; p < patterns; p++ {
			if n := s.table.find(k.as(p)); n != nil && (best == nil || n.owner.order < best.owner.order) {
				best = n
			}
		}
	}
	if best == nil {
		return nil
	}
	return best.owner
}

// envelope describes a message, whichever protocol it comes by.
type envelope struct {
	key    key
	typ    uint32
	serial uint32
	size   int
}

// message is one that came before its receive.
type message struct {
	envelope
	from   *peer
	data   []byte // the payload, or an offer's RDMA key
	sender Handle // not 0 for an offer
	module uint16 // of the RDMA key

	// Every message is indexed under exact and anyBoth, and under the two other
	// patterns only once the program has used one.
	nodes [2]node[message]
	more  *[2]node[message]
	next  *message // in the pool
}

func (m *message) node(p pattern) *node[message] {
	if p == exact || p == anyBoth {
		return &m.nodes[p&1]
	}
	if m.more == nil {
		m.more = new([2]node[message])
	}
	return &m.more[p&1]
}

// unexpectedSet holds the messages that wait for a receive, and a pool of spare ones.
type unexpectedSet struct {
	tables  [patterns]table[message]
	indexed [patterns]bool

	spare      [bits.UintSize]*message // by the size class of their data
	spareBytes int
}

const (
	// messageOverhead is about the size of a message without its data.
	messageOverhead = 256
	maxSpareBytes   = 8 << 20
)

func sizeClass(n int) int { return bits.Len(uint(max(n-1, 0))|31) & 63 }

// charge is the credit that an eager message of n bytes takes: the memory it may come to occupy.
func charge(n int) int { return messageOverhead + 1<<sizeClass(n) }

// chargeAtMost is quicker to work out.
func chargeAtMost(n int) int { return messageOverhead + 32 + 2*n }

// newMessage returns an empty message with room for n bytes.
func (s *unexpectedSet) newMessage(env envelope, from *peer, n int) *message {
	class := sizeClass(n)
	m := s.spare[class]
	if m == nil {
		m = &message{data: make([]byte, 0, 1<<class)}
	} else {
		s.spare[class], m.next = m.next, nil
		s.spareBytes -= charge(n)
	}
	m.envelope, m.from, m.data, m.sender = env, from, m.data[:0], 0
	return m
}

func (s *unexpectedSet) recycle(m *message) {
	if n := cap(m.data); s.spareBytes+charge(n) <= maxSpareBytes {
		s.spareBytes += charge(n)
		m.next, s.spare[sizeClass(n)] = s.spare[sizeClass(n)], m
	}
}

func (s *unexpectedSet) empty() bool { return s.tables[exact].size == 0 }

func (s *unexpectedSet) has(p pattern) bool { return p == exact || p == anyBoth || s.indexed[p] }

func (s *unexpectedSet) index(m *message, p pattern) {
	n := m.node(p)
	n.key, n.owner = m.key.as(p), m
	s.tables[p].insert(n)
}

func (s *unexpectedSet) add(m *message) {
	for p := range patterns {
		if s.has(p) {
			s.index(m, p)
		}
	}
}

func (s *unexpectedSet) remove(m *message) {
	for p := range patterns {
		if s.has(p) {
			s.tables[p].remove(m.node(p))
		}
	}
}

// find returns the earliest message that a receive with key k matches, or nil.
func (s *unexpectedSet) find(k key) *message {
	if s.empty() {
		return nil
	}
	p := k.pattern()
	if !s.has(p) {
		s.each(func(m *message) { s.index(m, p) })
		s.indexed[p] = true
	}
	if n := s.tables[p].find(k); n != nil {
		return n.owner
	}
	return nil
}

// findOffer returns the unmatched offer of one send, or nil.
func (s *unexpectedSet) findOffer(k key, from *peer, sender Handle) *message {
	for n := s.tables[exact].find(k); n != nil; n = n.next.seek(k) {
		if n.owner.from == from && n.owner.sender == sender {
			return n.owner
		}
	}
	return nil
}

// each visits the messages of a context in order of arrival. The visitor may remove its message.
func (s *unexpectedSet) each(visit func(*message)) {
	s.tables[anyBoth].each(func(n *node[message]) { visit(n.owner) })
}
