package pml

import "github.com/rankwire/rankwire/btl"

// An eager message that takes several frames. If its receive is posted, each frame is
// stored as it comes, so the receiver copies one out while the sender copies the next in.

// assembly is the long message that is coming from a peer.
type assembly struct {
	into       *request // if it has been matched
	kept       *message // if not
	size, done int
}

// writeLong reports whether the last frame has left.
func (p *peer) writeLong(r *request) bool {
	size := r.result.Stored
	for r.written < size {
		k := kindMore
		if r.state == queued {
			k = kindLong
		}
		header := k.headerSize()
		n := min(size-r.written, p.fragmentSize(size))
		frame := p.reserve(k, header+n)
		if frame == nil {
			return false
		}
		if k == kindLong {
			putEnvelope(frame, r.node.key, r.buf.Type)
			le.PutUint64(frame[eagerSize:], uint64(size))
			p.credit -= charge(size)
			p.e.startMoving(r)
		}
		r.buf.pack(frame[header:], r.written)
		if r.written += n; r.written < size {
			p.commit(frame, btl.Batch)
		} else {
			p.commit(frame, r.commitFlags())
		}
	}
	p.e.endTransfer(r, nil)
	return true
}

func (p *peer) onLong(frame []byte) bool {
	var env envelope
	e, size := p.e, le.Uint64(frame[eagerSize:])
	if !readEnvelope(&env, frame) || p.long != (assembly{}) || size == 0 || size > uint64(e.cfg.Credit) {
		return false
	}
	env.size = int(size)
	p.long.size = env.size
	if r := e.posted.find(env.key); r != nil && !r.outgrownBy(&env) {
		e.posted.remove(r)
		r.admit(&env)
		r.peer, p.long.into = p, r
		e.startMoving(r)
	} else {
		p.long.kept = e.unexpected.newMessage(env, p, env.size)
	}
	return p.onMore(frame[longSize:])
}

func (p *peer) onMore(part []byte) bool {
	e, a := p.e, p.long
	end := a.done + len(part)
	if a.size == 0 || end > a.size || end < a.size && end%fragmentAlign != 0 {
		return false
	}
	if a.into == nil {
		a.kept.data = append(a.kept.data, part...)
	} else if room := a.into.result.Stored - a.done; room > 0 {
		a.into.store(part[:min(len(part), room)], a.done)
	}
	if p.long.done = end; end < a.size {
		return true
	}
	if p.long = (assembly{}); a.into == nil {
		e.place(e.posted.take(a.kept.key), a.kept)
	} else {
		e.end(a.into, nil)
		p.repay(charge(a.size))
	}
	return true
}
