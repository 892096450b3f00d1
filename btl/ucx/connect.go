//go:build ucx && cgo && linux && !portable

package ucx

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/ucx/internal/wire"
)

// The dialler sends a hello, and gets a welcome or a refusal. Both of the first two
// prove the secret and name the sender's end of the lane, so ranks that dial each
// other take the other's hello for a welcome.

func (m *module) Dial(peer btl.Name, address []byte) error {
	if m.byName[peer] != nil {
		return nil
	}
	if err := m.dial(peer, address); err != nil {
		return unreachable(err)
	}
	return nil
}

func unreachable(why error) error { return fmt.Errorf("ucx: %w: %w", btl.ErrUnreachable, why) }

func (m *module) dial(peer btl.Name, address []byte) error {
	a, err := wire.ParseAddress(address)
	secret := m.cfg.Secret(peer.Job)
	switch {
	case err != nil:
		return err
	case m.closing:
		return btl.ErrClosed
	case len(secret) == 0:
		return wire.WrongSecret
	}
	k, err := m.linkTo(a)
	if err != nil {
		return err
	}
	l := m.newLane(peer, k)
	k.greet(wire.GreetingHead{Verdict: wire.Hello, To: peer, FromLane: l.id}, secret)
	l.after(m.dialTime, func() { l.retire(fmt.Errorf("no answer in %v", m.dialTime)) })
	return nil
}

func (m *module) newLane(peer btl.Name, k *link) *lane {
	l := &lane{m: m, link: k, peer: peer}
	for l.id == 0 || m.lanes[l.id] != nil {
		l.id = rand.Uint32() // packets for an earlier lane must not find this one
	}
	m.lanes[l.id], m.byName[peer] = l, l
	return l
}

// after has Poll run f in a while, unless the lane's timer is stopped first.
func (l *lane) after(wait time.Duration, f func()) {
	var timer *time.Timer
	timer = time.AfterFunc(wait, func() {
		l.m.later(func() {
			if l.timer == timer {
				f()
			}
		})
	})
	l.timer = timer
}

func (l *lane) stopTimer() {
	if l.timer != nil {
		l.timer.Stop()
		l.timer = nil
	}
}

func (k *link) greet(h wire.GreetingHead, secret []byte) {
	if k.awaitsOffer() {
		k.afterOffer = append(k.afterOffer, func() { k.greet(h, secret) })
		return
	}
	h.From, h.ToInstance = k.m.cfg.Self, k.instance
	b := k.m.ucp.Buffer()
	k.send(b, copy(b[:], h.Encode(k.m.address, secret)), nil)
}

// refuse signs with no secret, so a stranger gets nothing from which to guess it.
func (m *module) refuse(g *wire.Greeting, why wire.Verdict) {
	if k, err := m.linkTo(g.Sender); err == nil {
		k.greet(wire.GreetingHead{Verdict: why, To: g.From, ToLane: g.FromLane}, nil)
	}
}

func (m *module) greeted(packet []byte) {
	g, err := wire.ParseGreeting(packet)
	if err != nil {
		return
	}
	if k := m.links[g.Sender.Instance]; k != nil && k.awaitsOffer() {
		packet = bytes.Clone(packet)
		k.afterOffer = append(k.afterOffer, func() { m.greeted(packet) })
		return
	}
	if g.Verdict > wire.Welcome {
		if l := m.lanes[g.ToLane]; l != nil && l.handler == nil {
			l.retire(g.Verdict)
		} else if l != nil {
			l.link.fail(g.Verdict)
		}
		return
	}
	l, secret := m.byName[g.From], m.cfg.Secret(g.From.Job)
	dialling := l != nil && l.handler == nil && l.link.instance == g.Sender.Instance
	switch {
	case m.closing:
		// The peer learns of that from its link.
	case g.To != m.cfg.Self || g.ToInstance != m.address.Instance:
		m.refuse(&g, wire.WrongRank)
	case !g.ProvenBy(secret):
		m.refuse(&g, wire.WrongSecret)
	case dialling && (g.Verdict == wire.Hello || g.ToLane == l.id):
		l.establish(g.FromLane)
	case g.Verdict == wire.Welcome:
		m.refuse(&g, wire.TooLate)
	case l == nil:
		_ = m.accept(&g, secret) // with no way back, the dialler can only time out
	case l.handler == nil:
		l.forget() // we dialled an earlier holder of the name, and this lane ends that dial
		if err := m.accept(&g, secret); err != nil {
			m.sink.Unreachable(g.From, unreachable(err))
		}
	default:
		l.successor = bytes.Clone(packet)
		l.leave(errors.New("the peer has connected anew"))
	}
}

func (m *module) accept(g *wire.Greeting, secret []byte) error {
	k, err := m.linkTo(g.Sender)
	if err != nil {
		return err
	}
	if k.awaitsOffer() {
		return errPeerEnded // a neighbour greets only over a link, so this hello's has ended
	}
	l := m.newLane(g.From, k)
	k.greet(wire.GreetingHead{Verdict: wire.Welcome, To: g.From, FromLane: l.id, ToLane: g.FromLane}, secret)
	l.establish(g.FromLane)
	return nil
}

func (l *lane) establish(remote uint32) {
	l.stopTimer()
	l.remote = remote
	l.handler = l.m.sink.Connected(l.peer, l)
	l.catchUp()
}

// A lane ends when each side has sent a bye, after its last transfer, and has been
// told that it was heard. By then all frames have arrived, and neither side will
// touch the other's memory again.

func (l *lane) Close() {
	l.deaf = true
	if l.err == nil {
		// The engine reuses its buffers at once. Where UCX emulates RDMA, what a dead
		// peer left in the queues must reach them before that.
		l.m.ucp.Settle()
		l.m.watcher.ring()
		l.leave(btl.ErrClosed)
	}
}

func (l *lane) leave(why error) {
	if l.err != nil {
		return
	}
	l.err = why
	l.after(l.m.closeTime, func() { l.link.fail(fmt.Errorf("no answer to a bye in %v", l.m.closeTime)) })
	l.send()
	l.sayBye()
}

func (l *lane) sayBye() {
	if l.err != nil && l.transfers == 0 && !l.saidBye {
		l.saidBye = true
		l.signal(wire.Bye)
	}
}

func (l *lane) forget() {
	m := l.m
	l.stopTimer()
	delete(m.lanes, l.id)
	delete(m.byName, l.peer)
	if m.latest == l {
		m.latest = nil
	}
	l.err, l.early = cmp.Or(l.err, btl.ErrClosed), nil
	l.send() // only a failed link leaves a packet here, and this frees it
}

// retire reports a lane's last event.
func (l *lane) retire(why error) {
	why = cmp.Or(l.err, why)
	l.forget()
	if l.handler == nil {
		l.m.sink.Unreachable(l.peer, unreachable(why))
		return
	}
	l.handler.Lost(fmt.Errorf("ucx: %w", why))
	if l.successor != nil {
		l.m.greeted(l.successor)
	}
}
