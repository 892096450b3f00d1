// Package self is the in-process module. It carries a rank's messages to itself,
// and connects ranks that are goroutines of one process. It uses only heap memory
// and package sync, so it is portable and the race detector sees all of it.
package self

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/rankwire/rankwire/btl"
)

// Hub connects the modules that it opens. The zero value is ready for use.
type Hub struct {
	// Only tests set these two. Zero stands for the default.
	ownLimits  btl.Limits
	queueBytes int // bounds what is sent and not yet polled, though one frame always fits

	mu      sync.Mutex // taken before any inbox's lock
	address string
	modules map[btl.Name]*module
}

// Open returns a module that reaches the hub's open modules, itself included.
func (h *Hub) Open(cfg btl.Config) btl.Module {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.modules == nil {
		h.address, h.modules = rand.Text(), map[btl.Name]*module{}
	}
	m := &module{
		hub:        h,
		cfg:        cfg,
		limits:     h.limits(),
		queueBytes: int64(cmp.Or(h.queueBytes, 256<<10)),
		inbox:      inbox{wake: cfg.Wake},
		peers:      map[btl.Name]*endpoint{},
		refused:    map[btl.Name]error{},
	}
	h.modules[cfg.Self] = m
	return m
}

func (h *Hub) limits() btl.Limits {
	limits := cmp.Or(h.ownLimits, btl.Limits{
		MaxPayload: 64 << 10,
		EagerLimit: 32 << 10,
		MaxRDMA:    1 << 30,
		Latency:    50 * time.Nanosecond,
		Bandwidth:  20e9,
	})
	limits.MaxPayload = max(limits.MaxPayload, btl.MinPayload)
	return limits
}

type module struct {
	hub        *Hub
	cfg        btl.Config
	limits     btl.Limits
	queueBytes int64
	inbox      inbox
	memory
	peers map[btl.Name]*endpoint // under hub.mu

	// Only the engine's own calls touch the rest.
	refused map[btl.Name]error // dials whose failure is not yet reported
	staged  []byte             // the frame between Reserve and Commit
	closed  bool
}

func (m *module) Name() string          { return "self" }
func (m *module) Address() []byte       { return []byte(m.hub.address) }
func (m *module) Arm(on btl.Alert) bool { return m.inbox.arm(on) }
func (m *module) Disarm()               { m.inbox.disarm() }

func (m *module) Dial(peer btl.Name, address []byte) error {
	if m.closed {
		return btl.ErrClosed
	}
	if string(address) != m.hub.address {
		return btl.ErrUnreachable
	}
	m.hub.mu.Lock()
	defer m.hub.mu.Unlock()
	if m.peers[peer] != nil || m.refused[peer] != nil {
		return nil
	}
	switch target := m.hub.modules[peer]; {
	case peer == m.cfg.Self:
		m.connect(m)
	case target == nil:
		m.refuse(peer, "is not open in this process")
	case !m.sharesSecret(target):
		m.refuse(peer, "does not share this rank's secret")
	default:
		m.connect(target)
	}
	return nil
}

func (m *module) sharesSecret(target *module) bool {
	ours, theirs := m.cfg.Secret(target.cfg.Self.Job), target.cfg.Secret(m.cfg.Self.Job)
	return ours != nil && theirs != nil && bytes.Equal(ours, theirs)
}

func (m *module) refuse(peer btl.Name, why string) {
	m.refused[peer] = fmt.Errorf("%w: %v %s", btl.ErrUnreachable, peer, why)
	m.inbox.post(event{kind: unreachable, ep: &endpoint{name: peer}})
}

// connect makes both ends of a lane, which are one if target is m. hub.mu is held.
func (m *module) connect(target *module) {
	near := &endpoint{owner: m, name: target.cfg.Self}
	near.far = near
	m.peers[near.name] = near
	if target == m {
		m.inbox.post(event{kind: connected, ep: near})
		return
	}
	near.far = &endpoint{owner: target, name: m.cfg.Self, far: near}
	target.peers[m.cfg.Self] = near.far
	// Our event goes first, since the target may send as soon as it has its own.
	m.inbox.post(event{kind: connected, ep: near})
	target.inbox.post(event{kind: connected, ep: near.far})
	target.cfg.Wake()
}

func (m *module) Poll(sink btl.Sink) bool {
	if !m.inbox.pending.Load() {
		return false
	}
	m.deliver(sink)
	return true
}

// deliver runs the events posted so far. Those that callbacks post wait for the
// next call. The sink is nil when the module closes.
func (m *module) deliver(sink btl.Sink) {
	events, data := m.inbox.take()
	for _, e := range events {
		switch {
		case e.kind == connected && sink != nil:
			e.ep.handler = sink.Connected(e.ep.name, e.ep)
		case e.kind == unreachable && sink != nil:
			err := m.refused[e.ep.name]
			delete(m.refused, e.ep.name)
			sink.Unreachable(e.ep.name, err)
		case e.ep.handler != nil:
			e.ep.handle(e, data[:e.size:e.size])
		}
		data = data[e.size:]
	}
	clear(events)
}

func (m *module) Close() error {
	if m.closed {
		return nil
	}
	m.closed = true
	m.hub.mu.Lock()
	if m.hub.modules[m.cfg.Self] == m {
		delete(m.hub.modules, m.cfg.Self)
	}
	for _, ep := range m.peers {
		ep.disconnect()
	}
	m.hub.mu.Unlock()
	m.deregisterAll()
	m.inbox.disarm()
	m.deliver(nil)
	return nil
}
