// Package pml is Rankwire's message engine. It matches messages to receives, keeps
// them in order, chooses between the eager and the rendezvous protocol, and drives
// the transport modules. Programs use package mpi, which checks their arguments;
// this package trusts its caller, and distrusts the wire.
//
// The path of one message:
//
//	Comm.Send        send.go        one frame, or a place in the peer's queue
//	peer.flush       peer.go        writes queued frames when the lane has room
//	lane.Frame       lane.go        on the other rank: restores order, decodes
//	peer.arrive      recv.go        finds the receive, or keeps the message
//	Engine.accept    rendezvous.go  for a large message: moves the data
//
// The engine is a state machine under one lock, which all unexported methods expect
// to be held. Only wait.go and background.go block or keep time.
package pml

import (
	"errors"
	"hash/crc32"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/fifo"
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
	// Method forces one way of moving rendezvous data, wherever it is possible.
	Method Method
	// Spin is how long a waiting goroutine polls in vain before it sleeps.
	Spin time.Duration
	// Crowded is nil unless ranks outnumber CPUs. It reports whether the tasks that are
	// running now do, in which case a poller gives its CPU away at once.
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
	mu      mutex
	keeping sync.RWMutex // held around Keeper.Keep, which Close waits for
	cfg     Config
	used    bool  // the program has made a call since the last tick
	current *call // the latest observed call

	requests   requestPool
	posted     postedSet
	unexpected unexpectedSet
	probes     []*request
	awaited    awaited
	active     int // requests that have started and not ended
	moving     int // those of them that are past their match
	schedules  int // those of them that are collectives

	modules    []*module
	latest     *module // the last to carry traffic
	polls      uint32
	backlogged fifo.Ring[*peer]    // have fragments to send, and room for them
	runnable   fifo.Ring[*request] // schedules whose round has ended

	peers   map[btl.Name]*peer
	known   []*peer // the same, in an order that a simulation can repeat
	dead    []*peer // those lost before they had closed
	comms   map[uint64]*Comm
	revoked map[uint64]cause // by communicator
	// troubled is set at the first death or revocation, and is read without the lock.
	troubled atomic.Bool
	phase    phase
	closer   *waiter

	waiting
	background
	callbacks   fifo.Ring[callback]
	callingBack bool
}

// module is a transport, and the sink for its connections.
type module struct {
	btl.Module
	e      *Engine
	memory btl.Memory // nil without RDMA
	id     uint16     // names the module to peers, beside a key
	cheap  bool       // it has lanes, and polling it takes no system call
	quick  bool       // its answers come soon enough to poll for under the lock
}

// New starts an engine, which has no modules yet.
func New(cfg Config) *Engine {
	e := newEngine(cfg)
	e.running.Go(e.runBackground)
	return e
}

func newEngine(cfg Config) *Engine {
	e := &Engine{cfg: cfg, peers: map[btl.Name]*peer{}, comms: map[uint64]*Comm{}, revoked: map[uint64]cause{}}
	e.crowded = cfg.Crowded != nil
	e.init()
	return e
}

// AddModule hands over a module that was opened with Engine.Wake. The engine closes it.
func (e *Engine) AddModule(m btl.Module) {
	e.lock()
	defer e.unlock()
	if e.phase == closed {
		_ = m.Close() // it has carried nothing
		return
	}
	memory, _ := m.(btl.Memory)
	e.modules = append(e.modules, &module{Module: m, e: e, memory: memory, id: uint16(crc32.ChecksumIEEE([]byte(m.Name())))})
}

func (e *Engine) lock() {
	if !atomic.CompareAndSwapUint32(&e.mu.held, atomic.LoadUint32(&e.mu.gate), 1) {
		e.mu.contend()
	}
}

// unlock ends a call from the program, and sees to it that progress goes on without the caller.
func (e *Engine) unlock() {
	if e.used = true; int(e.armed)|e.watchers != 0 {
		e.handOver()
	}
	e.mu.Unlock()
}

// pollCostlyEvery keeps an idle network from slowing shared memory down.
const pollCostlyEvery = 16

// progress polls once, and reports whether anything happened. Unless all is set,
// it mostly passes over quiet modules that are costly to poll. It may drop the lock.
func (e *Engine) progress(all bool) (worked bool) {
	e.polls++
	all = all || e.polls%pollCostlyEvery == 0
	for _, m := range e.modules {
		if (all || m.cheap || m == e.latest) && m.Poll(m) {
			e.latest, worked = m, true
		}
	}
	for range e.backlogged.Len() {
		p := e.backlogged.Pop()
		p.backlogged = false
		p.flush()
		worked = true
	}
	for e.runnable.Len() > 0 {
		e.advance(e.runnable.Pop())
		worked = true
	}
	return worked
}
