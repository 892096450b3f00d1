package pml

import (
	"errors"
	"fmt"
	"math/bits"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/fifo"
)

// peer is another rank, or this one. Its queues belong to no lane, so lanes can come
// while messages wait.
type peer struct {
	best       *lane // carries the frames. Nil until connected
	inline     int   // the largest eager message that is one frame, or -1 until the peer's hello
	maxPayload int
	credit     int
	sendSeq    uint64 // the wire has the low bits
	recvSeq    uint64
	mayOwe     int // how much more credit may come free before it is returned

	replay

	controls   fifo.Ring[control]
	sends      fifo.Ring[Handle] // in posting order. Cancelled ones are passed over
	streams    fifo.Ring[stream]
	backlogged bool

	early map[uint64][]byte // frames that overtook one on another lane
	long  assembly

	e        *Engine
	name     btl.Name
	lanes    []*lane
	needed   bool    // Config.Need has been called
	routes   []Route // yet to try
	failures []error // of those tried
	greeted  bool
	err      error // why no more messages will come
	lost     bool

	incoming int                        // rendezvous under way from this peer
	tuners   *[2 * bits.UintSize]*tuner // by the power of two of the size, and whether it is combined
}

func (e *Engine) peer(name btl.Name) *peer {
	p := e.peers[name]
	if p == nil {
		p = &peer{e: e, name: name, inline: -1, mayOwe: e.creditBatch()}
		e.peers[name], e.known = p, append(e.known, p)
	}
	return p
}

// Route is one way to reach a peer.
type Route struct {
	Module  btl.Module
	Address []byte
}

// Connect dials a peer by the first route that works. If the peer is connected
// already, its traffic moves to the new lanes where they are better.
func (e *Engine) Connect(name btl.Name, routes []Route) {
	e.lock()
	defer e.unlock()
	e.connect(name, routes)
}

func (e *Engine) connect(name btl.Name, routes []Route) {
	if p := e.peer(name); e.phase != closed && !p.lost {
		p.needed, p.routes, p.failures = true, routes, nil
		p.dialNext()
		e.Wake()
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

// Lose gives a peer up, and fails every operation that depends on it.
func (e *Engine) Lose(name btl.Name, why error) {
	e.lock()
	defer e.unlock()
	if e.phase != closed {
		e.peer(name).lose(why)
	}
}

func (p *peer) lose(why error) {
	if p.lost {
		return
	}
	e, died := p.e, p.err == nil
	if died {
		p.err = fmt.Errorf("%w: %w", ErrPeerLost, why)
		e.dead = append(e.dead, p)
		e.troubled.Store(true)
	}
	for _, l := range p.lanes {
		l.ep.Close()
	}
	*p = peer{e: e, name: p.name, inline: -1, err: p.err, lost: true}
	e.requests.eachActive(func(r *request) {
		if r.peer == p {
			e.abort(r, p.err)
		}
	})
	e.failWildcards(p, died)
	e.nudgeCloser()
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

func (p *peer) number(frame []byte, k kind) {
	le.PutUint32(frame, head(k, p.sendSeq))
	p.sendSeq++
}

// commit sends the frame that reserve gave.
func (p *peer) commit(frame []byte, flags btl.Flags) {
	if p.keeping {
		p.keep(frame)
	}
	p.best.ep.Commit(flags)
}

// send transmits a control frame, or queues it. It never waits for credit.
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
	var flags btl.Flags
	if c.urgent() {
		flags = btl.Urgent
	}
	p.commit(frame, flags)
	return true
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
		p.e.nudgeCloser()
	}
	for p.greeted && p.sends.Len() > 0 {
		r := p.e.requests.find(*p.sends.At(0))
		if r != nil && r.inQueue && !p.writeSend(r) {
			return
		}
		p.sends.Pop()
	}
	p.writeStreams()
}

// unqueue is for a persistent send, whose handle would name it again once it is restarted.
func (p *peer) unqueue(h Handle) {
	for i := range p.sends.Len() {
		if place := p.sends.At(i); *place == h {
			*place = 0
		}
	}
}

// repay notes that an eager message no longer takes its charge of memory here.
func (p *peer) repay(charge int) {
	if p.mayOwe -= charge; p.mayOwe <= 0 {
		p.returnCredit()
	}
}

func (p *peer) returnCredit() {
	p.send(control{kind: kindCredit, length: uint64(p.e.creditBatch() - p.mayOwe)})
	p.mayOwe = p.e.creditBatch()
}

func (e *Engine) creditBatch() int { return e.cfg.Credit / 4 }
