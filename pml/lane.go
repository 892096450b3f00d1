package pml

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/fifo"
)

// module is a transport, and the sink for its connections.
type module struct {
	btl.Module
	e        *Engine
	memory   btl.Memory // nil without RDMA
	id       uint16     // names the module to peers, beside a key
	cheap    bool       // it has lanes, and polling it takes no system call
	interval uint32     // a mask of as many polls as take a microsecond or a few
}

const (
	// localLatency tells shared memory from a network, and fabricLatency an RDMA fabric from sockets.
	localLatency, fabricLatency = time.Microsecond, 4 * time.Microsecond

	localInterval, fabricInterval, slowInterval = 255, 63, 7
)

func newModule(e *Engine, m btl.Module) *module {
	memory, _ := m.(btl.Memory)
	return &module{Module: m, e: e, memory: memory, id: uint16(crc32.ChecksumIEEE([]byte(m.Name()))), interval: slowInterval}
}

// lane is one endpoint to a peer, and the handler of its events.
type lane struct {
	peer   *peer
	ep     btl.Endpoint
	module *module
	local  bool       // it breaks only when the peer is gone
	rdma   btl.RDMA   // nil if this side cannot start RDMA
	filler btl.Filler // or nil
	btl.Limits
	// uncovered follows the last frame that it carried with no copy kept.
	uncovered uint64
}

// maxEarly bounds the frames that wait for one that is still on another lane.
const maxEarly = seqMask / 2

var errMalformed = errors.New("it sent a malformed frame")

func (m *module) Connected(name btl.Name, ep btl.Endpoint) btl.Handler {
	p := m.e.peers.get(name)
	l := &lane{Limits: ep.Limits(), ep: ep, module: m, peer: p}
	if p.lost {
		ep.Close() // whoever has the name now knows nothing of our sequence numbers
		return l
	}
	if l.MaxRDMA > 0 {
		l.rdma, _ = ep.(btl.RDMA)
	}
	l.local = l.Latency < localLatency
	if m.cheap = l.local; l.local {
		l.filler, _ = ep.(btl.Filler) // frames of other lanes may be read back, to be kept
		m.interval = localInterval
	} else if l.Latency < fabricLatency {
		m.interval = fabricInterval
	}
	first := p.best == nil
	p.lanes = append(p.lanes, l)
	if p.reviewLanes(); first {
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
	p.send(control{kind: kindHello, flag: wireVersion, length: uint64(p.e.cfg.Credit + p.lend(p.e.cfg.Credit))})
	for queued.Len() > 0 {
		p.send(queued.Pop())
	}
	if p.e.phase == leaving {
		p.send(control{kind: kindBye})
	}
}

func (m *module) Unreachable(name btl.Name, err error) {
	if p := m.e.peers.get(name); !p.lost {
		p.failures = append(p.failures, err)
		p.dialNext()
	}
}

func (l *lane) Writable() { l.peer.flush() }

func (l *lane) Done(op btl.Op, err error) { l.peer.e.requests.find(Handle(op)).rdmaDone(err) }

// onOther takes a frame that is not an eager message in its turn.
func (l *lane) onOther(frame []byte) {
	switch p := l.peer; {
	case p.lost:
	case len(frame) < headSize:
		p.lose(errMalformed)
	case (le.Uint32(frame)>>8-uint32(p.recvSeq))&seqMask != 0:
		p.keepEarly(frame)
	default:
		l.count(frame)
		p.handle(frame)
	}
}

// catchUp restores the order of a peer's frames, which may come by several lanes.
func (l *lane) catchUp() {
	p, early := l.peer, l.peer.early
	p.early = nil // or Frame would come back here
	for frame := early[p.recvSeq]; frame != nil && !p.lost; frame = early[p.recvSeq] {
		delete(early, p.recvSeq)
		l.Frame(frame)
	}
	if len(early) > 0 && !p.lost {
		p.early = early
	}
}

// keepEarly drops a frame that is behind, which was sent again after a lane broke.
func (p *peer) keepEarly(frame []byte) {
	ahead := uint64((le.Uint32(frame)>>8 - uint32(p.recvSeq)) & seqMask)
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
	rendezvous := &p.e.rendezvous
	switch k {
	case kindLong:
		return p.onLong(frame)
	case kindMore:
		return p.onMore(frame[dataSize:])
	case kindRTS, kindTimedRTS:
		return rendezvous.onRTS(p, frame)
	case kindData:
		return rendezvous.onData(p, Handle(le.Uint64(frame[8:])), le.Uint64(frame[16:]), frame[dataSize:])
	}
	c := readControl(frame)
	return p.onControl(&c)
}

func (p *peer) onControl(c *control) bool {
	switch rendezvous, comms, amount := &p.e.rendezvous, &p.e.comms, int(min(c.length, maxMessage)); c.kind {
	case kindHello:
		p.greeted, p.credit = true, amount
		p.reviewLanes()
		p.flush()
	case kindCTS, kindFIN:
		return rendezvous.onCTS(p, c)
	case kindPutFIN:
		return rendezvous.onPutFIN(p, c)
	case kindCancel, kindWithdraw:
		rendezvous.onCancel(p, c)
	case kindReject:
		rendezvous.onReject(p, c)
	case kindMatch, kindUnmatch:
		rendezvous.onMatch(p, c)
	case kindConfirm:
		rendezvous.onConfirm(p, c)
	case kindCredit:
		p.credit += amount
	case kindBorrow:
		p.onBorrow(amount)
	case kindLoan:
		p.onLoan(amount)
	case kindRecall:
		p.onRecall(amount)
	case kindRefund:
		return p.onRefund(amount)
	case kindRevoke:
		return comms.onRevoke(p, c)
	case kindRelayed, kindNotRelayed:
		return comms.onRelayed(p, c)
	case kindAgree:
		return comms.onAgree(p, c)
	case kindAck:
		return p.onAck(c.length)
	case kindGrant:
		p.onGrant(c)
	case kindBye:
		p.onBye()
	}
	return true
}
