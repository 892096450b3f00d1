package pml

import "math/bits"

// Wildcards and the rank that is nobody.
const (
	AnySource = -1
	AnyTag    = -1
	ProcNull  = -2
)

// key is what a message is matched by. In a receive, source and tag may be wildcards.
type key struct {
	context     uint64
	source, tag int32
}

func (k key) matches(message key) bool {
	return (k.tag == message.tag || k.tag == AnyTag) && (k.source == message.source || k.source == AnySource) && k.context == message.context
}

// matcher pairs messages with receives, the earliest of each first.
//
// No posted receive matches an unexpected message. Most pairs are found at the head of
// a list. A search that passes more than maxScan entries moves them to a hash table, so
// all that is hashed is older than all that is listed.
type matcher struct {
	e          *Engine
	posted     list[request]
	unexpected list[message]
	probes     list[request]
	reserved   list[request] // those that a later receive could overtake
	receives   receiveIndex
	messages   messageIndex
	posts      uint64 // these three count receives, messages and reservations
	arrivals   uint64
	attempts   uint64
	expected   request // see expect. Its handle is 0
	vacant     bool    // no receive and no message here matches its key

	spare      [bits.UintSize]*node[message] // by the size class of their data
	spareBytes int
}

const (
	maxScan       = 8
	maxSpareBytes = 8 << 20
)

// message is one that came before its receive.
type message struct {
	envelope envelope
	size     int
	from     *peer
	data     []byte // the payload, or the RDMA key of an RTS
	sender   Handle // not 0 for an RTS
	module   uint16 // of the RDMA key
	order    uint64 // of its arrival

	node   node[message]
	hashed *[patterns]node[message]
	rts    *announcement
}

func (m *message) isUnexpected() bool {
	return m.node.list != nil || m.hashed != nil && m.hashed[anyBoth].list != nil
}

// expect is the fast path of a receive whose caller waits: it polls for a moment, with no
// request that anything else could find. The caller has put a plain buffer in m.expected, and as its
// size the least that will do. It reports whether the message came whole; otherwise nothing has happened.
func (m *matcher) expect(from *peer, k key) bool {
	r := &m.expected
	if !m.vacant || r.node.key != k {
		r.node.key = k
		m.vacant = (m.isEmpty() || m.findMessage(k) == nil) && (m.posted.first == nil && m.receives.size == 0 || m.findReceive(k) == nil) &&
			m.reserved.first == nil
	}
	if m.vacant && len(r.buf.Data) <= from.oneFrame {
		r.state = posted
		m.e.progress.pollBriefly(expectedHandle, true)
	}
	came := r.state == ended
	r.state, r.buf.Data = unused, nil
	return came
}

// expectedHandle stands for matcher.expected, and names no request.
const expectedHandle = 1

// stopExpecting is for when the next message with the expected key may not be the right one.
func (m *matcher) stopExpecting() {
	if m.vacant = false; m.expected.state == posted {
		m.expected.state, m.e.progress.brief = unused, 0
	}
}

// post starts a receive or a probe.
func (m *matcher) post(r *request) {
	if r.begin(posted); r.isVoid() {
		r.endVoid()
		return
	}
	if r.rank != AnySource {
		// This connects to the peer, so that we hear of it if the message can never come.
		r.peer = r.comm.peer(int(r.rank))
	}
	if r.role == receiving {
		m.posts++
		r.order = m.posts
	}
	switch {
	case (!m.isEmpty() || r.peer == nil || r.peer.err != nil) && m.settle(r):
	case r.role == probing:
		m.probes.push(&r.node)
	default:
		m.vacant = false
		m.posted.push(&r.node)
	}
}

// settle reports whether a receive or probe that is about to be posted has no need to wait for a message.
func (m *matcher) settle(r *request) bool {
	switch found := m.findMessage(r.node.key); {
	case found != nil && r.role == probing:
		r.admit(&found.envelope, found.size)
		r.end(nil)
	case found != nil:
		m.removeMessage(found)
		m.pair(r, found)
	case r.peer == nil:
		return !r.isStep() && r.comm.failWildcard(r)
	case r.waitsInVain():
		r.end(r.peer.err)
	default:
		return false
	}
	return true
}

// waitsInVain reports whether the peer of a receive will send nothing more in its context.
func (r *request) waitsInVain() bool {
	return r.peer.lost || r.peer.err != nil && !r.comm.lingersIn(r.node.key.context)
}

// takeReceive removes and returns the receive for a message, unless there is none or it would be claimed.
func (m *matcher) takeReceive(env *envelope, size int) *request {
	if n := m.posted.first; n != nil && n.key == env.key() && n.key.valid() && m.receives.size == 0 && !n.owner.elastic {
		n.unlink()
		return n.owner
	}
	r := m.findReceive(env.key())
	if r == nil || r.outgrownBy(env, size) || !env.key().valid() {
		return nil
	}
	m.unpost(r)
	return r
}

// findReceive returns the earliest receive for a message, or nil.
func (m *matcher) findReceive(k key) *request {
	if m.receives.size > 0 {
		if r := m.receives.find(k); r != nil {
			return r
		}
	}
	n, passed := m.posted.first, 0
	for ; n != nil && !n.key.matches(k); n = n.next {
		passed++
	}
	for passed > maxScan && m.posted.first != n {
		m.receives.add(m.posted.pop())
	}
	if n == nil {
		return nil
	}
	return n.owner
}

// unpost removes a receive or a probe.
func (m *matcher) unpost(r *request) {
	if in := r.node.list; in != &m.posted && in != &m.probes {
		m.receives.remove(r)
	} else {
		r.node.unlink()
	}
}

