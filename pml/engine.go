// Package pml is Rankwire's message engine. It matches messages to receives, keeps
// them in order, chooses between the eager and the rendezvous protocol, and drives
// the transport modules. Programs use package mpi, which checks their arguments;
// this package trusts its caller, and distrusts the wire.
//
// The engine is a state machine under one lock, which unexported methods expect to be
// held. Each part states its invariants, in the file that declares it:
//
//	matcher     match.go       posted receives and unexpected messages
//	requests    table.go       handles; request.go has completion and cancelling
//	peers       peer.go        lanes, sequence numbers, credit, and what waits to be sent
//	rendezvous  rendezvous.go  RTS, CTS and FIN
//	comms       comm.go        communicators, with their revocations and agreements
//	scheduler   schedule.go    the steps of collectives
//	progress    progress.go    the lock; who polls, who parks and who is woken
//
// To follow a message, start at Comm.Send in p2p.go.
package pml

import (
	"errors"
	"sync"
	"time"

	"github.com/rankwire/rankwire/btl"
)

// Errors that operations end with, possibly wrapped.
var (
	ErrTruncate     = errors.New("message truncated")
	ErrTypeMismatch = errors.New("type mismatch")
	ErrPeerLost     = errors.New("peer lost")
	ErrRevoked      = errors.New("communicator revoked")
	ErrInvalid      = errors.New("invalid argument")
)

// Config sets an engine up.
type Config struct {
	Self btl.Name
	// Need is called once for each peer, on first use and under the engine's lock.
	// The answer is a later call of Engine.Connect or Engine.Lose.
	Need func(peer btl.Name)
	// Credit is how many bytes of unmatched messages each peer may leave here.
	Credit int
	// Loans is how many more bytes are shared out among the peers that need them.
	Loans int
	// Method forces one way of moving rendezvous data, wherever it is possible.
	Method Method
	// Spin is how long a waiting goroutine polls in vain before it sleeps.
	Spin time.Duration
	// Crowded is nil unless the host is oversubscribed. It reports whether the tasks that
	// are running now outnumber the CPUs, in which case a poller gives its CPU away at once.
	Crowded func() bool
	// Now is a monotonic clock.
	Now func() time.Duration
	// Observe, if not nil, is called as each call of the program starts, on its goroutine.
	Observe func() Call
	// Strict makes every send wait for its match, and looks for faults. It needs Observe.
	Strict bool
}

// Engine is the message layer of one rank. It is safe for concurrent use.
type Engine struct {
	progress   progress
	requests   requests
	matcher    matcher
	peers      peers
	rendezvous rendezvous
	scheduler  scheduler
	comms      comms

	cfg       Config
	phase     phase
	undrained int // requests that Drain waits for
	pending   pendingBuffers
	exposures []*Exposure
	current   *call        // the latest observed call
	keeping   sync.RWMutex // held around Keeper.Keep, which Close waits for
}

// New starts an engine, which has no modules yet.
func New(cfg Config) *Engine {
	e := newEngine(cfg)
	e.progress.startBackground()
	return e
}

func newEngine(cfg Config) *Engine {
	e := &Engine{cfg: cfg}
	e.requests.e, e.matcher.e, e.matcher.expected.e, e.rendezvous.e = e, e, e, e
	e.peers = peers{e: e, byName: map[btl.Name]*peer{}, unlent: cfg.Loans}
	e.comms = comms{e: e, known: map[uint64]*Comm{}, relays: map[uint64]*relay{}}
	e.scheduler = scheduler{e: e, spawn: e.scheduler.computeAside}
	e.progress.init(e)
	return e
}

// AddModule hands over a module that was opened with Engine.Wake. The engine closes it.
func (e *Engine) AddModule(m btl.Module) {
	e.progress.lock()
	defer e.progress.leave()
	if e.phase == closed {
		_ = m.Close() // it has carried nothing
		return
	}
	e.progress.modules = append(e.progress.modules, newModule(e, m))
}

// Use runs do under the lock, so that it may call a module that was handed over. It must not block.
func (e *Engine) Use(do func()) {
	e.progress.lock()
	defer e.progress.leave()
	do()
}

// Wake is the btl.Config.Wake of the engine's modules.
func (e *Engine) Wake() { e.progress.ring() }

// Connect dials a peer by the first route that works. If the peer is connected
// already, its traffic moves to the new lanes where they are better.
func (e *Engine) Connect(name btl.Name, routes []Route) {
	e.progress.lock()
	defer e.progress.leave()
	e.peers.get(name).connect(routes)
}

// Lose gives a peer up, and fails every operation that depends on it.
func (e *Engine) Lose(name btl.Name, why error) {
	e.progress.lock()
	defer e.progress.leave()
	if e.phase != closed {
		e.peers.get(name).lose(why)
	}
}
