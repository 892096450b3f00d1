//go:build ucx && cgo && linux

package ucx

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/ucx/internal/ucp"
	"github.com/rankwire/rankwire/btl/ucx/internal/wire"
)

// link is the UCX endpoint to another module. It outlives its lanes, because UCX
// pairs the endpoints of two workers by counting them: if one side alone made a
// second, the two would disagree from then on.
type link struct {
	m        *module
	ep       ucp.Endpoint
	instance uint64
	local    bool // the peer is on this host
	lifeline int
	err      error // why it failed
}

var errPeerEnded = errors.New("the peer has ended")

func (m *module) linkTo(a wire.Address) (*link, error) {
	if k := m.links[a.Instance]; k != nil {
		return k, k.err
	}
	k := &link{m: m, instance: a.Instance, local: a.Host == m.host, lifeline: noLifeline}
	var err error
	if k.local {
		if k.lifeline, err = m.watcher.follow(a.Instance); err != nil {
			return nil, err
		}
	}
	if k.ep, err = m.worker.Connect(a.Worker); err != nil {
		m.watcher.unfollow(k.lifeline)
		return nil, err
	}
	m.links[a.Instance] = k
	if k.local && !m.pins { // a device's pages cannot move
		m.huge.Enable()
	}
	m.watcher.ring()
	return k, nil
}

// peerEnded is called by the watcher's goroutine.
func (m *module) peerEnded(instance uint64) {
	m.later(func() {
		if k := m.links[instance]; k != nil {
			k.fail(errPeerEnded)
		}
	})
}

func (m *module) broken(ep ucp.Endpoint, err error) {
	for _, k := range m.links {
		if k.ep == ep {
			k.fail(err)
		}
	}
}

// fail stops new work at once. Poll does the rest.
func (k *link) fail(err error) {
	if k.err == nil {
		k.err = err
		k.m.failing = append(k.m.failing, k)
		k.m.watcher.ring()
	}
}

func (m *module) disconnectFailed() {
	if len(m.failing) == 0 {
		return
	}
	// What a peer sent before it died comes first.
	m.worker.Settle()
	failed := m.failing
	m.failing = nil
	for _, k := range failed {
		m.watcher.unfollow(k.lifeline)
		m.worker.Disconnect(k.ep, m.track(pending{purpose: disconnecting, link: k, parts: 1}))
		k.ep = 0
	}
	m.progress() // before a new endpoint can be taken for one that these events name
}

// purge ends all that is left of a link which UCX has released.
func (k *link) purge() {
	m := k.m
	delete(m.links, k.instance)
	for id, p := range m.pending {
		if p.link == k {
			delete(m.pending, id)
			if p.purpose == transferring {
				p.lane.transferred(p.op, k.err)
			}
		}
	}
	for _, l := range m.lanes {
		if l.link == k {
			l.retire(k.err)
		}
	}
}

type purpose uint8

const (
	sending purpose = iota
	transferring
	flushing
	disconnecting
)

// pending is work that UCX has yet to end.
type pending struct {
	purpose purpose
	parts   int // the Done events still to come
	err     error
	link    *link
	lane    *lane       // nil for a greeting
	buffer  *ucp.Buffer // when sending
	op      btl.Op      // when transferring
	into    []byte      // of a pull that has yet to be answered
}

// track returns the id to give UCX.
func (m *module) track(p pending) uint64 {
	m.lastID++
	m.pending[m.lastID] = p
	m.watcher.ring() // UCX needs polls to finish, and its event descriptor does not ask for all
	return m.lastID
}

// send takes over b, and reports whether l.sent will be called for it.
func (k *link) send(b *ucp.Buffer, n int, l *lane) bool {
	m := k.m
	if k.err == nil {
		inFlight, err := m.worker.Send(k.ep, b, n, m.lastID+1)
		if inFlight {
			m.track(pending{purpose: sending, parts: 1, link: k, lane: l, buffer: b})
			return true
		}
		if err != nil {
			k.fail(fmt.Errorf("sending: %w", err))
		}
	}
	m.worker.Release(b)
	return false
}

func (m *module) done(id uint64, err error) {
	p, ok := m.pending[id]
	if !ok {
		return // its link is purged
	}
	p.err = cmp.Or(p.err, err)
	if p.parts--; p.parts > 0 {
		m.pending[id] = p
		return
	}
	delete(m.pending, id)
	switch p.purpose {
	case sending:
		m.worker.Release(p.buffer)
		if p.err != nil {
			p.link.fail(fmt.Errorf("sending: %w", p.err))
		}
		if p.lane != nil {
			p.lane.sent()
		}
	case transferring:
		p.lane.transferred(p.op, p.err)
	case disconnecting:
		p.link.purge()
	}
}
