//go:build ucx && cgo && linux && !portable

package ucx

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/ucx/internal/ucp"
	"github.com/rankwire/rankwire/btl/ucx/internal/wire"
	"github.com/rankwire/rankwire/internal/mem/fifo"
)

// maxAddress lets a greeting fit a packet.
const maxAddress = ucp.BufferSize - 128

// traits are what a module takes from its surroundings.
type traits struct {
	host      uint64        // equal where lifelines reach
	domain    uint64        // equal where UCX's shared memory reaches
	device    bool          // the host has an RDMA device
	dialTime  time.Duration // how long a peer may take to answer a hello
	closeTime time.Duration // and a bye
}

func localTraits() traits {
	return traits{host: kernelID("net"), domain: kernelID("ipc", "pid"), device: HasDevice(), dialTime: 30 * time.Second, closeTime: 5 * time.Second}
}

type module struct {
	traits
	*memory
	cfg     btl.Config
	ucp     *ucp.Library
	watcher *watcher
	address wire.Address
	sink    btl.Sink
	closing bool
	pulls   bool // see pull.go
	polls   uint64

	links     map[uint64]*link // by the peer's instance
	listener  int
	lifelines map[int]*link // by descriptor. One that has yet to bring an offer has no link
	failing   []*link       // failed, and not yet disconnected
	lanes     map[uint32]*lane
	byName    map[btl.Name]*lane
	latest    *lane   // the last to receive, which spares a look-up
	holding   []*lane // may have frames that wait for a Poll
	pending   map[uint64]pending
	abandoned map[uint64]*ucp.Buffer // of sends that UCX had not ended when their link was purged
	lastID    uint64
	pieces    []wire.Piece        // scratch
	keyLists  [][]ucp.Key         // spare
	deferred  *fifo.Queue[func()] // from other goroutines, for Poll to run
}

// Open loads UCX and starts the module.
func Open(cfg btl.Config, opt Options) (btl.Module, error) {
	m, err := open(cfg, opt, localTraits())
	if err != nil {
		return nil, fmt.Errorf("ucx: %w", err)
	}
	return m, nil
}

func open(cfg btl.Config, opt Options, t traits) (*module, error) {
	library, err := ucp.Open(opt.Library)
	if err != nil {
		return nil, err
	}
	m := &module{
		traits: t, cfg: cfg, ucp: library, memory: newMemory(library, t.device), pulls: library.EmulatesLocalRDMA(),
		address: wire.Address{Host: t.host, Instance: rand.Uint64(), Worker: library.NetworkWorker().Address()},
		links:   map[uint64]*link{}, lanes: map[uint32]*lane{}, byName: map[btl.Name]*lane{},
		pending: map[uint64]pending{}, deferred: fifo.New[func()](),
		lifelines: map[int]*link{}, abandoned: map[uint64]*ucp.Buffer{},
	}
	if n := len(m.Address()); n > maxAddress {
		err = fmt.Errorf("the address takes %d bytes, and the most is %d: name fewer devices in UCX_NET_DEVICES", n, maxAddress)
	} else {
		err = m.listen()
	}
	if err != nil {
		library.Close()
		return nil, err
	}
	return m, nil
}

func (m *module) Name() string { return "ucx" }

func (m *module) Address() []byte { return m.address.Encode() }

// later has Poll run f. Any goroutine may call it.
func (m *module) later(f func()) {
	m.deferred.Put(f)
	m.cfg.Wake()
}

func (m *module) hasDeferred() bool { return len(m.deferred.Ready()) > 0 }

func (m *module) Poll(sink btl.Sink) bool {
	m.sink = sink
	m.polls++
	worked := len(m.holding) > 0
	m.sendHeld()
	if m.hasDeferred() {
		<-m.deferred.Ready()
		for _, f := range m.deferred.Take() {
			f()
		}
		worked = true
	}
	if m.progress() || len(m.failing) > 0 {
		m.disconnectFailed()
		m.sendHeld()
		worked = true
	}
	if worked {
		m.watcher.ring() // if it is armed, the event that it waits for may be gone
	}
	return worked
}

// quickTurns of UCX take about as long as two calls into C, during which nobody looks.
const quickTurns = 16

func (m *module) progress() bool {
	turns := 1
	if m.latest != nil && m.latest.quick() {
		turns = quickTurns
	}
	if !m.ucp.Poll(turns) {
		return false
	}
	for e := (ucp.Event{}); m.ucp.Next(&e); {
		switch e.Kind {
		case ucp.Message:
			m.arrive(e.Data)
		case ucp.Done:
			m.done(e.ID, e.Err)
		case ucp.RTS:
			m.onRTS(&e)
		case ucp.Broken:
			m.broken(ucp.Endpoint(e.ID), e.Err)
		}
	}
	return true
}

func (m *module) sendHeld() {
	for _, l := range m.holding {
		l.holding = false
		l.send()
	}
	m.holding = m.holding[:0]
}

// Arm treats both alerts alike: UCX cannot tell one message from another.
func (m *module) Arm(btl.Alert) bool {
	return len(m.holding) == 0 && len(m.failing) == 0 && !m.hasDeferred() && m.ucp.Arm() && m.watcher.arm()
}

func (m *module) Disarm() { m.watcher.disarm() }

// flushTime bounds the wait for the last answers to leave. A peer that misses one
// has all its frames already.
const flushTime = 250 * time.Millisecond

func (m *module) Close() error {
	if m.closing {
		return nil
	}
	m.closing = true
	for _, l := range m.lanes {
		if l.handler == nil {
			l.forget()
		} else {
			l.Close()
		}
	}
	m.pollUntil(m.closeTime, func() bool { return len(m.lanes) == 0 })
	for _, k := range m.links {
		if k.err == nil && k.ep != 0 {
			m.ucp.Flush(k.ep, m.track(pending{purpose: flushing, link: k, parts: 1}))
		}
	}
	m.pollUntil(flushTime, m.idle)
	for _, k := range m.links {
		k.fail(btl.ErrClosed)
	}
	m.pollUntil(m.closeTime, m.idle)
	quiet := m.quieten()

	for _, k := range m.links {
		k.purge()
	}
	m.stopListening()
	m.unmapAll()
	// A worker that is still answering a stalled dialler is left as it is, and never
	// polled again: UCX 1.13 aborts the process rather than destroy it.
	if quiet {
		m.ucp.Close()
	}
	return nil
}

func (m *module) idle() bool { return len(m.pending) == 0 && len(m.failing) == 0 }

// quieten waits until UCX has nothing left to send. Each poll may bring it another
// dial to answer, so it tries to end on a flush that needs none.
func (m *module) quieten() bool {
	shared := m.ucp.NetworkWorker()
	for try := 0; shared != nil && try < 8 && m.idle(); try++ {
		if shared.Flush(m.track(pending{purpose: flushing, parts: 1})) {
			return true
		}
		m.pollUntil(m.closeTime, m.idle)
	}
	return m.idle()
}

func (m *module) pollUntil(patience time.Duration, done func() bool) {
	for start := time.Now(); !done(); {
		worked := m.Poll(m.sink)
		switch waited := time.Since(start); {
		case waited > patience:
			return
		case !worked:
			time.Sleep(min(waited/8, time.Millisecond))
		}
	}
}
