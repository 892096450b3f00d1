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
func (r *request) plain() bool { return r.buf.Layout == nil && r.combine == nil }

func (t *transfer) registered() *registration {
	if t.lasting != nil {
		return t.lasting
	}
	return &t.own
}

func (r *request) pin() {
	if t := r.transfer.registered(); !t.pinned {
		t.pinned = true
		t.pinner.Pin(&r.buf.Data[0])
	}
}

// register opens the buffer to the peer. Where it cannot, the empty key leads to fragments.
func (r *request) register(m *module, size int) {
	if m.memory == nil || !r.plain() || r.transfer.unregistrable {
		return
	}
	t := r.transfer
	if t.lasting = r.lastingRegistration(); t.lasting != nil && t.lasting.registeredWith == m {
		return
	} else if t.lasting != nil {
		t.lasting.deregister()
	}
	r.pin()
	own := t.registered()
	region, key, err := m.memory.Register(r.buf.Data[:size], own.rdmaKey)
	if t.unregistrable = err != nil; err == nil {
		own.registeredWith, own.region, own.rdmaKey = m, region, key
	}
	r.observeRDMA(err)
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
func (r *request) startRDMA(start, end int, module uint16, rdmaKey []byte) {
	t := r.transfer
	t.rdmaStart, t.rdmaEnd, t.rdmaFailed = start, end, false
	t.rdmaOps = 1 // ours, so that the outcome is handled in one place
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
	t.rdmaFailed = t.rdmaFailed || start < end
	r.rdmaDone(nil)
}

func (l *lane) issue(r *request, start, end int, rdmaKey []byte) {
	r.pin()
	l.peer.e.progress.latest = l.module
	for t := r.transfer; start < end && !t.rdmaFailed; {
		part := r.buf.Data[start:][:min(end-start, l.MaxRDMA)]
		var err error
		if r.role == sending || r.role == putting {
			err = l.rdma.Put(part, rdmaKey, t.rdmaBase+start, btl.Op(r.handle))
		} else {
			err = l.rdma.Get(part, rdmaKey, t.rdmaBase+start, btl.Op(r.handle))
		}
		if t.rdmaFailed = err != nil; err == nil {
			t.rdmaOps++
		}
		r.observeRDMA(err)
		start += len(part)
	}
}

func (r *request) rdmaDone(err error) {
	p, t := r.peer, r.transfer
	t.rdmaFailed = t.rdmaFailed || err != nil
	r.observeRDMA(err)
	if t.rdmaOps--; t.rdmaOps > 0 {
		return
	}
	switch n := t.rdmaEnd - t.rdmaStart; {
	case p.lost:
		r.end(p.err)
	case r.isOneSided() && t.rdmaFailed:
		r.end(errRDMA)
	case r.isOneSided():
		r.end(nil)
	case r.role == sending && t.rdmaFailed:
		r.stream(t.rdmaStart, t.rdmaEnd)
	case r.role == sending:
		p.send(control{kind: kindPutFIN, receiver: t.remote, length: uint64(n)})
		r.partSent()
	case t.rdmaFailed:
		r.clearToSend(t.rdmaStart, t.rdmaEnd, true, nil)
	default:
		r.clearToSend(0, 0, true, nil)
		r.stored(n)
	}
}
