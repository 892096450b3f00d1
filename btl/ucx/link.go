//go:build ucx && cgo && linux && !portable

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
	worker   *ucp.Worker
	ep       ucp.Endpoint // 0 until a neighbour's offer has come, and again once disconnected
	instance uint64
	local    bool // the peer is on this host
	overTCP  bool
	err      error // why it failed
	neighbour
}

var (
	errPeerEnded = errors.New("the peer has ended")
	errNoNetwork = errors.New("shared memory does not reach the peer, and UCX_TLS allows one of the two ranks nothing else")
)

func (m *module) linkTo(a wire.Address) (*link, error) {
	if k := m.links[a.Instance]; k != nil {
		return k, k.err
	}
	if a.Host == m.host {
		return m.dialNeighbour(a.Instance)
	}
	k := &link{m: m, instance: a.Instance}
	if err := k.connect(m.ucp.NetworkWorker(), a.Worker); err != nil {
		return nil, err
	}
	m.links[a.Instance] = k
	return k, nil
}

func (k *link) connect(from *ucp.Worker, to []byte) error {
	if from == nil || len(to) == 0 {
		return errNoNetwork
	}
	ep, err := from.Connect(to)
	if err != nil {
		return err
	}
	k.worker, k.ep = from, ep
	k.overTCP = from.Scope == ucp.Network && k.m.ucp.OverTCP(ep)
	k.m.watcher.ring()
	return nil
}

func (k *link) ownsWorker() bool { return k.worker != nil && k.worker.Scope == ucp.Host }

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
	m.ucp.Settle()
	failed := m.failing
	m.failing = nil
	for _, k := range failed {
		k.disconnect()
	}
	m.progress() // before a new endpoint can be taken for one that these events name
	for _, k := range failed {
		// UCX waits for room in a dead peer's queue for ever, unless the worker goes too.
		if k.worker == nil || k.ownsWorker() {
			k.purge()
		}
	}
}

// disconnect cancels the link's operations. Their keys must go before the endpoint
// does, which is safe because UCX gets no turn in between.
func (k *link) disconnect() {
	m := k.m
	if k.ep == 0 {
		return
	}
	for id, p := range m.pending {
		if p.link == k {
			m.destroyKeys(&p)
			m.pending[id] = p
		}
	}
	m.ucp.Disconnect(k.ep, m.track(pending{purpose: disconnecting, link: k, parts: 1}))
	k.ep = 0
}

// purge ends all that is left of a link which is disconnected.
func (k *link) purge() {
	m, owned := k.m, k.ownsWorker()
	if owned {
		k.worker.Close()
	}
	k.hangUp()
	delete(m.links, k.instance)
	for id, p := range m.pending {
		if p.link != k {
			continue
		}
		delete(m.pending, id)
		switch {
		case p.purpose == transferring:
			p.lane.transferred(p.op, k.err)
		case p.purpose == sending && owned:
			m.ucp.Release(p.buffer)
		case p.purpose == sending:
			m.abandoned[id] = p.buffer
		}
	}
	for _, l := range m.lanes {
		if l.link == k {
			l.retire(k.err)
		}
	}
	for _, f := range k.afterPurge {
		f()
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
	keys    []ucp.Key   // of all its parts, a put's flush being the last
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
		inFlight, err := m.ucp.Send(k.ep, b, n, m.lastID+1)
		if inFlight {
			m.track(pending{purpose: sending, parts: 1, link: k, lane: l, buffer: b})
			return true
		}
		if err != nil {
			k.fail(fmt.Errorf("sending: %w", err))
		}
	}
	m.ucp.Release(b)
	return false
}

func (m *module) done(id uint64, err error) {
	p, ok := m.pending[id]
	if !ok {
		if b := m.abandoned[id]; b != nil {
			delete(m.abandoned, id)
			m.ucp.Release(b)
		}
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
		m.ucp.Release(p.buffer)
		if p.err != nil {
			p.link.fail(fmt.Errorf("sending: %w", p.err))
		}
		if p.lane != nil {
			p.lane.sent()
		}
	case transferring:
		m.destroyKeys(&p)
		p.lane.transferred(p.op, p.err)
	case disconnecting:
		if !p.link.ownsWorker() { // disconnectFailed closes a worker, when no event of it is in use
			p.link.purge()
		}
	}
}
