// Package lanes is the BTL module over a CCI endpoint: it turns the connections
// to a peer into one lane for each pair of interfaces.
package lanes

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/cci/internal/core"
	"github.com/rankwire/rankwire/btl/cci/internal/link"
	"github.com/rankwire/rankwire/btl/cci/internal/netif"
	"github.com/rankwire/rankwire/btl/cci/internal/shrink"
	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

// headroom lets a message of the eager limit share one frame with the engine's header.
const headroom = 256

// Config is what a module is opened with.
type Config struct {
	btl.Config
	Name       string
	Datagram   bool
	Network    func(*link.Clock) (link.Network, error)
	Cipher     link.Cipher // nil for lanes in the clear
	Host       *netif.Host
	Loopback   bool // listen only there, until ListenOnAll
	EagerLimit int
	Keepalive  time.Duration
}

// Module implements btl.Module and btl.Memory.
type Module struct {
	cfg     Config
	ep      *core.Endpoint
	address wire.Address
	sink    btl.Sink
	peers   shrink.Map[btl.Name, *peer]
	closed  bool
}

// Open listens at each of the host's chosen addresses.
func Open(cfg Config) (*Module, error) {
	m := &Module{cfg: cfg}
	var err error
	m.ep, err = core.Open(core.Config{
		Config: cfg.Config, Network: cfg.Network, Cipher: cfg.Cipher, Keepalive: cfg.Keepalive, Request: m.requested,
		MaxSend: max(min(cfg.EagerLimit, core.MaxSend-headroom)+headroom, 4<<10),
	})
	if err != nil {
		return nil, err
	}
	m.address = wire.Address{Datagram: cfg.Datagram, Encrypted: cfg.Cipher != nil, Place: cfg.Host.Place}
	first := cfg.Host.Chosen
	if i := slices.IndexFunc(cfg.Host.All, func(a netif.Addr) bool { return a.IP().IsLoopback() }); cfg.Loopback && i >= 0 {
		first = cfg.Host.All[i : i+1]
	}
	if err := m.listen(first); err != nil {
		return nil, errors.Join(err, m.ep.Close())
	}
	return m, nil
}

// ListenOnAll ends Config.Loopback, and so changes the module's address.
func (m *Module) ListenOnAll() error {
	if m.closed {
		return btl.ErrClosed
	}
	if err := m.listen(m.cfg.Host.Chosen); err != nil {
		return fmt.Errorf("%s: %w", m.cfg.Name, link.WithRemedy(err))
	}
	return nil
}

func (m *Module) listen(addrs []netif.Addr) error {
	var failures []error
	for _, a := range addrs {
		if slices.ContainsFunc(m.address.Listeners, func(l wire.Listener) bool { return l.At.Addr() == a.IP() && l.Interface == a.Interface }) {
			continue
		}
		// An address may be listed and yet unusable, as IPv6 ones are at first.
		at, err := m.ep.Listen(a.IP())
		if err == nil {
			m.address.Listeners = append(m.address.Listeners, wire.Listener{At: at, Interface: a.Interface})
			continue
		}
		err = fmt.Errorf("listening on %s (%v): %w", a.Name, a.IP(), err)
		if link.LimitOf(err) != 0 { // going on would leave a sound interface unused for good
			return err
		}
		failures = append(failures, err)
	}
	if len(m.address.Listeners) == 0 {
		return errors.Join(failures...)
	}
	return nil
}

func (m *Module) Name() string       { return m.cfg.Name }
func (m *Module) Address() []byte    { return m.address.Append(nil) }
func (m *Module) Arm(btl.Alert) bool { return m.ep.Arm() }
func (m *Module) Disarm()            { m.ep.Disarm() }

func (m *Module) Poll(sink btl.Sink) bool {
	m.sink = sink
	return m.ep.Poll()
}

func (m *Module) Close() error {
	m.closed = true
	return m.ep.Close()
}

func (m *Module) Register(buf, key []byte) (btl.Region, []byte, error) {
	region, k := m.ep.Register(buf)
	return btl.Region(region), k.Append(key), nil
}

func (m *Module) Deregister(region btl.Region) { m.ep.Deregister(core.Region(region)) }

func (m *Module) Dial(name btl.Name, address []byte) error {
	if m.closed {
		return btl.ErrClosed
	}
	if p := m.peers.Get(name); p != nil && (p.dial != nil || p.connected()) {
		return nil
	}
	theirs, err := wire.ParseAddress(address)
	switch {
	case err != nil:
		return m.unreachable(name, fmt.Errorf("its address: %w", err))
	case theirs.Datagram != m.cfg.Datagram:
		return m.unreachable(name, errors.New("its address is for the other cci transport"))
	case theirs.Encrypted != m.address.Encrypted:
		return m.unreachable(name, errors.New("only one of the two ranks encrypts"))
	case name == m.cfg.Self:
		return m.unreachable(name, errors.New("that is this rank"))
	}
	paths, skipped := m.cfg.Host.Paths(theirs)
	if len(paths) == 0 && !limited(skipped) {
		return m.unreachable(name, skipped...)
	}
	m.peer(name).startDial(theirs, paths, skipped)
	return nil
}

// unreachable makes one line of all that was tried.
func (m *Module) unreachable(name btl.Name, causes ...error) error {
	err := fmt.Errorf("%w: %v over %s", btl.ErrUnreachable, name, m.cfg.Name)
	separator := ":"
	for _, cause := range causes {
		err = fmt.Errorf("%w%s %w", err, separator, link.WithRemedy(cause))
		separator = ";"
	}
	return err
}

func (m *Module) peer(name btl.Name) *peer {
	p := m.peers.Get(name)
	if p == nil {
		p = &peer{module: m, name: name}
		m.peers.Put(name, p)
	}
	return p
}

func (m *Module) describe(pair netif.Pair) []byte {
	return wire.Lane{
		Local: pair.Local, Remote: pair.Remote,
		EagerLimit: int64(m.cfg.EagerLimit), Bandwidth: m.cfg.Host.Bandwidth(pair),
	}.Append(nil)
}

func (m *Module) requested(name btl.Name, payload []byte) (core.Handler, []byte) {
	theirs, err := wire.ParseLane(payload)
	if err != nil || name == m.cfg.Self {
		return nil, []byte("not a request for a lane")
	}
	p, pair := m.peer(name), netif.Pair{Local: theirs.Remote, Remote: theirs.Local}
	if p.weDecide() && p.has(pair) {
		return nil, []byte(duplicate)
	}
	return p.newLane(pair), m.describe(pair)
}
