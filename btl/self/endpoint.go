package self

import (
	"slices"
	"sync/atomic"

	"github.com/rankwire/rankwire/btl"
)

// frameCost is charged for each frame's event, so that empty frames fill a queue too.
const frameCost = 32

type endpoint struct {
	owner  *module
	name   btl.Name     // of the peer
	far    *endpoint    // the peer's end of the lane
	ended  atomic.Bool  // Lost is posted; written under the owner's inbox lock
	queued atomic.Int64 // sent from here, and not yet delivered

	// Only the owner's engine touches the rest.
	handler btl.Handler
	waiting bool // Writable is on its way
}

func (ep *endpoint) Limits() btl.Limits { return ep.owner.limits }

func (ep *endpoint) Reserve(n int) ([]byte, error) {
	m := ep.owner
	if ep.ended.Load() {
		return nil, btl.ErrClosed
	}
	if n > m.limits.MaxPayload {
		return nil, btl.ErrTooLarge
	}
	if queued := ep.queued.Load(); queued > 0 && queued+int64(n)+frameCost > m.queueBytes {
		if !ep.waiting {
			ep.waiting = true
			ep.far.post(stalled)
		}
		return nil, btl.ErrBusy
	}
	m.staged = slices.Grow(m.staged[:0], n)[:n]
	return m.staged[:n:n], nil
}

func (ep *endpoint) Commit(flags btl.Flags) {
	staged := ep.owner.staged
	ep.queued.Add(int64(len(staged)) + frameCost)
	ep.far.owner.inbox.postBytes(event{kind: frame, ep: ep.far}, staged, flags&btl.Urgent != 0)
}

func (ep *endpoint) post(k kind) { ep.owner.inbox.post(event{kind: k, ep: ep}) }

func (ep *endpoint) handle(e event, data []byte) {
	switch e.kind {
	case frame:
		ep.far.queued.Add(-int64(len(data)) - frameCost)
		ep.handler.Frame(data)
	case stalled:
		ep.far.post(writable)
	case writable:
		ep.waiting = false
		ep.handler.Writable()
	case done:
		ep.handler.Done(e.op, nil)
	case lost:
		ep.handler.Lost(btl.ErrClosed)
	}
}

func (ep *endpoint) Close() {
	ep.owner.hub.mu.Lock()
	defer ep.owner.hub.mu.Unlock()
	ep.disconnect()
}

// disconnect ends both sides of the lane. hub.mu is held.
func (ep *endpoint) disconnect() {
	for _, end := range [...]*endpoint{ep, ep.far} {
		if end.owner.peers[end.name] == end {
			delete(end.owner.peers, end.name)
		}
		end.post(lost)
	}
}
