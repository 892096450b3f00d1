package pml

import (
	"context"
	"math/bits"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/layout"
)

// The way of a message that fits one frame: Send and writeEager on one rank, and Recv,
// Frame and deliver on the other. Every other message branches off from here.

// Buffer describes the memory of one side of a message.
type Buffer struct {
	Data []byte
	// Layout picks the message's bytes out of Data. Nil means all of them.
	Layout *Layout
	// Type is a signature of the elements, on which both sides must agree.
	Type uint32
	// Elem is the size of an element. A message must hold a whole number of them.
	Elem uint32
	// Timed lets the operation end soon after its context does, though the peer does not
	// run. That costs a rendezvous one more round trip.
	Timed bool
}

// Layout is a regular pattern of blocks, the first of which starts its buffer.
type Layout struct {
	// Block is the length of each run of adjacent bytes.
	Block int
	// Dims repeat the block, the one that varies fastest first. There is at least one.
	Dims []Dim
	// List, which only package mpi can make, has blocks at any places instead.
	List *layout.List
}

// Dim repeats what is inside it Count times, Stride bytes apart.
type Dim struct{ Count, Stride int }

type cursor = layout.Cursor[Dim]

func (b *Buffer) layout() *layout.Layout[Dim] { return (*layout.Layout[Dim])(b.Layout) }

func (b *Buffer) size() int {
	if b.Layout == nil {
		return len(b.Data)
	}
	return b.layout().Size()
}

// accepts reports whether the elements of a message fit the buffer's.
func (b *Buffer) accepts(typ uint32, size int) bool {
	// Most sizes are powers of two, and a division would show in the latency.
	elem := int(b.Elem)
	return (typ == b.Type || b.Type == AnyType || typ == AnyType || size == 0 || matchLoosely(typ, b.Type)) &&
		((size|elem)&(elem-1) == 0 || elem == 0 || size%elem == 0)
}

// Count returns how many elements so many bytes hold.
func Count(bytes int, elem uint32) int {
	if elem&(elem-1) == 0 { // a division would show in the latency
		return bytes >> bits.TrailingZeros32(elem)
	}
	return bytes / int(elem)
}

// envelope is the start of a message's first frame, whichever protocol it comes by.
type envelope [eagerSize]byte

func head(k kind, seq uint64) uint32 { return uint32(k) | uint32(seq)<<8 }

// put leaves the head as it is.
func (env *envelope) put(k key, typ uint32) {
	le.PutUint32(env[4:], typ)
	le.PutUint64(env[8:], k.context)
	le.PutUint32(env[16:], uint32(k.source))
	le.PutUint32(env[20:], uint32(k.tag))
}

func (env *envelope) serial() uint32 { return le.Uint32(env[:]) >> 8 }
func (env *envelope) typ() uint32    { return le.Uint32(env[4:]) }

func (env *envelope) key() key {
	return key{le.Uint64(env[8:]), int32(le.Uint32(env[16:])), int32(le.Uint32(env[20:]))}
}

// valid reports whether the key is one that can be sent.
func (k key) valid() bool { return k.source|k.tag >= 0 }

// Send returns once buf may be reused and, if synchronous, the message is matched.
func (c *Comm) Send(ctx context.Context, buf *Buffer, to, tag int, synchronous bool) (err error) {
	call := c.e.enter()
	if p := c.inUse(to); p == nil || synchronous || !p.writeEager(c.key(tag), buf, 0, nil) {
		r := c.newSend(buf, to, tag, synchronous)
		r.blocking = true
		r.postSend()
		_, err = r.finish(ctx)
	}
	c.e.leave(call)
	return err
}

// key is that of the messages which this rank sends with a tag.
func (c *Comm) key(tag int) key { return key{c.id, c.rank, int32(tag)} }

// inUse returns the peer if a call may take the fast path to it: that needs no
// request, and so has nothing to hold an error or an observer's note.
func (c *Comm) inUse(rank int) *peer {
	if uint(rank) >= uint(len(c.peers)) || c.err != nil || c.e.current != nil {
		return nil
	}
	return c.peers[rank]
}

// writeEager reports whether the message could leave at once: in one frame, with credit,
// and behind all sends but the one that it is for, if any.
func (p *peer) writeEager(k key, buf *Buffer, flags btl.Flags, r *node[request]) bool {
	size := buf.size()
	cost := charge(size)
	if size > p.oneFrame || cost > p.credit || p.sends.first != r {
		return false
	}
	frame, err := p.best.ep.Reserve(eagerSize + size)
	if err != nil {
		return false
	}
	p.number(frame, kindEager)
	(*envelope)(frame).put(k, buf.Type)
	switch {
	case buf.Layout != nil:
		new(cursor).Pack(buf.layout(), frame[eagerSize:], buf.Data)
	case size < btl.MinPayload || p.best.filler == nil:
		copy(frame[eagerSize:], buf.Data)
	default:
		p.best.filler.Fill(frame[eagerSize:], buf.Data)
	}
	if p.keeping {
		p.keep(frame)
	}
	p.best.ep.Commit(flags)
	if p.credit -= cost; p.e.progress.latest != p.best.module {
		p.e.progress.latest = p.best.module
	}
	return true
}

func (p *peer) number(frame []byte, k kind) {
	le.PutUint32(frame, head(k, p.sendSeq))
	p.sendSeq++
}

