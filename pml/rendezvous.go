package pml

import (
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/fifo"
)

// rendezvous moves the messages that wait for their match.
//
// Once the sender's RTS is matched, the receiver splits the message in two. It gets the
// front part by RDMA, and clears the sender to send the back part, by RDMA put or in data
// frames. Either part may be empty, and one whose RDMA fails comes in frames.
//
//	sender                      receiver
//	  RTS (key) ───────────────▶
//	  ◀───────────────────────── CTS (back part, key)
//	  put back part              get front part
//	  put FIN ─────────────────▶
//	  ◀───────────────────────── FIN
//
// The sender keeps its buffer until it has served every CTS, and has had the FIN or a
// CTS that is marked as the last.
type rendezvous struct {
	e             *Engine
	announcements table[message] // each RTS that has come and is not accepted, by its sender
	spare         []*transfer
	backlog       []*peer // have data frames to write, and room for them
	// unseen is the bytes of the sends that a peer's CPU may be copying, of which this rank hears nothing meanwhile.
	unseen int
}

// transfers is the rendezvous state of one peer.
type transfers struct {
	streams    fifo.Ring[stream]
	backlogged bool
	incoming   int // under way from this peer
	tuners     tuners
	grants     map[uint8]int // how many more messages of each power of two may go to it eagerly
}

// transfer is the state of a request that takes more than one frame.
type transfer struct {
	protocol
	own registration
}

type protocol struct {
	cursor    cursor
	written   int // of a long eager message
	remote    Handle
	method    Method
	left      int   // receiver: bytes still to come
	incoming  bool  // receiver: counted in transfers.incoming
	staged    bool  // receiver: its step combines, but the message goes to Dst whole first
	parts     int   // sender: CTSs being served
	finished  bool  // sender: no more will come
	confirmed bool  // sender: see deadline.go
	cancelled error // why the RTS is being taken back, or a reserved receive is to give up

	rdmaOps            int
	rdmaStart, rdmaEnd int
	rdmaBase           int // where the buffer starts in the peer's region
	rdmaFailed         bool
	lasting            *registration // in place of its own, for a step of a persistent schedule
	unregistrable      bool

	timedBy *tuner
	trial   Method // what the tuner chose, which may have been impossible
	started time.Duration
	unseen  int // its part of rendezvous.unseen
}

// stream is a range of a send that goes in data frames.
type stream struct {
	r           *request
	offset, end int
}

func (z *rendezvous) transferFor(r *request) *transfer {
	if last := len(z.spare) - 1; r.transfer == nil && last >= 0 {
		r.transfer, z.spare = z.spare[last], z.spare[:last]
	} else if r.transfer == nil {
		r.transfer = new(transfer)
	}
	return r.transfer
}

// release is for a request that is ending.
func (z *rendezvous) release(r *request) {
	t := r.transfer
	if t.incoming && !r.peer.lost {
		r.peer.incoming--
	}
	if t.staged && r.result.Err == nil {
		r.parent.run.stage(r.step)
	}
	t.own.deregister()
	z.unseen -= t.unseen
	if t.protocol, r.transfer = (protocol{}), nil; len(z.spare) < minShrink {
		z.spare = append(z.spare, t)
	}
}

func (z *rendezvous) writeRTS(r *request) bool {
	p, t := r.peer, z.transferFor(r)
	if t.registered().registeredWith == nil && r.size > p.best.EagerLimit && z.e.cfg.Method.byRDMA() {
		r.register(p.best.module, r.size)
	}
	k := kindRTS
	if r.buf.Timed {
		k = kindTimedRTS
	}
	frame := p.reserve(k, rtsSize+len(t.registered().rdmaKey))
	if frame == nil {
		return false
	}
	(*envelope)(frame).put(r.node.key, r.buf.Type)
	le.PutUint64(frame[24:], uint64(r.size)|uint64(t.registered().moduleID())<<48)
	le.PutUint64(frame[32:], uint64(r.handle))
	copy(frame[rtsSize:], t.registered().rdmaKey)
	p.commit(frame, btl.Urgent|r.commitFlags())
	if r.state = announced; p.best.CPUCopy {
		t.unseen, z.unseen = r.size, z.unseen+r.size-t.unseen
	}
	return true
}

