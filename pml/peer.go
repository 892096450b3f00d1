package pml

import (
	"errors"
	"fmt"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/fifo"
)

// peers holds the ranks that the engine has heard of.
type peers struct {
	e      *Engine
	byName map[btl.Name]*peer
	all    []*peer // in an order that a simulation can repeat
	dead   []*peer // those lost before they had closed
}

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
	credit     int
	mayOwe     int    // how much more credit may come free before it is returned
	sendSeq    uint64 // the wire has the low bits
	recvSeq    uint64
	greeted    bool
	early      map[uint64][]byte // frames that overtook one on another lane
	sends      list[request]     // with frames yet to write
	controls   fifo.Ring[control]
	replay

	assembly assembly
	transfers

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
		p = &peer{e: t.e, name: name, oneFrame: -1, mayOwe: t.creditBatch()}
		t.byName[name], t.all = p, append(t.all, p)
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
	e, died := p.e, p.err == nil
	if died {
		p.err = fmt.Errorf("%w: %w", ErrPeerLost, why)
		e.peers.dead = append(e.peers.dead, p)
		e.comms.troubled.Store(true)
	}
	for _, l := range p.lanes {
		l.ep.Close()
	}
	*p = peer{e: e, name: p.name, oneFrame: -1, sends: p.sends, err: p.err, lost: true}
	e.requests.eachActive(func(r *request) {
		if r.peer == p {
			r.abort(p.err)
		}
	})
	p.failWildcards(died)
	e.progress.signalCloser()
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

func (p *peer) returnCredit() {
	batch := p.e.peers.creditBatch()
	p.send(control{kind: kindCredit, length: uint64(batch - p.mayOwe)})
	p.mayOwe = batch
}

func (t *peers) creditBatch() int { return t.e.cfg.Credit / 4 }
