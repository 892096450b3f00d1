package lanes

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/btltest"
	"github.com/rankwire/rankwire/btl/cci/internal/link"
	"github.com/rankwire/rankwire/btl/cci/internal/netif"
	"github.com/rankwire/rankwire/btl/cci/internal/wire"
	"github.com/rankwire/rankwire/internal/platform"
)

// disguised is a network whose addresses 10.x.y.z are really 127.x.y.z, so that
// modules on loopback take each other for hosts with several interfaces.
type disguised struct {
	link.Network
	*cluster
}

func inNet(first byte, ip netip.Addr) netip.Addr {
	b := ip.As4()
	b[0] = first
	return netip.AddrFrom4(b)
}

func (n disguised) Listen(addr netip.Addr, accept func(link.Link)) (netip.AddrPort, error) {
	at, err := n.Network.Listen(inNet(127, addr), func(l link.Link) { accept(n.wrap(l, addr)) })
	return netip.AddrPortFrom(addr, at.Port()), err
}

func (n disguised) Dial(from netip.Addr, to netip.AddrPort) (link.Link, error) {
	l, err := n.Network.Dial(inNet(127, from), netip.AddrPortFrom(inNet(127, to.Addr()), to.Port()))
	return n.wrap(l, from), err
}

func (c *cluster) wrap(l link.Link, local netip.Addr) link.Link {
	return &cuttable{Link: l, cut: &c.cut[local.As4()[1]]}
}

// cluster makes hosts with two interfaces, of which the second has two addresses.
type cluster struct {
	datagram  bool
	keepalive time.Duration
	hosts     byte
	cut       [4]bool // by subnet
}

func (c *cluster) open(t *testing.T, cfg btl.Config) btl.Module {
	c.hosts = c.hosts%250 + 1
	host := &netif.Host{Place: wire.Place{c.hosts}, Source: func(netip.AddrPort) (netip.Addr, error) {
		return netip.Addr{}, errors.New("network is unreachable")
	}}
	for subnet, index := range []uint32{1, 2, 2} {
		ip := netip.AddrFrom4([4]byte{10, byte(subnet + 1), 0, c.hosts})
		host.All = append(host.All, netif.Addr{Interface: index, Prefix: netip.PrefixFrom(ip, 24), Bandwidth: int64(index)*1000 + int64(c.hosts)})
	}
	host.Chosen = host.All
	m, err := Open(Config{
		Config: cfg, Name: "test", Datagram: c.datagram, Host: host, EagerLimit: 8 << 10, Keepalive: cmp.Or(c.keepalive, time.Minute),
		Network: func(clock *link.Clock) (link.Network, error) {
			open := link.NewTCP
			if c.datagram {
				open = link.NewUDP
			}
			n, err := open(clock)
			return disguised{n, c}, err
		},
	})
	require.NoError(t, err)
	return m
}

func onBoth(t *testing.T, test func(*testing.T, *cluster)) {
	t.Run("tcp", func(t *testing.T) { test(t, &cluster{}) })
	if !platform.Portable {
		t.Run("udp", func(t *testing.T) { test(t, &cluster{datagram: true}) })
	}
}

func TestSeveralLanesKeepTheContract(t *testing.T) {
	onBoth(t, func(t *testing.T, c *cluster) { btltest.RunInProcess(t, c.open) })
}

// rank records the lanes of a module.
type rank struct {
	*Module
	ends        []*end
	bandwidths  []int64
	unreachable []error
}

func (r *rank) Connected(_ btl.Name, ep btl.Endpoint) btl.Handler {
	r.bandwidths = append(r.bandwidths, ep.Limits().Bandwidth)
	r.ends = append(r.ends, &end{lane: ep.(*lane)})
	return r.ends[len(r.ends)-1]
}

func (r *rank) Unreachable(_ btl.Name, err error) { r.unreachable = append(r.unreachable, err) }

// end records the events of one lane.
type end struct {
	*lane
	outcomes []error
	onLost   func(error)
}

