//go:build ucx && cgo && linux && !portable

package ucx

import (
	"cmp"
	"errors"
	"math/rand/v2"

	"github.com/rankwire/rankwire/btl/ucx/internal/wire"
)

// Two modules of a host each start a worker for the other alone, so that a rank which
// dies in mid-write blocks only a queue that ends with it. Each sends an offer with that
// worker's address over a lifeline. If both dial at once, the link has two lifelines with
// the same offers. If either side has no such worker, both use the network.

// neighbour is the part of a link that only those within a host have.
type neighbour struct {
	mine       wire.Offer
	theirs     uint64 // the Link of the peer's offer, once that has come
	noWorker   error  // why there is none of its own, though UCX has shared memory
	sockets    []int  // its lifelines
	afterOffer []func()
	afterPurge []func()
}

func (k *link) awaitsOffer() bool { return k.local && k.theirs == 0 && k.err == nil }

func (m *module) dialNeighbour(instance uint64) (*link, error) {
	fd, err := m.dialLifeline(instance)
	if err != nil {
		return nil, err
	}
	k := m.newNeighbour(instance, sameUser(fd))
	k.offerOn(fd)
	return k, k.err
}

func (m *module) newNeighbour(instance uint64, sharesMemory bool) *link {
	k := &link{m: m, instance: instance, local: true}
	if sharesMemory && m.ucp.HostTransport() != "" {
		k.worker, k.noWorker = m.ucp.NewHostWorker()
	}
	k.mine = wire.Offer{
		Sender: m.address, Link: rand.Uint64() | 1, Worker: k.worker.Address(),
		Domain: hash(le.AppendUint64([]byte(m.ucp.HostTransport()), m.domain)),
	}
	m.links[instance] = k
	if !m.pins { // a device's pages cannot move
		m.huge.Enable()
	}
	m.watcher.ring()
	return k
}

func (k *link) offerOn(fd int) {
	k.m.lifelines[fd], k.sockets = k, append(k.sockets, fd)
	if err := sendOffer(fd, k.mine); err != nil {
		k.fail(err)
	}
}

// offered reports false if the offer must stay in the lifeline, to be read again or never.
func (m *module) offered(fd int, o wire.Offer) bool {
	instance, k := o.Sender.Instance, m.lifelines[fd]
	if k == nil {
		switch k = m.links[instance]; {
		case m.closing:
			return false
		case k == nil:
			k = m.newNeighbour(instance, sameUser(fd))
		case !k.awaitsOffer() && (k.err != nil || k.theirs != o.Link):
			k.fail(errors.New("the peer has connected anew"))
			k.afterPurge = append(k.afterPurge, func() { m.readLifeline(fd) })
			return false
		}
		k.offerOn(fd)
	}
	if k.awaitsOffer() {
		k.take(o)
	}
	return true
}

func (k *link) take(o wire.Offer) {
	k.theirs = o.Link | 1
	var err error
	if k.ownsWorker() && len(o.Worker) > 0 && o.Domain == k.mine.Domain {
		err = k.connect(k.worker, o.Worker)
	} else {
		if k.ownsWorker() {
			k.worker.Close()
			k.worker = nil
		}
		err = k.connect(k.m.ucp.NetworkWorker(), o.Sender.Worker)
	}
	if err != nil {
		k.fail(cmp.Or(k.noWorker, err))
	}
	for _, f := range k.afterOffer {
		f()
	}
	k.afterOffer = nil
}

func (k *link) hangUp() {
	for _, fd := range k.sockets {
		k.m.dropLifeline(fd)
	}
	k.sockets = nil
}