func (z *rendezvous) onRTS(p *peer, frame []byte) bool {
	env, size := (*envelope)(frame), int(le.Uint64(frame[24:])&maxMessage)
	sender, rdmaKey := Handle(le.Uint64(frame[32:])), frame[rtsSize:]
	if !env.key().valid() || sender == 0 || len(rdmaKey) > btl.MaxKey {
		return false
	}
	m := z.e.matcher.newMessage(p, env, size, len(rdmaKey))
	m.sender, m.module, m.data = sender, le.Uint16(frame[30:]), append(m.data, rdmaKey...)
	if m.rts == nil {
		m.rts = new(announcement)
	}
	*m.rts = announcement{bySender: node[message]{key: senderKey(p, sender), owner: m}, timed: kind(frame[0]) == kindTimedRTS}
	z.announcements.insert(&m.rts.bySender)
	z.e.matcher.arrive(m)
	return true
}

func senderKey(p *peer, sender Handle) key {
	return key{uint64(sender), int32(p.name.Job), p.name.Rank}
}

// findRTS returns the RTS of one send, or nil if that has been accepted or dropped.
func (z *rendezvous) findRTS(p *peer, sender Handle) *message {
	k := senderKey(p, sender)
	for n := z.announcements.first(k); n != nil; n = n.next.seek(k) {
		if n.owner.from == p {
			return n.owner
		}
	}
	return nil
}

// accept starts to move the message of an RTS into a receive.
func (z *rendezvous) accept(r *request, m *message) {
	p, t, size := m.from, z.transferFor(r), r.admit(&m.envelope, m.size)
	r.peer, t.remote, t.left = p, m.sender, size
	if r.startMoving(); p.lost {
		r.end(p.err)
		return
	}
	t.method, t.incoming = z.chooseMethod(r, m), true
	if p.incoming++; r.note != nil {
		r.note.method = t.method
	}
	if t.method.byRDMA() && r.combine != nil {
		r.combine, t.staged = nil, true
	}
	front := 0
	switch t.method {
	case Get:
		front = size
	case Shared:
		front = size / 2 &^ 63
	}
	if t.method == Put || t.method == Shared {
		r.register(p.best.module, size)
	}
	if front < size || size == 0 {
		r.clearToSend(front, size, front == 0, t.registered().rdmaKey)
	}
	if front > 0 {
		r.startRDMA(0, front, m.module, m.data)
	} else {
		r.stored(0)
	}
}

// clearToSend sends a CTS for a range, or the FIN if that is empty.
func (r *request) clearToSend(start, end int, last bool, rdmaKey []byte) {
	t := r.transfer
	c := control{
		kind: kindCTS, sender: t.remote, receiver: r.handle,
		offset: uint64(start), length: uint64(end - start), module: t.registered().moduleID(), key: rdmaKey,
	}
	if start == end {
		c.kind = kindFIN
	}
	if last {
		c.flag = ctsLast
	}
	r.peer.send(c)
}

// named returns the request that a peer's frame names, if it is in a rendezvous with that peer.
func (z *rendezvous) named(p *peer, h Handle, as role) *request {
	r := z.e.requests.find(h)
	if r == nil || r.peer != p || r.role != as || r.node.list != nil || r == p.assembly.into || r.state != announced && r.state != moving {
		return nil
	}
	return r
}

