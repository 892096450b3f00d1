package pml

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/fifo"
)

// lane is one endpoint to a peer, and the handler of its events.
type lane struct {
	btl.Limits
	ep     btl.Endpoint
	rdma   btl.RDMA // nil if this side cannot start RDMA
	module *module
	peer   *peer
	// uncovered follows the last frame that it carried with no copy kept.
	uncovered uint64
}

// maxEarly bounds the frames that wait for one that is still on another lane.
const maxEarly = seqMask / 2

const (
	// localLatency tells shared memory from a network, and quickLatency an RDMA fabric from sockets.
	localLatency = time.Microsecond
	quickLatency = 4 * time.Microsecond
)

var (
	errMalformed     = errors.New("it sent a malformed frame")
	errLaneTooNarrow = errors.New("a lane broke, and its frames are too large for the others")
)

func (m *module) Connected(name btl.Name, ep btl.Endpoint) btl.Handler {
	p := m.e.peer(name)
	l := &lane{Limits: ep.Limits(), ep: ep, module: m, peer: p}
	if p.lost {
		ep.Close() // whoever has the name now knows nothing of our sequence numbers
		return l
	}
	if l.MaxRDMA > 0 {
		l.rdma, _ = ep.(btl.RDMA)
	}
	m.cheap, m.quick = l.local(), l.Latency < quickLatency
	first := p.best == nil
	p.lanes = append(p.lanes, l)
	p.reviewLanes()
	if first {
		p.needed = true
		p.greet()
	}
	p.flush()
	return l
}

// greet puts the hello ahead of whatever was queued before the connection.
func (p *peer) greet() {
	queued := p.controls
	p.controls = fifo.Ring[control]{}
	p.send(control{kind: kindHello, flag: wireVersion, length: uint64(p.e.cfg.Credit)})
	for queued.Len() > 0 {
		p.send(queued.Pop())
	}
	if p.e.phase == leaving {
		p.sayBye()
	}
}

func (m *module) Unreachable(name btl.Name, err error) {
	if p := m.e.peer(name); !p.lost {
		p.failures = append(p.failures, err)
		p.dialNext()
	}
}

func (l *lane) Writable() { l.peer.flush() }

func (l *lane) Done(op btl.Op, err error) {
	e := l.peer.e
	e.rdmaDone(e.requests.find(Handle(op)), err)
}

// Frame takes the usual case, an eager message in its turn, and leaves the rest to reorder.
func (l *lane) Frame(frame []byte) (enough bool) {
	p := l.peer
	if len(frame) < eagerSize || le.Uint32(frame) != head(kindEager, p.recvSeq) || !p.greeted || p.early != nil {
		l.reorder(frame)
		return false
	}
	if p.recvSeq++; !l.local() {
		p.answer(len(frame))
	}
	if a := &p.e.awaited; a.open && readKey(frame) == a.key {
		return p.intercept(frame)
	}
	p.arrive(frame)
	return false
}

// reorder restores the order of a peer's frames, which may come by several lanes.
func (l *lane) reorder(frame []byte) {
	p := l.peer
	if p.lost {
		return
	}
	if len(frame) < headSize {
		p.lose(errMalformed)
		return
	}
	if ahead := (le.Uint32(frame)>>8 - uint32(p.recvSeq)) & seqMask; ahead != 0 {
		p.keepEarly(uint64(ahead), frame)
		return
	}
	for frame != nil {
		p.recvSeq++
		if !l.local() {
			p.answer(len(frame))
		}
		p.handle(frame)
		if len(p.early) == 0 {
			p.early = nil
			return
		}
		frame = p.early[p.recvSeq]
		delete(p.early, p.recvSeq)
	}
}

// keepEarly drops a frame that is behind, which was sent again after a lane broke.
func (p *peer) keepEarly(ahead uint64, frame []byte) {
	if ahead > maxEarly {
		return
	}
	if p.early == nil {
		p.early = map[uint64][]byte{}
	}
	p.early[p.recvSeq+ahead] = slices.Clone(frame)
}

func (p *peer) handle(frame []byte) {
	k := kind(frame[0])
	if k == kindHello && len(frame) >= 6 && le.Uint16(frame[4:]) != wireVersion {
		p.lose(fmt.Errorf("it speaks message protocol %d and this rank %d: build all ranks with one release of Rankwire",
			le.Uint16(frame[4:]), wireVersion))
	} else if len(frame) < k.headerSize() || p.greeted == (k == kindHello) || !p.dispatch(k, frame) {
		p.lose(errMalformed)
	}
}

// dispatch reports whether the frame made sense.
func (p *peer) dispatch(k kind, frame []byte) bool {
	e := p.e
	switch k {
	case kindEager:
		p.arrive(frame)
		return true
	case kindLong:
		return p.onLong(frame)
	case kindMore:
		return p.onMore(frame[headSize:])
	case kindOffer:
		return e.onOffer(p, frame)
	case kindData:
		return e.onData(p, Handle(le.Uint64(frame[8:])), le.Uint64(frame[16:]), frame[dataSize:])
	}
	switch c := readControl(frame); k {
	case kindHello:
		p.greeted, p.credit = true, int(min(c.length, maxMessage))
		p.reviewLanes()
		p.flush()
	case kindCredit:
		p.credit += int(min(c.length, maxMessage))
	case kindAsk:
		return e.onAsk(p, &c)
	case kindWrote:
		return e.onWrote(p, &c)
	case kindRetract:
		e.onRetract(p, &c)
	case kindDecline:
		return e.onDecline(p, &c)
	case kindRevoke:
		e.onRevoke(c.offset, cause(c.length))
	case kindAck:
		return p.onAck(c.length)
	case kindBye:
		p.onBye()
	}
	return true
}
