//go:build !portable

package shm

import (
	"crypto/rand"
	"fmt"
	"math/bits"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/bulk"
	"github.com/rankwire/rankwire/internal/mem/hugepage"
	"github.com/rankwire/rankwire/internal/mem/syslimit"
	"golang.org/x/sys/unix"
)

const (
	// Polling a ring costs a load, so when more than keepHot are polled, those that
	// stay idle for sweepEvery polls go cold, and their writers post news instead.
	keepHot    = 4
	sweepEvery = 2048
	newsGroups = 64
)

type module struct {
	cfg      btl.Config
	opt      Options
	address  address
	geometry geometry
	maxEager int
	route    route // of all large frames, or routes to leave it to the routers
	opened   time.Time

	mailboxFD, doorbellFD int
	mailboxPage           []byte
	mailbox               *mailbox
	doorbell              *os.File
	connector             *connector

	// Only the engine's calls touch these.
	groups  [newsGroups][]*endpoint // every announced endpoint, by its bit in the mailbox
	hot     []*endpoint
	blocked []*endpoint // owed a Writable
	copies  copyQueue
	huge    hugepage.Mover
	polls   uint32
	commits uint64
	armed   bool

	written   *endpoint   // by the last Commit, until its lines are warm
	unfenced  bool        // that was a Batch
	unsettled []*endpoint // had a Batch before that, and no fence since
	large     largeWrite

	kept      atomic.Pointer[[]lasting] // replaced under mu
	hasEvents atomic.Bool
	workers   sync.WaitGroup

	mu     sync.Mutex // guards events, which the connector posts
	events []event
}

// event is a change in a connection, waiting for Poll to report it.
type event struct {
	peer btl.Name
	ep   *endpoint // nil if the peer is unreachable
	err  error     // nil if ep is new
}

// Open starts the module.
func Open(cfg btl.Config, opt Options) (btl.Module, error) { return open(cfg, opt, defaultPatience) }

func open(cfg btl.Config, opt Options, patience time.Duration) (btl.Module, error) {
	maxEager := opt.EagerLimit
	if maxEager == 0 {
		opt.EagerLimit = max(bulk.L1, leastEagerLimit)
		maxEager = eagerReach * opt.EagerLimit
	}
	m := &module{
		cfg: cfg, opt: opt, maxEager: maxEager, geometry: chooseGeometry(opt.LocalRanks), route: routes, opened: time.Now(),
		address:   address{Version: version, Host: hostID()},
		mailboxFD: -1,
	}
	if opt.Bypass != nil && *opt.Bypass {
		m.route = bypassed
	} else if opt.Bypass != nil || !bulk.CanBypass {
		m.route = cached
	}
	m.kept.Store(new([]lasting))
	if !opt.NoRDMA {
		m.huge.Enable()
	}
	rand.Read(m.address.Instance[:])
	if err := m.acquire(patience); err != nil {
		m.release()
		return nil, fmt.Errorf("shm: %w", syslimit.Name(err))
	}
	if opt.Launcher > 0 && !opt.NoRDMA {
		// This fails where there is no Yama, and then nothing needs allowing.
		_ = unix.Prctl(unix.PR_SET_PTRACER, uintptr(opt.Launcher), 0, 0, 0)
	}
	m.workers.Go(m.connector.run)
	m.workers.Go(m.answerDoorbell)
	return m, nil
}

func (m *module) acquire(patience time.Duration) (err error) {
	if m.mailboxFD, err = newSegment(controlBytes); err != nil {
		return err
	}
	if m.mailboxPage, err = mapSegment(m.mailboxFD, controlBytes); err != nil {
		return err
	}
	m.mailbox = mailboxAt(m.mailboxPage)
	if m.doorbellFD, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err != nil {
		return os.NewSyscallError("eventfd", err)
	}
	m.doorbell = os.NewFile(uintptr(m.doorbellFD), "doorbell")
	m.connector, err = newConnector(m, patience)
	return err
}

func (m *module) answerDoorbell() {
	var count [8]byte
	for {
		if _, err := m.doorbell.Read(count[:]); err != nil {
			return
		}
		m.cfg.Wake()
	}
}

func (m *module) Name() string { return "shm" }

func (m *module) Address() []byte { return encode(m.address) }

func (m *module) Dial(peer btl.Name, encoded []byte) error {
	to, err := decode[address](encoded)
	if err != nil {
		return fmt.Errorf("%w: %w", btl.ErrUnreachable, err)
	}
	if to.Host != m.address.Host || to.Instance == m.address.Instance {
		return fmt.Errorf("%w: shm reaches only other ranks on this host", btl.ErrUnreachable)
	}
	if !m.connector.ask(order{peer: peer, dial: &to}) {
		return btl.ErrClosed
	}
	return nil
}

