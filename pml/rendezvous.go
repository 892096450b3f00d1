package pml

import (
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/bulk"
)

// A rendezvous starts with the sender's offer. Once that is matched, the receiver
// splits the message in two. It gets the front part by RDMA, and asks the sender for
// the back part, which comes by RDMA put or in data frames. Either part may be empty.
// The receiver's last ask frees the sender. A part whose RDMA fails comes in frames.
//
//	sender                      receiver
//	  offer (key) ─────────────▶
//	  ◀───────────────────────── ask (back part, key)
//	  put back part              get front part
//	  wrote ───────────────────▶
//	  ◀───────────────────────── last ask (nothing)

// transfer is the state of a request that takes more than one frame.
type transfer struct {
	progress
	registration
}

type progress struct {
	remote     Handle
	written    int   // of a long eager message
	left       int   // receiver: bytes still to come
	parts      int   // sender: asks being served
	lastAsked  bool  // sender: no more asks will come
	bypass     bool  // sender: write data frames past the cache
	retraction error // sender: why the offer was taken back

	rdmaOps            int
	rdmaStart, rdmaEnd int
	rdmaFailed         bool

	counted bool // in peer.incoming
	method  Method
	timedBy *tuner
	trial   Method // what the tuner chose, which may have been impossible
	started time.Duration
}

// stream is a range of a send that goes in data frames.
type stream struct {
	r           *request
	offset, end int
}

func (p *peer) writeOffer(r *request) bool {
	size := r.result.Stored
	if r.registeredWith == nil && size > p.best.EagerLimit && p.e.cfg.Method.byRDMA() {
		r.register(p.best.module, size)
	}
	frame := p.reserve(kindOffer, offerSize+len(r.rdmaKey))
	if frame == nil {
		return false
	}
	putEnvelope(frame, r.node.key, r.buf.Type)
	le.PutUint64(frame[24:], uint64(size)|uint64(r.moduleID())<<48)
	le.PutUint64(frame[32:], uint64(r.handle))
	copy(frame[offerSize:], r.rdmaKey)
	p.commit(frame, btl.Urgent|r.commitFlags())
	r.state, r.inQueue = offered, false
	return true
}

func (e *Engine) onOffer(p *peer, frame []byte) bool {
	env := envelope{size: int(le.Uint64(frame[24:]) & maxMessage)}
	sender, rdmaKey := Handle(le.Uint64(frame[32:])), frame[offerSize:]
	if !readEnvelope(&env, frame) || sender == 0 || len(rdmaKey) > btl.MaxKey {
		return false
	}
	m := e.unexpected.newMessage(env, p, len(rdmaKey))
	m.sender, m.module, m.data = sender, le.Uint16(frame[30:]), append(m.data, rdmaKey...)
	e.place(e.posted.take(env.key), m)
	return true
}

// accept starts to move an offered message into a receive.
func (e *Engine) accept(r *request, m *message) {
	p, size := m.from, r.admit(&m.envelope)
	r.peer, r.remote, r.left = p, m.sender, size
	e.startMoving(r)
	if p.lost {
		e.endTransfer(r, p.err)
		return
	}
	r.method = e.chooseMethod(r, m)
	if r.note != nil {
		r.note.method = r.method
	}
	r.counted = true
	p.incoming++
	front := 0
	switch r.method {
	case Get:
		front = size
	case Shared:
		front = size / 2 &^ 63
	}
	if r.method == Put || r.method == Shared {
		r.register(p.best.module, size)
	}
	if front < size || size == 0 {
		r.ask(front, size, front == 0, r.rdmaKey)
	}
	if front > 0 {
		e.startRDMA(r, 0, front, m.module, m.data)
	} else {
		e.stored(r, 0)
	}
}

func (r *request) ask(start, end int, last bool, rdmaKey []byte) {
	c := control{
		kind: kindAsk, sender: r.remote, receiver: r.handle,
		offset: uint64(start), length: uint64(end - start), module: r.moduleID(), key: rdmaKey,
	}
	if last {
		c.flag = askLast
	}
	if r.method == Bypass {
		c.flag |= askBypass
	}
	r.peer.send(c)
}

// transferOf returns the request that a peer's frame names, if it is in a rendezvous with that peer.
func (e *Engine) transferOf(p *peer, h Handle, as role) *request {
	r := e.requests.find(h)
	if r == nil || r.peer != p || r.role != as || r.inQueue || r == p.long.into || r.state != offered && r.state != moving {
		return nil
	}
	return r
}