func (e *end) Frame([]byte) bool        { return false }
func (e *end) Writable()                {}
func (e *end) Done(_ btl.Op, err error) { e.outcomes = append(e.outcomes, err) }

func (e *end) Lost(err error) {
	if e.onLost != nil {
		e.onLost(err)
	}
}

// ranks opens n ranks. The function returned polls the first two until cond holds.
func (c *cluster) ranks(t *testing.T, n int) (ranks []*rank, until func(cond func() bool)) {
	for i := range n {
		cfg := btl.Config{Self: btl.Name{Rank: int32(i)}, Secret: func(uint64) []byte { return []byte("secret") }, Wake: func() {}}
		ranks = append(ranks, &rank{Module: c.open(t, cfg).(*Module)})
	}
	t.Cleanup(func() {
		var closing sync.WaitGroup
		for _, r := range ranks {
			closing.Go(func() { assert.NoError(t, r.Close()) })
		}
		closing.Wait()
	})
	return ranks, func(cond func() bool) {
		t.Helper()
		require.Eventually(t, func() bool {
			ranks[0].Poll(ranks[0])
			ranks[1].Poll(ranks[1])
			return cond()
		}, 20*time.Second, 50*time.Microsecond)
	}
}

func (r *rank) listeners(t *testing.T) wire.Address {
	address, err := wire.ParseAddress(r.Address())
	require.NoError(t, err)
	return address
}

// settled reports whether r has only announced lanes, and is dialling nobody.
func (r *rank) settled() bool {
	for _, p := range r.peers.All() {
		if p.dial != nil || len(p.lanes) != len(r.bandwidths) {
			return false
		}
	}
	return true
}

func TestEachPairOfInterfacesGetsOneLaneWhoeverDials(t *testing.T) {
	for _, diallers := range [][]int{{0}, {1}, {0, 1}} {
		t.Run(fmt.Sprint(diallers), func(t *testing.T) {
			onBoth(t, func(t *testing.T, c *cluster) {
				r, until := c.ranks(t, 2)
				for _, i := range diallers {
					require.NoError(t, r[i].Dial(r[1-i].cfg.Self, r[1-i].Address()))
				}
				until(func() bool { return r[0].settled() && r[1].settled() })
				for _, r := range r {
					assert.ElementsMatch(t, []int64{1001, 2001}, r.bandwidths, "the slower end of each")
					assert.Empty(t, r.unreachable)
				}
			})
		})
	}
}

func TestAddressThatNeverAnswersDelaysNoOther(t *testing.T) {
	onBoth(t, func(t *testing.T, c *cluster) {
		r, until := c.ranks(t, 3)
		address := r[1].listeners(t)
		address.Listeners[0] = r[2].listeners(t).Listeners[0] // which is never polled
		require.NoError(t, r[0].Dial(r[1].cfg.Self, address.Append(nil)))
		until(func() bool { return len(r[0].bandwidths) > 0 })
		assert.False(t, r[0].settled(), "the silent address is still being tried")
	})
}

func TestUnreachableListsEveryAddress(t *testing.T) {
	onBoth(t, func(t *testing.T, c *cluster) {
		r, until := c.ranks(t, 3)
		address := r[2].listeners(t)
		require.NoError(t, r[2].Close())
		address.Listeners[1] = r[1].listeners(t).Listeners[1]
		address.Listeners[2].At = netip.MustParseAddrPort("10.9.0.1:1")
		require.NoError(t, r[0].Dial(r[2].cfg.Self, address.Append(nil)))
		until(r[0].settled)
		require.Len(t, r[0].unreachable, 1)
		assert.ErrorIs(t, r[0].unreachable[0], btl.ErrUnreachable)
		for i, cause := range []string{"connection refused", "another rank listens there", "no route"} {
			assert.ErrorContains(t, r[0].unreachable[0], fmt.Sprintf("%v: %s", address.Listeners[i].At, cause))
		}
	})
}