// attend does what is not frames, and reports whether there was any.
func (m *module) attend(sink btl.Sink) (worked bool) {
	if m.hasEvents.Load() {
		m.report(sink)
		worked = true
	}
	if m.mailbox.news.Load() != 0 {
		m.readNews()
	}
	if len(m.blocked) > 0 && m.unblock() {
		worked = true
	}
	if m.copies.pending() {
		m.copies.step()
		worked = true
	}
	if m.polls%sweepEvery == 0 && len(m.hot) > keepHot {
		m.hot = slices.DeleteFunc(m.hot, (*endpoint).cool)
	}
	return worked
}

func (m *module) post(events []event) {
	m.mu.Lock()
	m.events = append(m.events, events...)
	m.hasEvents.Store(true)
	m.mu.Unlock()
	m.cfg.Wake()
}

func (m *module) takeEvents() []event {
	m.mu.Lock()
	defer m.mu.Unlock()
	events := m.events
	m.events = nil
	m.hasEvents.Store(false)
	return events
}

func (m *module) report(sink btl.Sink) {
	for _, e := range m.takeEvents() {
		switch ep := e.ep; {
		case ep == nil:
			sink.Unreachable(e.peer, e.err)
		case e.err == nil:
			m.groups[ep.bit] = append(m.groups[ep.bit], ep)
			m.hot = append(m.hot, ep)
			ep.handler = sink.Connected(e.peer, ep)
		default:
			for !ep.closed && !ep.in.empty() {
				ep.deliver(ep.in.peek())
			}
			m.retire(ep)
			ep.handler.Lost(e.err)
		}
	}
}

// retire ends an announced endpoint's operations, and forgets it.
func (m *module) retire(ep *endpoint) {
	m.settle()
	ep.closed, m.written = true, nil
	m.copies.abandon(ep)
	same := func(other *endpoint) bool { return other == ep }
	m.groups[ep.bit] = slices.DeleteFunc(m.groups[ep.bit], same)
	m.hot = slices.DeleteFunc(m.hot, same)
	m.blocked = slices.DeleteFunc(m.blocked, same)
	ep.release()
}

func (m *module) readNews() {
	for news := m.mailbox.news.Swap(0); news != 0; news &= news - 1 {
		for _, ep := range m.groups[bits.TrailingZeros64(news)] {
			if !ep.in.empty() && ep.in.cold.Swap(0) != 0 {
				m.hot = append(m.hot, ep)
			}
		}
	}
}

// unblock calls Writable where there is room again. A handler may block its endpoint anew.
func (m *module) unblock() (worked bool) {
	for i := len(m.blocked) - 1; i >= 0; i-- {
		if ep := m.blocked[i]; ep.out.fits(ep.wanted) {
			m.blocked = slices.Delete(m.blocked, i, i+1)
			ep.blocked = false
			ep.handler.Writable()
			worked = true
		}
	}
	return worked
}

// Arm sets the alert and then looks for work; a writer publishes and then reads
// the alert. Both stores are full fences, so at least one sees the other.
func (m *module) Arm(on btl.Alert) bool {
	m.settle()
	m.mailbox.alert.Store(uint32(on))
	idle := !m.hasEvents.Load() && m.mailbox.news.Load() == 0 && !m.copies.pending()
	for _, ep := range m.hot {
		idle = idle && ep.in.empty()
	}
	for _, ep := range m.blocked {
		idle = idle && ep.starve()
	}
	if m.armed = idle; !idle {
		m.Disarm()
	}
	return idle
}

func (m *module) Disarm() {
	m.armed = false
	m.mailbox.alert.Store(0)
}

// Close has nothing to wait for: a peer keeps its own mapping of the committed frames.
func (m *module) Close() error {
	if !m.connector.stop() {
		return nil
	}
	_ = m.doorbell.SetReadDeadline(time.Now()) // handshakes may still be passing the descriptor on
	m.workers.Wait()
	m.huge.Close()

	for _, e := range m.takeEvents() {
		if e.ep != nil && e.err == nil {
			e.ep.release()
		}
	}
	for i := range m.groups {
		for len(m.groups[i]) > 0 {
			m.retire(m.groups[i][0])
		}
	}
	m.release()
	return nil
}

func (m *module) release() {
	m.mailbox = new(mailbox)
	unmap(m.mailboxPage)
	closeFDs(m.mailboxFD)
	m.doorbell.Close()
}
