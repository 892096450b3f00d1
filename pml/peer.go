package pml

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/fifo"
)

// peers holds the ranks that the engine has heard of.
type peers struct {
	e      *Engine
	byName map[btl.Name]*peer
	all    []*peer          // in an order that a simulation can repeat
	gone   fifo.Ring[*peer] // the lost of other jobs, which are forgotten in turn

	unlent     int // of Config.Loans
	nextRecall int // an index in all
}

// maxGone is enough for a communicator that is being made to learn of its members' deaths.
// One that exists keeps those peers itself.
const maxGone = 128

// peer is another rank, or this one.
//
// Its frames are numbered, in the order in which their sends were posted, and its queues
// belong to no lane, so lanes can come and go while messages wait. An eager message takes
// credit until it is received. A send that has none goes by rendezvous, and a control
// frame needs none.
type peer struct {
	e          *Engine
	best       *lane // carries the frames. Nil until connected
	oneFrame   int   // the largest eager message that is one frame, or -1 until the peer's hello
	maxPayload int
	sendSeq    uint64 // the wire has the low bits
	recvSeq    uint64
	greeted    bool
	early      map[uint64][]byte // frames that overtook one on another lane
	sends      list[request]     // with frames yet to write
	controls   fifo.Ring[control]
	account
	replay

	assembly assembly
	transfers
	silence
	absent []int32 // of a statement that takes several frames

	name     btl.Name
	lanes    []*lane
	needed   bool    // Config.Need has been called
	routes   []Route // yet to try
	failures []error // of those tried
	err      error   // why no more messages will come
	lost     bool
}

// Route is one way to reach a peer.
type Route struct {
	Module  btl.Module
	Address []byte
}

func (t *peers) get(name btl.Name) *peer {
	p := t.byName[name]
	if p == nil {
		p = &peer{e: t.e, name: name, oneFrame: -1}
		t.byName[name], t.all = p, append(t.all, p)
	}
	return p
}

// need is get for a peer that is to be connected.
func (t *peers) need(name btl.Name) *peer {
	p := t.get(name)
	if !p.needed && p.err == nil {
		p.needed = true
		t.e.cfg.Need(name)
	}
	return p
}

func (p *peer) connect(routes []Route) {
	if p.e.phase != closed && !p.lost {
		p.needed, p.routes, p.failures = true, routes, nil
		p.dialNext()
		p.e.progress.ring()
	}
}

func (p *peer) dialNext() {
	for len(p.routes) > 0 {
		route := p.routes[0]
		p.routes = p.routes[1:]
		err := route.Module.Dial(p.name, route.Address)
		if err == nil {
			return
		}
		p.failures = append(p.failures, err)
	}
	if p.best == nil {
		p.lose(errors.Join(append([]error{errors.New("no transport reaches it")}, p.failures...)...))
	}
}

func (p *peer) lose(why error) {
	if p.lost {
		return
	}
	e := p.e
	if p.err == nil {
		p.err = fmt.Errorf("%w: %w", ErrPeerLost, why)
		e.comms.troubled.Store(true)
	}
	for _, l := range p.lanes {
		l.ep.Close()
	}
	e.peers.unlent += p.loan
	*p = peer{e: e, name: p.name, oneFrame: -1, sends: p.sends, err: p.err, lost: true}
	for _, c := range e.comms.known {
		c.noteLoss(p)
	}
	e.requests.eachActive(func(r *request) {
		if r.peer == p {
			r.abort(p.err)
		}
	})
	p.failWildcards()
	e.progress.signalCloser()
	if e.phase != closed {
		e.comms.repairRelays(p)
		e.comms.reviewAgreements()
		e.peers.forgetInTurn(p)
	}
}

// died reports whether p was lost before it had closed its world.
func (p *peer) died() bool { return p.lost && p.err != errPeerClosed } //nolint:errorlint // it is stored bare

// forgetInTurn keeps a server from growing with every job that has joined it.
func (t *peers) forgetInTurn(p *peer) {
	if p.name.Job == t.e.cfg.Self.Job {
		return
	}
	if t.gone.Push(p); t.gone.Len() > maxGone {
		oldest := t.gone.Pop()
		delete(t.byName, oldest.name)
		t.all = slices.DeleteFunc(slices.Clone(t.all), func(other *peer) bool { return other == oldest })
	}
}

// postSend starts a send.
func (r *request) postSend() {
	if r.begin(queued); r.isVoid() {
		r.endVoid()
		return
	}
	p := r.comm.peer(int(r.rank))
	if r.peer, r.result.Stored = p, r.size; p.lost {
		r.end(p.err)
		return
	}
	p.sends.push(&r.node)
	if p.greeted && p.credit < charge(r.size) && r.size <= max(p.best.EagerLimit, p.best.MaxEager) {
		// A rank that only sends has not seen the credit that came back.
		p.best.module.Poll(p.best.module)
	}
	p.flush()
}

// flush writes what is queued, while there is room.
func (p *peer) flush() {
	if p.unsent > 0 && !p.resend() {
		return
	}
	for p.controls.Len() > 0 {
		if !p.writeControl(p.controls.At(0)) {
			return
		}
		p.controls.Pop()
		p.e.progress.signalCloser()
	}
	for p.greeted && p.sends.first != nil {
		r := p.sends.first.owner
		if !p.writeSend(r) {
			return
		}
		if r.node.unlink(); r.state != announced {
			r.end(nil)
		}
	}
	p.e.rendezvous.writeStreams(p)
}

// writeSend chooses the protocol, and reports whether the send needs no more frames for now.
func (p *peer) writeSend(r *request) bool {
	p.e.progress.latest = p.best.module
	if r.state == moving {
		return p.writeLong(r)
	}
	if cost := charge(r.size); cost > p.credit && !r.synchronous && r.size <= p.best.EagerLimit && p.borrow(cost) {
		return false
	}
	switch r.serial = uint32(p.sendSeq) & seqMask; {
	case r.synchronous || charge(r.size) > p.credit || r.size > p.best.EagerLimit && !p.useGrant(r.size):
		return p.e.rendezvous.writeRTS(r)
	case r.size > p.oneFrame:
		return p.writeLong(r)
	}
	return p.writeEager(r.node.key, &r.buf, r.commitFlags(), &r.node)
}

func (r *request) commitFlags() btl.Flags {
	if r.blocking {
		return 0
	}
	return btl.Batch
}

// reserve starts a frame on the best lane. It returns nil if that has no room, or
// is closed; Writable or Lost will follow.
func (p *peer) reserve(k kind, n int) []byte {
	frame, err := p.best.ep.Reserve(n)
	if err != nil {
		return nil
	}
	p.number(frame, k)
	return frame
}

// commit sends the frame that reserve gave.
func (p *peer) commit(frame []byte, flags btl.Flags) {
	if p.keeping {
		p.keep(frame)
	}
	p.best.ep.Commit(flags)
}

// send transmits a control frame, or queues it.
func (p *peer) send(c control) {
	if !p.lost && (p.controls.Len() > 0 || !p.writeControl(&c)) {
		p.controls.Push(c)
	}
}

func (p *peer) writeControl(c *control) bool {
	if p.best == nil {
		return false
	}
	frame := p.reserve(c.kind, controlSize+len(c.key))
	if frame == nil {
		return false
	}
	c.put(frame)
	p.commit(frame, c.flags())
	return true
}
