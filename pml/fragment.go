package pml

import (
	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/bulk"
)

// How a message is cut into frames, and the eager message that takes several. If its
// receive is posted, each is stored as it comes, so the receiver copies one out while the
// sender copies the next in.

const (
	// fragmentAlign keeps the elements of a reduction whole.
	fragmentAlign = 64
	// minFragment is the least that is worth a frame of its own, unless the lane knows better.
	minFragment = 4 << 10
)

// fragmentSize cuts even a modest message into several, where CPUs do the copying.
func (p *peer) fragmentSize(total int) int {
	n := p.maxPayload - longSize
	if least := max(p.best.Fragment, minFragment); p.best.CPUCopy {
		n = min(n, max(total/8, least), max(4*least, 8*minFragment))
	}
	return n &^ (fragmentAlign - 1)
}

// pack fills a fragment with the message's bytes from offset on.
func (r *request) pack(fragment []byte, offset int) {
	switch t := r.transfer; {
	case r.buf.Layout != nil:
		t.cursor.Seek(r.buf.layout(), offset)
		t.cursor.Pack(r.buf.layout(), fragment, r.buf.Data)
	case r.peer.best.filler != nil:
		r.peer.best.filler.Fill(fragment, r.buf.Data[offset:])
	case r.size >= bulk.Uncached:
		bulk.Copy(fragment, r.buf.Data[offset:])
	default:
		copy(fragment, r.buf.Data[offset:])
	}
}

// store is the reverse of pack.
func (r *request) store(fragment []byte, offset int) {
	switch t := r.transfer; {
	case r.combine != nil:
		a, b := r.step.operands(fragment, offset)
		r.combine(r.step.Dst[offset:][:len(fragment)], a, b)
	case r.buf.Layout == nil && r.size >= bulk.Uncached:
		bulk.Copy(r.buf.Data[offset:], fragment)
	case r.buf.Layout == nil:
		copy(r.buf.Data[offset:], fragment)
	case t == nil:
		new(cursor).Unpack(r.buf.layout(), r.buf.Data, fragment)
	default:
		t.cursor.Seek(r.buf.layout(), offset)
		t.cursor.Unpack(r.buf.layout(), r.buf.Data, fragment)
	}
}

// assembly is the long eager message that is coming from a peer.
type assembly struct {
	into       *request // if it has been matched
	kept       *message // if not
	size, done int
}

// writeLong reports whether the last frame has left.
func (p *peer) writeLong(r *request) bool {
	for t := p.e.rendezvous.transferFor(r); t.written < r.size; {
		k := kindMore
		if r.state == queued {
			k = kindLong
		}
		header, n := k.headerSize(), min(r.size-t.written, p.fragmentSize(r.size))
		frame := p.reserve(k, header+n)
		if frame == nil {
			return false
		}
		if k == kindLong {
			(*envelope)(frame).put(r.node.key, r.buf.Type)
			le.PutUint64(frame[eagerSize:], uint64(r.size))
			p.credit -= charge(r.size)
			r.startMoving()
		}
		r.pack(frame[header:], t.written)
		if t.written += n; t.written < r.size {
			p.commit(frame, btl.Batch)
		} else {
			p.commit(frame, r.commitFlags())
		}
	}
	return true
}

func (p *peer) onLong(frame []byte) bool {
	e, a, env, size := p.e, &p.assembly, (*envelope)(frame), le.Uint64(frame[eagerSize:])
	if !env.key().valid() || *a != (assembly{}) || size == 0 || size > uint64(p.allowance()) {
		return false
	}
	a.size = int(size)
	if r := e.matcher.takeReceive(env, a.size); r != nil {
		e.rendezvous.transferFor(r)
		r.admit(env, a.size)
		r.peer, a.into = p, r
		r.startMoving()
	} else {
		a.kept = e.matcher.newMessage(p, env, a.size, a.size)
	}
	return p.onMore(frame[longSize:])
}

func (p *peer) onMore(fragment []byte) bool {
	a := p.assembly
	end := a.done + len(fragment)
	if a.size == 0 || end > a.size || end < a.size && end%fragmentAlign != 0 {
		return false
	}
	if a.into == nil {
		a.kept.data = append(a.kept.data, fragment...)
	} else if room := a.into.result.Stored - a.done; room > 0 {
		a.into.store(fragment[:min(len(fragment), room)], a.done)
	}
	if p.assembly.done = end; end < a.size {
		return true
	}
	if p.assembly = (assembly{}); a.into == nil {
		p.e.matcher.arrive(a.kept)
	} else {
		a.into.end(nil)
		p.repay(charge(a.size))
	}
	return true
}
