package pml

import (
	"errors"
	"math"
	"runtime"
	"slices"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/bulk"
)

// One-sided RDMA has no match, and no frames. One rank exposes memory and hands out its
// keys, and the others get and put there. Each access has ended when its call returns,
// so its order among messages is the caller's affair, as is doing without RDMA.

// Exposure is memory that is pinned and registered with every module that offers RDMA.
type Exposure struct {
	e       *Engine
	memory  []byte
	pinner  runtime.Pinner
	regions []exposedRegion
}

type exposedRegion struct {
	module *module
	region btl.Region
}

// Keys open an Exposure to a peer. For each module they hold its id:2, a length:2 and a key.
// Zeros may follow.
type Keys []byte

const keyHeader = 4

// of returns the key of a module, or nil.
func (k Keys) of(module uint16) []byte {
	for len(k) >= keyHeader {
		n := int(le.Uint16(k[2:]))
		if n == 0 || n > min(len(k)-keyHeader, btl.MaxKey) {
			break
		}
		if le.Uint16(k) == module {
			return k[keyHeader:][:n]
		}
		k = k[keyHeader+n:]
	}
	return nil
}

// Expose opens memory to those who learn the keys. A module that cannot register it has no key.
func (e *Engine) Expose(memory []byte) (*Exposure, Keys) {
	call := e.enter()
	defer e.leave(call)
	x := &Exposure{e: e, memory: memory}
	if len(memory) == 0 || e.phase == closed {
		return x, nil
	}
	x.pinner.Pin(&memory[0])
	e.exposures = append(e.exposures, x)
	var keys Keys
	for _, m := range e.progress.modules {
		if m.memory == nil {
			continue
		}
		if region, key, err := m.memory.Register(memory, nil); err == nil {
			x.regions = append(x.regions, exposedRegion{m, region})
			keys = append(le.AppendUint16(le.AppendUint16(keys, m.id), uint16(len(key))), key...)
		} else if call != nil {
			call.Ended(Operation{OneSided: true, Path: Path{Module: m.Name()}, RDMAErrors: 1})
		}
	}
	return x, keys
}

// Withdraw ends an exposure that no peer will use again.
func (x *Exposure) Withdraw() {
	x.e.progress.lock()
	defer x.e.progress.leave()
	x.withdraw(func(*module) bool { return true })
}

// Abandon is Withdraw while peers may still be at work, other than by shared memory if quietHere
// is set. Only a module that emulates RDMA can refuse them without harm. If they may be using
// another, the memory stays exposed until Engine.Close, and Abandon reports false.
func (x *Exposure) Abandon(quietHere bool) bool {
	x.e.progress.lock()
	defer x.e.progress.leave()
	return x.withdraw(func(m *module) bool { return m.interval == slowInterval || m.cheap && quietHere })
}

// withdraw reports whether no registration is left.
func (x *Exposure) withdraw(from func(*module) bool) bool {
	x.regions = slices.DeleteFunc(x.regions, func(r exposedRegion) bool {
		ends := r.module.memory == nil || from(r.module)
		if ends && r.module.memory != nil {
			r.module.memory.Deregister(r.region)
		}
		return ends
	})
	if len(x.regions) > 0 {
		return false
	}
	x.pinner.Unpin()
	x.e.exposures = slices.DeleteFunc(x.e.exposures, func(other *Exposure) bool { return other == x })
	return true
}

// unpinExposures is for when the modules have closed.
func (e *Engine) unpinExposures() {
	for _, x := range e.exposures {
		x.pinner.Unpin()
	}
	e.exposures = nil
}

func (e *Engine) exposes(memory []byte) bool {
	return slices.ContainsFunc(e.exposures, func(x *Exposure) bool { return bulk.Overlap(x.memory, memory) })
}

// laneFor returns a lane whose RDMA one of the keys is for, or nil.
func (p *peer) laneFor(keys Keys) *lane {
	fits := func(l *lane) bool { return l.rdma != nil && keys.of(l.module.id) != nil }
	if p.best != nil && fits(p.best) {
		return p.best
	}
	if i := slices.IndexFunc(p.lanes, fits); i >= 0 {
		return p.lanes[i]
	}
	return nil
}

// NoRDMA is larger than any access.
const NoRDMA = math.MaxInt

// LeastRDMA returns the size from which a Put or a Get is better than a message, or NoRDMA
// if no lane takes the keys. It is 0 until the rank is connected.
func (c *Comm) LeastRDMA(rank int, keys Keys) int {
	c.e.progress.lock()
	defer c.e.progress.leave()
	p := c.knownPeer(rank)
	if p == nil || p.best == nil {
		return 0
	}
	switch l := p.laneFor(keys); {
	case l == nil:
		return NoRDMA
	case l.Latency < fabricLatency:
		return 1
	default:
		return l.EagerLimit + 1 // it is emulated, and saves only the handshake of a rendezvous
	}
}

// Put writes src, which is not empty, at an offset of what a rank has exposed. If it reports
// false, any part of src may have been written, and a message will find out what is wrong.
func (c *Comm) Put(src []byte, rank int, keys Keys, offset int) bool {
	return c.access(putting, src, rank, keys, offset)
}

// Get is the reverse of Put.
func (c *Comm) Get(dst []byte, rank int, keys Keys, offset int) bool {
	return c.access(getting, dst, rank, keys, offset)
}

func (c *Comm) access(as role, data []byte, rank int, keys Keys, offset int) bool {
	e := c.e
	call := e.enter()
	defer e.leave(call)
	p := c.knownPeer(rank)
	if c.err != nil || p == nil {
		return false
	}
	l := p.laneFor(keys)
	if l == nil {
		return false
	}
	r := c.newRequest(as, &Buffer{Data: data, Elem: 1}, rank, c.key(0))
	r.peer = p
	r.begin(queued)
	r.startMoving()
	e.rendezvous.transferFor(r).rdmaBase = offset
	r.startRDMA(0, len(data), l.module.id, keys.of(l.module.id))
	_, err := r.finish(nil) //nolint:staticcheck // a module cannot give the buffer back early
	if call != nil {
		op := Operation{OneSided: true, Peer: p.name, Comm: c.id, Path: Path{Module: l.module.Name(), Method: Put}, Size: len(data)}
		if as == getting {
			op.Kind, op.Path.Method = Receiving, Get
		}
		if err != nil {
			op.Size, op.RDMAErrors = 0, 1
		}
		call.Ended(op)
	}
	return err == nil
}

var errRDMA = errors.New("RDMA failed")

func (r *request) isOneSided() bool { return r.role == putting || r.role == getting }
