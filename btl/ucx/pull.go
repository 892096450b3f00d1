//go:build ucx && cgo && linux && !portable

package ucx

import (
	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/ucx/internal/ucp"
	"github.com/rankwire/rankwire/btl/ucx/internal/wire"
)

// Within a host, an old UCX emulates a get with two copies, though its own rendezvous
// takes one. So there a large Get has the target send the data by rendezvous.

// minPull is worth the extra messages.
const minPull = 32 << 10

func (l *lane) pull(dst []byte, address uint64, op btl.Op) {
	name := l.m.track(pending{purpose: transferring, parts: 1, link: l.link, lane: l, op: op, into: dst})
	l.signal(wire.Pull, name, address, uint64(len(dst)))
}

// onPull trusts the address, as UCX's emulation would.
func (l *lane) onPull(name, address, size uint64) {
	if m, k := l.m, l.link; l.deaf {
		l.signal(wire.Refusal, name) // the engine has taken its buffers back
	} else if k.err == nil {
		scratch := m.ucp.Buffer()
		m.ucp.SendRTS(k.ep, scratch, name, address, size, m.track(pending{purpose: sending, parts: 1, link: k, buffer: scratch}))
	}
}

func (m *module) refused(name uint64) {
	if m.pending[name].into != nil {
		m.done(name, btl.ErrClosed)
	}
}

// onRTS leaves the pull of a failed link for purge to end.
func (m *module) onRTS(rts *ucp.Event) {
	p := m.pending[rts.ID]
	if p.into == nil || p.link.err != nil {
		return
	}
	if !m.ucp.Fetch(rts, p.into) {
		p.lane.reject()
	}
	p.into = nil
	m.pending[rts.ID] = p
}
