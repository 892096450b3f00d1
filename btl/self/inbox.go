package self

import (
	"sync"
	"sync/atomic"

	"github.com/rankwire/rankwire/btl"
)

type kind uint8

const (
	frame kind = iota
	connected
	unreachable
	stalled // the peer met ErrBusy, after the frames that precede this event
	writable
	done
	lost
)

type event struct {
	ep   *endpoint // the receiving end
	op   btl.Op
	size int // of the event's share of batch.data
	kind kind
}

type batch struct {
	events []event
	data   []byte
}

// inbox holds, in order, everything that a module has yet to tell its engine. All
// peers share it, so its memory follows the traffic and not the number of peers.
type inbox struct {
	pending atomic.Bool // filling has events; written under mu
	wake    func()

	mu      sync.Mutex
	filling batch
	taken   batch // lent to the owner until its next take
	urgent  bool  // filling has an urgent event
	armed   btl.Alert
}

// post queues an urgent event that has no bytes.
func (in *inbox) post(e event) bool { return in.postBytes(e, nil, true) }

// postBytes queues an event and a copy of data. It reports false, and does
// nothing, if the endpoint has had its last event.
func (in *inbox) postBytes(e event, data []byte, urgent bool) bool {
	in.mu.Lock()
	if e.ep.ended.Load() {
		in.mu.Unlock()
		return false
	}
	if e.kind == lost {
		e.ep.ended.Store(true)
	}
	if len(in.filling.events) == 0 {
		in.pending.Store(true)
	}
	e.size = len(data)
	in.filling.events = append(in.filling.events, e)
	in.filling.data = append(in.filling.data, data...)
	in.urgent = in.urgent || urgent
	wake := in.has(in.armed)
	if wake {
		in.armed = 0
	}
	in.mu.Unlock()
	if wake {
		in.wake()
	}
	return true
}

// take empties the inbox. The results are valid until the next take.
func (in *inbox) take() ([]event, []byte) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.taken, in.filling = in.filling, batch{in.taken.events[:0], in.taken.data[:0]}
	in.urgent = false
	in.pending.Store(false)
	return in.taken.events, in.taken.data
}

// has reports whether there is work of the given kind. mu is held.
func (in *inbox) has(on btl.Alert) bool {
	return on == btl.OnUrgent && in.urgent || on == btl.OnAny && len(in.filling.events) > 0
}

func (in *inbox) arm(on btl.Alert) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.has(on) {
		return false
	}
	in.armed = on
	return true
}

func (in *inbox) disarm() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.armed = 0
}