func (e *Engine) onAsk(p *peer, c *control) bool {
	r := e.transferOf(p, c.sender, sending)
	if r == nil || r.lastAsked || !within(c.offset, c.length, r.result.Stored) || len(c.key) > 0 && r.rdmaOps > 0 {
		return false
	}
	e.startMoving(r)
	r.remote, r.lastAsked = c.receiver, c.flag&askLast != 0
	r.bypass = c.flag&askBypass != 0 && r.buf.Layout == nil
	r.parts++
	switch start, end := int(c.offset), int(c.offset+c.length); {
	case start == end:
		e.partSent(r)
	case len(c.key) > 0:
		e.startRDMA(r, start, end, c.module, c.key)
	default:
		p.stream(r, start, end)
	}
	return true
}

func within(offset, length uint64, size int) bool {
	return offset <= uint64(size) && length <= uint64(size)-offset
}

func (p *peer) stream(r *request, start, end int) {
	p.streams.Push(stream{r, start, end})
	p.flush()
}

// streamBurst is how much one peer's data frames may delay polling.
const streamBurst = 64 << 10

func (p *peer) writeStreams() {
	for burst := 0; p.streams.Len() > 0; {
		if burst >= streamBurst {
			if !p.backlogged {
				p.backlogged = true
				p.e.backlogged.Push(p)
			}
			return
		}
		s := p.streams.At(0)
		n := min(s.end-s.offset, p.fragmentSize(s.r.result.Stored))
		frame := p.reserve(kindData, dataSize+n)
		if frame == nil {
			return
		}
		le.PutUint32(frame[4:], 0)
		le.PutUint64(frame[8:], uint64(s.r.remote))
		le.PutUint64(frame[16:], uint64(s.offset))
		if s.r.bypass {
			bulk.Bypass(frame[dataSize:], s.r.buf.Data[s.offset:])
		} else {
			s.r.buf.pack(frame[dataSize:], s.offset)
		}
		p.commit(frame, btl.Urgent)
		burst += n
		if s.offset += n; s.offset == s.end {
			p.e.partSent(p.streams.Pop().r)
		}
	}
}

// fragmentAlign keeps the elements of a reduction whole.
const fragmentAlign = 64

// minPiece is the least that is worth a frame of its own.
const minPiece = 4 << 10

// fragmentSize cuts even a modest message into several, where CPUs do the copying,
// so that the receiver copies one out while the sender copies the next in.
func (p *peer) fragmentSize(total int) int {
	n := p.maxPayload - longSize
	if p.best.CPUCopy {
		n = min(n, max(total/8, minPiece), 32<<10)
	}
	return n &^ (fragmentAlign - 1)
}

func (e *Engine) partSent(r *request) {
	if r.parts--; r.parts == 0 && r.lastAsked {
		e.endTransfer(r, nil)
	}
}

func (e *Engine) onData(p *peer, receiver Handle, offset uint64, part []byte) bool {
	r := e.transferOf(p, receiver, receiving)
	if r == nil || len(part) > r.left || !within(offset, uint64(len(part)), r.result.Stored) {
		return false
	}
	if end := int(offset) + len(part); r.combines() && (offset%fragmentAlign != 0 || end%fragmentAlign != 0 && end != r.result.Stored) {
		return false
	}
	r.store(part, int(offset))
	e.stored(r, len(part))
	return true
}

func (e *Engine) onWrote(p *peer, c *control) bool {
	r := e.transferOf(p, c.receiver, receiving)
	if r == nil || r.registeredWith == nil || c.length > uint64(r.left) {
		return false
	}
	e.stored(r, int(c.length))
	return true
}

func (e *Engine) stored(r *request, n int) {
	if r.left -= n; r.left > 0 || r.rdmaOps > 0 {
		return
	}
	if r.timedBy != nil {
		r.timedBy.record(r.trial, r.started, e.cfg.Now(), r.result.Stored, r.peer.incoming > 1)
	}
	e.endTransfer(r, nil)
}

func (e *Engine) endTransfer(r *request, err error) {
	if r.counted && !r.peer.lost {
		r.peer.incoming--
	}
	r.deregister()
	r.progress = progress{}
	e.end(r, err)
}

func (e *Engine) onRetract(p *peer, c *control) {
	if m := e.unexpected.findOffer(unpackKey(c.offset, c.length), p, c.sender); m != nil && m.sender != 0 {
		e.unexpected.remove(m)
		e.discard(m, declineRetracted, 0)
	}
}

func (e *Engine) onDecline(p *peer, c *control) bool {
	r := e.transferOf(p, c.sender, sending)
	switch {
	case r == nil || r.state != offered:
		return false
	case r.retraction != nil:
		e.endTransfer(r, r.retraction)
	case c.flag == declineRevoked:
		e.endTransfer(r, cause(c.length).err())
	default:
		e.endTransfer(r, errPeerClosed)
	}
	return true
}
