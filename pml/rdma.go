package pml

import (
	"runtime"

	"github.com/rankwire/rankwire/btl"
)

// registration is a request's buffer while a peer or a device may touch it.
type registration struct {
	pinner         runtime.Pinner
	pinned         bool
	registeredWith *module
	region         btl.Region
	rdmaKey        []byte // empty unless registered
}

// plain reports whether the buffer can be the source or target of RDMA.
func (r *request) plain() bool { return r.buf.Layout == nil && !r.combines() }

func (r *request) pin() {
	if !r.pinned {
		r.pinned = true
		r.pinner.Pin(&r.buf.Data[0])
	}
}

// register opens the buffer to the peer. Where it cannot, the empty key leads to fragments.
func (r *request) register(m *module, size int) {
	if m.memory == nil || !r.plain() {
		return
	}
	r.pin()
	if region, key, err := m.memory.Register(r.buf.Data[:size], r.rdmaKey); err == nil {
		r.registeredWith, r.region, r.rdmaKey = m, region, key
	}
}

func (r *registration) deregister() {
	if r.registeredWith != nil {
		if memory := r.registeredWith.memory; memory != nil {
			memory.Deregister(r.region)
		}
		r.registeredWith, r.rdmaKey = nil, r.rdmaKey[:0]
	}
	if r.pinned {
		r.pinned = false
		r.pinner.Unpin()
	}
}

func (r *registration) moduleID() uint16 {
	if r.registeredWith == nil {
		return 0
	}
	return r.registeredWith.id
}

func (l *lane) serves(module uint16) bool { return l.rdma != nil && l.module.id == module }

// minStripe is the least that is worth a lane of its own.
const minStripe = 64 << 10

// startRDMA gets a range of a receive, or puts a range of a send, striped by
// bandwidth over the lanes of the module that made the key.
func (e *Engine) startRDMA(r *request, start, end int, module uint16, rdmaKey []byte) {
	r.rdmaStart, r.rdmaEnd, r.rdmaFailed = start, end, false
	r.rdmaOps = 1 // ours, so that the outcome is handled in one place
	var bandwidth float64
	for _, l := range r.peer.lanes {
		if l.serves(module) && r.plain() {
			bandwidth += float64(max(l.Bandwidth, 1))
		}
	}
	for _, l := range r.peer.lanes {
		if start == end || bandwidth == 0 || !l.serves(module) {
			continue
		}
		own := float64(max(l.Bandwidth, 1))
		share := max(int(float64(end-start)*own/bandwidth), minStripe)
		if end-start-share < minStripe {
			share = end - start
		}
		l.issue(r, start, start+share, rdmaKey)
		start, bandwidth = start+share, bandwidth-own
	}
	r.rdmaFailed = r.rdmaFailed || start < end
	e.rdmaDone(r, nil)
}

func (l *lane) issue(r *request, start, end int, rdmaKey []byte) {
	r.pin()
	l.peer.e.latest = l.module
	for start < end && !r.rdmaFailed {
		part := r.buf.Data[start:][:min(end-start, l.MaxRDMA)]
		var err error
		if r.role == sending {
			err = l.rdma.Put(part, rdmaKey, start, btl.Op(r.handle))
		} else {
			err = l.rdma.Get(part, rdmaKey, start, btl.Op(r.handle))
		}
		if r.rdmaFailed = err != nil; err == nil {
			r.rdmaOps++
		}
		start += len(part)
	}
}

func (e *Engine) rdmaDone(r *request, err error) {
	r.rdmaFailed = r.rdmaFailed || err != nil
	if r.rdmaOps--; r.rdmaOps > 0 {
		return
	}
	p, n := r.peer, r.rdmaEnd-r.rdmaStart
	switch {
	case p.lost:
		e.endTransfer(r, p.err)
	case r.role == sending && r.rdmaFailed:
		p.stream(r, r.rdmaStart, r.rdmaEnd)
	case r.role == sending:
		p.send(control{kind: kindWrote, receiver: r.remote, length: uint64(n)})
		e.partSent(r)
	case r.rdmaFailed:
		r.ask(r.rdmaStart, r.rdmaEnd, true, nil)
	default:
		r.ask(0, 0, true, nil)
		e.stored(r, n)
	}
}