// Recv waits for a message.
func (c *Comm) Recv(ctx context.Context, buf *Buffer, from, tag int) (Status, error) {
	call := c.e.enter()
	if c.recvEager(buf, from, tag) {
		count := Count(c.e.matcher.expected.size, buf.Elem)
		c.e.leave(call)
		return Status{from, tag, count}, nil
	}
	r := c.newRecv(buf, from, tag)
	r.blocking = true
	c.e.matcher.post(r)
	status, err := r.finish(ctx)
	c.e.leave(call)
	return status, err
}

// recvEager reports whether a message came at once, and needed no request.
func (c *Comm) recvEager(buf *Buffer, from, tag int) bool {
	p, r := c.inUse(from), &c.e.matcher.expected
	if p == nil || buf.Layout != nil || tag == AnyTag {
		return false
	}
	r.buf.Data, r.buf.Type, r.buf.Elem, r.combine, r.size = buf.Data, buf.Type, buf.Elem, nil, 0
	return c.e.matcher.expect(p, key{c.id, int32(from), int32(tag)})
}

func (c *Comm) newSend(buf *Buffer, to, tag int, synchronous bool) *request {
	r := c.newRequest(sending, buf, to, c.key(tag))
	r.synchronous = synchronous
	return r
}

func (c *Comm) newRecv(buf *Buffer, from, tag int) *request {
	return c.newRequest(receiving, buf, from, key{c.id, int32(from), int32(tag)})
}

func (c *Comm) newRequest(as role, buf *Buffer, rank int, k key) *request {
	r := c.e.requests.get()
	r.role, r.comm, r.rank, r.node.key, r.size = as, c, int32(rank), k, buf.size()
	// Field by field: a wide load of what has just been stored in parts would stall.
	r.buf.Type, r.buf.Data, r.buf.Layout = buf.Type, buf.Data, buf.Layout
	r.buf.Elem, r.buf.Timed = buf.Elem, buf.Timed
	r.result.Source, r.result.Tag = int(k.source), int(k.tag)
	return r
}

func (c *Comm) peer(rank int) *peer {
	if p := c.peers[rank]; p != nil {
		return p
	}
	return c.firstUse(rank)
}

// Frame takes an eager message in its turn, and leaves all else to onOther.
func (l *lane) Frame(frame []byte) (enough bool) {
	if p := l.peer; len(frame) < eagerSize || le.Uint32(frame) != head(kindEager, p.recvSeq) || !p.greeted {
		l.onOther(frame)
	} else {
		l.count(frame)
		env, payload := (*envelope)(frame), frame[eagerSize:]
		r := &p.e.matcher.expected
		if r.state != posted || r.node.key != env.key() || !r.takesWhole(env.typ(), len(payload)) {
			r = p.e.matcher.takeReceive(env, len(payload))
		}
		if r != nil {
			r.deliver(p, env, payload)
		} else {
			p.keepEager(env, payload)
		}
	}
	if l.peer.early != nil {
		l.catchUp()
	}
	return l.peer.e.progress.enough
}

// count takes a frame in its turn.
func (l *lane) count(frame []byte) {
	if l.peer.recvSeq++; !l.local {
		l.peer.acknowledge(frame)
	}
}

func (p *peer) keepEager(env *envelope, payload []byte) {
	if !env.key().valid() {
		p.lose(errMalformed)
		return
	}
	m := p.e.matcher.newMessage(p, env, len(payload), len(payload))
	m.data = append(m.data, payload...)
	p.e.matcher.arrive(m)
}

// deliver ends a receive with a whole eager message.
func (r *request) deliver(from *peer, env *envelope, payload []byte) {
	from.repay(charge(len(payload)))
	if r.handle == 0 {
		r.state, r.size = ended, len(payload)
		r.e.progress.brief, r.e.progress.enough = 0, true
	} else {
		payload = payload[:r.admit(env, len(payload))]
	}
	if r.combine == nil && r.buf.Layout == nil {
		copy(r.buf.Data[:len(payload)], payload)
	} else {
		r.store(payload, 0)
	}
	if r.handle != 0 {
		r.end(nil)
	}
}

// takesWhole reports whether a message is one that admit would have nothing to say about.
// It may be shorter than the buffer, down to r.size.
func (r *request) takesWhole(typ uint32, size int) bool {
	elem := int(r.buf.Elem)
	return typ == r.buf.Type && (size == len(r.buf.Data) || size < len(r.buf.Data) && size >= r.size && (size|elem)&(elem-1) == 0)
}

// admit records a match, and returns how many of the message's bytes to store.
func (r *request) admit(env *envelope, size int) int {
	k := env.key()
	if m := &r.e.matcher; m.reserved.first != nil {
		m.overtake(r, k)
	}
	r.result.Source, r.result.Tag = int(k.source), int(k.tag)
	r.result.Size, r.result.Type, r.serial = size, env.typ(), env.serial()
	switch {
	case !r.buf.accepts(env.typ(), size):
		size, r.result.Err = 0, ErrTypeMismatch
	case size > r.size:
		size, r.result.Err = r.size, ErrTruncate
	}
	r.result.Stored = size
	return size
}

func (r *request) outgrownBy(env *envelope, size int) bool {
	return r.elastic && size > r.size && r.buf.accepts(env.typ(), size)
}

func sizeClass(n int) int {
	if n <= 32 {
		return 5
	}
	return bits.Len(uint(n-1)) & 63
}

// charge is the credit that an eager message of n bytes takes: the memory it may come to occupy.
func charge(n int) int { return messageOverhead + 1<<sizeClass(n) }

// repay notes that an eager message no longer takes its charge of memory here.
func (p *peer) repay(charge int) {
	if p.mayOwe -= charge; p.mayOwe <= 0 {
		p.returnCredit()
	}
}