func (m *matcher) isEmpty() bool { return m.unexpected.first == nil && m.messages.size == 0 }

// findMessage returns the earliest message for a receive, or nil.
func (m *matcher) findMessage(k key) *message {
	if m.messages.size > 0 {
		if found := m.messages.find(k); found != nil {
			return found
		}
	}
	n, passed := m.unexpected.first, 0
	for ; n != nil && !k.matches(n.key); n = n.next {
		passed++
	}
	for passed > maxScan && m.unexpected.first != n {
		m.messages.add(m.unexpected.pop())
	}
	if n == nil {
		return nil
	}
	return n.owner
}

func (m *matcher) removeMessage(found *message) {
	if found.node.list != nil {
		found.node.unlink()
	} else {
		m.messages.remove(found)
	}
}

// eachMessage visits those of a context in order of arrival. The visitor may remove its message.
func (m *matcher) eachMessage(visit func(*message)) {
	m.messages.tables[anyBoth].each(visit)
	m.unexpected.each(visit)
}

// arrive gives a message to its receive, or else keeps it.
func (m *matcher) arrive(msg *message) {
	if r := m.findReceive(msg.node.key); r != nil {
		m.unpost(r)
		m.pair(r, msg)
	} else {
		m.keep(msg)
	}
}

func (m *matcher) pair(r *request, msg *message) {
	switch {
	case msg.sender != 0 && (msg.rts.timed || r.buf.Timed) && !msg.rts.confirmed && !msg.from.lost:
		m.reserve(r, msg)
		return
	case r.outgrownBy(&msg.envelope, msg.size):
		r.state, r.claim, r.peer, r.result.Source = claimed, msg, msg.from, int(msg.node.key.source)
		m.e.progress.changed(r)
		return
	case msg.sender != 0:
		m.e.rendezvous.accept(r, msg)
	default:
		r.deliver(msg.from, &msg.envelope, msg.data)
	}
	m.recycle(msg)
}

func (m *matcher) keep(msg *message) {
	m.probes.each(func(probe *request) {
		if probe.node.key.matches(msg.node.key) {
			probe.admit(&msg.envelope, msg.size)
			probe.abort(nil)
		}
	})
	if c := m.e.comms.latest; (c == nil || c.id != msg.node.key.context || c.err != nil) && m.dropIfUnwanted(msg) {
		return
	}
	if m.unexpected.push(&msg.node); msg.node.key == m.expected.node.key {
		m.stopExpecting()
	}
	m.e.progress.noteUnexpected()
}

// dropIfUnwanted drops a message whose context is revoked or closed.
func (m *matcher) dropIfUnwanted(msg *message) bool {
	reason, why, rejected := m.e.comms.rejects(msg.node.key.context)
	if rejected {
		m.drop(msg, reason, why)
	}
	return rejected
}

func (m *matcher) drop(msg *message, reason uint16, why cause) {
	m.removeMessage(msg)
	if msg.sender != 0 {
		msg.from.send(control{kind: kindReject, flag: reason, sender: msg.sender, offset: uint64(why), length: uint64(msg.envelope.serial())})
	} else {
		msg.from.repay(charge(msg.size))
	}
	m.recycle(msg)
}

// newMessage returns a message with room for n bytes of data.
func (m *matcher) newMessage(from *peer, env *envelope, size, n int) (msg *message) {
	class := sizeClass(n)
	if spare := m.spare[class]; spare != nil {
		msg, m.spare[class] = spare.owner, spare.next
		m.spareBytes -= charge(n)
	} else {
		msg = &message{data: make([]byte, 0, 1<<class)}
		msg.node.owner = msg
	}
	m.arrivals++
	msg.envelope, msg.size, msg.node.key, msg.order = *env, size, env.key(), m.arrivals
	msg.from, msg.data, msg.sender = from, msg.data[:0], 0
	return msg
}

func (m *matcher) recycle(msg *message) {
	if msg.sender != 0 {
		m.e.rendezvous.announcements.delete(&msg.rts.bySender)
	}
	if n := cap(msg.data); m.spareBytes+charge(n) <= maxSpareBytes {
		m.spareBytes += charge(n)
		msg.node.next, m.spare[sizeClass(n)] = m.spare[sizeClass(n)], &msg.node
	}
}

// list is a queue whose links are inside its members.
type list[T any] struct{ first, last *node[T] }

type node[T any] struct {
	key        key
	prev, next *node[T]
	list       *list[T] // nil if it is in none
	owner      *T
}

func (l *list[T]) push(n *node[T]) {
	if n.prev, n.next, n.list = l.last, nil, l; l.last == nil {
		l.first = n
	} else {
		l.last.next = n
	}
	l.last = n
}

func (l *list[T]) pop() *T {
	n := l.first
	n.unlink()
	return n.owner
}

// insertBefore needs a member of l as next.
func (l *list[T]) insertBefore(n, next *node[T]) {
	if n.prev, n.next, n.list = next.prev, next, l; next.prev == nil {
		l.first = n
	} else {
		next.prev.next = n
	}
	next.prev = n
}

func (n *node[T]) unlink() {
	if n.prev == nil {
		n.list.first = n.next
	} else {
		n.prev.next = n.next
	}
	if n.next == nil {
		n.list.last = n.prev
	} else {
		n.next.prev = n.prev
	}
	n.prev, n.next, n.list = nil, nil, nil // a stale link would keep a whole burst from the collector
}

// each lets the visitor unlink or move its member.
func (l *list[T]) each(visit func(*T)) {
	for n := l.first; n != nil; {
		next := n.next
		visit(n.owner)
		n = next
	}
}
