package pml_test

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/rankwire/rankwire/btl"
)

// network is the character of the simulated transport.
type network struct {
	lanes    []btl.Limits // between every two ranks
	capacity int          // bytes in flight on a lane, though one frame always fits
	maxDelay int
	flaky    int // the percentage of registrations and RDMA operations that fail
}

func (w *world) later() int { return w.now + w.IntN(w.maxDelay+1) }

func (w *world) fails() bool {
	fails := w.IntN(100) < w.flaky
	if fails {
		w.faults++
	}
	return fails
}

type event struct {
	due int
	run func()
}

func (r *rank) post(due int, run func()) {
	r.inbox = append(r.inbox, event{due, run})
	if r.asleep && !r.dead {
		r.asleep = false
		r.w.awake = append(r.w.awake, r)
	}
}

type module struct {
	r          *rank
	sink       btl.Sink
	inbox      []event
	links      map[int][]*endpoint
	regions    map[uint64][]byte
	lastRegion uint64
}

func (*module) Name() string       { return "sim" }
func (*module) Address() []byte    { return nil }
func (*module) Arm(btl.Alert) bool { return false }
func (*module) Disarm()            {}
func (*module) Close() error       { return nil }

func (m *module) Poll(sink btl.Sink) bool {
	r := m.r
	if !r.yield(struct{}{}) {
		panic(killed{})
	}
	m.sink = sink
	var due []event
	m.inbox = slices.DeleteFunc(m.inbox, func(e event) bool {
		if e.due <= r.w.now {
			due = append(due, e)
		}
		return e.due <= r.w.now
	})
	r.quiet++
	for _, e := range due {
		r.quiet = 0
		e.run()
	}
	return len(due) > 0
}

func (m *module) Dial(peer btl.Name, _ []byte) error {
	r, w := m.r, m.r.w
	other := w.ranks[peer.Rank]
	switch {
	case m.links[other.id] != nil:
		return nil
	case other.dead:
		r.post(w.later(), func() { m.sink.Unreachable(peer, btl.ErrUnreachable) })
		return nil
	}
	for _, limits := range w.lanes {
		near := r.attach(other, limits)
		if near.far = near; other != r {
			near.far = other.attach(r, limits)
			near.far.far = near
		}
	}
	return nil
}

func (r *rank) attach(peer *rank, limits btl.Limits) *endpoint {
	ep := &endpoint{owner: r, limits: limits}
	r.links[peer.id] = append(r.links[peer.id], ep)
	ep.post(func() { ep.handler = r.sink.Connected(r.w.names[peer.id], ep) })
	return ep
}

func (m *module) Register(buf, key []byte) (btl.Region, []byte, error) {
	if m.r.w.fails() {
		return 0, nil, errors.New("out of locked memory")
	}
	m.lastRegion++
	m.regions[m.lastRegion] = buf
	return btl.Region(m.lastRegion), binary.LittleEndian.AppendUint64(key, m.lastRegion), nil
}

func (m *module) Deregister(region btl.Region) {
	if m.regions[uint64(region)] == nil {
		m.r.w.failf("rank %d released region %d twice", m.r.id, region)
	}
	delete(m.regions, uint64(region))
}

type endpoint struct {
	owner   *rank
	far     *endpoint
	limits  btl.Limits
	handler btl.Handler

	due      int // of its latest event, so that they stay in order
	reserved []byte
	inFlight int
	busy     bool
	ops      []*btl.Op

	severed bool // nothing more gets to this side
	closed  bool
	ended   bool
}

func (ep *endpoint) post(run func()) {
	ep.due = max(ep.due, ep.owner.w.later())
	ep.owner.post(ep.due, func() {
		if !ep.ended {
			run()
		}
	})
}

func (ep *endpoint) Limits() btl.Limits { return ep.limits }

func (ep *endpoint) Reserve(n int) ([]byte, error) {
	switch w := ep.owner.w; {
	case n > ep.limits.MaxPayload:
		w.failf("rank %d reserved a frame of %d bytes, over the limit of %d", ep.owner.id, n, ep.limits.MaxPayload)
		return nil, btl.ErrTooLarge
	case ep.closed:
		return nil, btl.ErrClosed
	case ep.inFlight > 0 && ep.inFlight+n > w.capacity:
		ep.busy = true
		return nil, btl.ErrBusy
	}
	ep.reserved = make([]byte, n)
	return ep.reserved, nil
}

func (ep *endpoint) Commit(btl.Flags) {
	w, frame, far := ep.owner.w, ep.reserved, ep.far
	ep.owner.frames++
	ep.owner.bytes += len(frame)
	w.trail = w.trail*31 + uint64(w.now+len(frame))
	ep.owner.quiet = 0
	ep.inFlight += len(frame)
	far.post(func() {
		if far.severed || far.closed {
			return
		}
		far.handler.Frame(frame)
		clear(frame) // it was only borrowed
		if ep.inFlight -= len(frame); ep.busy {
			ep.busy = false
			ep.post(func() { ep.handler.Writable() })
		}
	})
}

func (ep *endpoint) Close() {
	if ep.closed {
		return
	}
	ep.closed = true
	for _, side := range []*endpoint{ep, ep.far} {
		side.post(func() { side.end(btl.ErrClosed) })
	}
}

func (ep *endpoint) end(why error) {
	ep.closed, ep.ended = true, true
	for _, op := range ep.ops {
		ep.handler.Done(*op, btl.ErrClosed)
	}
	ep.handler.Lost(why)
}

func (ep *endpoint) Get(dst, key []byte, offset int, op btl.Op) error {
	return ep.transfer(len(dst), key, offset, op, func(remote []byte) { copy(dst, remote) })
}

func (ep *endpoint) Put(src, key []byte, offset int, op btl.Op) error {
	return ep.transfer(len(src), key, offset, op, func(remote []byte) { copy(remote, src) })
}

func (ep *endpoint) transfer(n int, key []byte, offset int, op btl.Op, move func(remote []byte)) error {
	if ep.closed {
		return btl.ErrClosed
	}
	w, target, id := ep.owner.w, ep.far.owner, binary.LittleEndian.Uint64(key)
	ep.ops = append(ep.ops, &op)
	ep.post(func() {
		if ep.severed || ep.closed || target.dead {
			return // it ends with the lane
		}
		ep.ops = slices.DeleteFunc(ep.ops, func(other *btl.Op) bool { return other == &op })
		switch region := target.regions[id]; {
		case n > ep.limits.MaxRDMA || offset+n > len(region):
			w.failf("rank %d reached for %d bytes at %d of a region of %d", ep.owner.id, n, offset, len(region))
		case w.fails():
			move(region[offset:][:n/2])
			ep.handler.Done(op, errors.New("the device failed"))
		default:
			move(region[offset:][:n])
			ep.handler.Done(op, nil)
		}
	})
	return nil
}