// onCTS takes a FIN too, as the last CTS and an empty one.
func (z *rendezvous) onCTS(p *peer, c *control) bool {
	r := z.named(p, c.sender, sending)
	if r == nil || r.transfer.finished || !within(c.offset, c.length, r.size) || len(c.key) > 0 && r.transfer.rdmaOps > 0 {
		return false
	}
	r.startMoving()
	t := r.transfer
	t.remote, t.finished = c.receiver, c.flag == ctsLast
	t.parts++
	switch start, end := int(c.offset), int(c.offset+c.length); {
	case start == end:
		r.partSent()
	case len(c.key) > 0:
		r.startRDMA(start, end, c.module, c.key)
	default:
		r.stream(start, end)
	}
	return true
}

func within(offset, length uint64, size int) bool {
	return offset <= uint64(size) && length <= uint64(size)-offset
}

func (r *request) stream(start, end int) {
	r.peer.streams.Push(stream{r, start, end})
	r.peer.flush()
}

// streamBurst is how much one peer's data frames may delay polling.
const streamBurst = 64 << 10

func (z *rendezvous) writeStreams(p *peer) {
	for burst := 0; p.streams.Len() > 0; {
		if burst >= streamBurst {
			if !p.backlogged {
				p.backlogged, z.backlog = true, append(z.backlog, p)
			}
			return
		}
		s := p.streams.At(0)
		n := min(s.end-s.offset, p.fragmentSize(s.r.size))
		frame := p.reserve(kindData, dataSize+n)
		if frame == nil {
			return
		}
		le.PutUint32(frame[4:], 0)
		le.PutUint64(frame[8:], uint64(s.r.transfer.remote))
		le.PutUint64(frame[16:], uint64(s.offset))
		s.r.pack(frame[dataSize:], s.offset)
		p.commit(frame, btl.Urgent)
		burst += n
		if s.offset += n; s.offset == s.end {
			p.streams.Pop().r.partSent()
		}
	}
}

// resume writes another burst to each peer of the backlog.
func (z *rendezvous) resume() {
	n := len(z.backlog)
	for _, p := range z.backlog {
		p.backlogged = false
		p.flush()
	}
	z.backlog = z.backlog[:copy(z.backlog, z.backlog[n:])]
}

func (r *request) partSent() {
	t := r.transfer
	if t.parts--; t.parts == 0 && t.finished {
		r.end(nil)
	}
}

func (z *rendezvous) onData(p *peer, receiver Handle, offset uint64, fragment []byte) bool {
	r := z.named(p, receiver, receiving)
	if r == nil || len(fragment) > r.transfer.left || !within(offset, uint64(len(fragment)), r.result.Stored) {
		return false
	}
	if end := int(offset) + len(fragment); r.combine != nil && (offset%fragmentAlign != 0 || end%fragmentAlign != 0 && end != r.result.Stored) {
		return false
	}
	r.store(fragment, int(offset))
	r.stored(len(fragment))
	return true
}

func (z *rendezvous) onPutFIN(p *peer, c *control) bool {
	r := z.named(p, c.receiver, receiving)
	if r == nil || r.transfer.registered().registeredWith == nil || c.length > uint64(r.transfer.left) {
		return false
	}
	r.stored(int(c.length))
	return true
}

func (r *request) stored(n int) {
	t := r.transfer
	if t.left -= n; t.left > 0 || t.rdmaOps > 0 {
		return
	}
	if t.timedBy != nil {
		t.timedBy.record(t.trial, t.started, r.e.cfg.Now(), r.result.Stored, r.peer.incoming > 1)
		r.peer.grant(t.timedBy, r.result.Size)
	}
	r.end(nil)
}

func (z *rendezvous) onReject(p *peer, c *control) {
	switch r := z.announced(p, c); {
	case r == nil:
	case r.transfer.cancelled != nil:
		r.end(r.transfer.cancelled)
	case c.flag == rejectRevoked:
		r.end(cause(c.offset).err())
	case c.flag == rejectCommClosed:
		r.end(errClosedThere)
	default:
		r.end(errPeerClosed)
	}
}
