// Package netif finds this host's interfaces, and the paths from them to a peer's.
// It never looks up a name, and sends nothing.
package netif

import (
	"fmt"
	"net/netip"

	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

// Bandwidths, in bytes a second, of interfaces that state no speed.
const (
	megabit           = 1e6 / 8
	unknownBandwidth  = 1000 * megabit
	loopbackBandwidth = 40000 * megabit
)

// Addr is one address of one interface.
type Addr struct {
	Name      string
	Interface uint32
	Prefix    netip.Prefix // the address, and the length of its subnet
	Bandwidth int64
}

// IP is the address itself.
func (a Addr) IP() netip.Addr { return a.Prefix.Addr() }

// Host is the network namespace that a rank lives in.
type Host struct {
	Place wire.Place
	// All are the addresses of the interfaces that are up; Chosen are those in use.
	All, Chosen []Addr
	// Source returns the address from which the kernel would send to a peer's.
	Source func(to netip.AddrPort) (netip.Addr, error)
}

// Discover describes the caller's namespace, and chooses its addresses.
func Discover(include, exclude []string) (*Host, error) {
	all, err := addresses()
	if err != nil {
		return nil, fmt.Errorf("listing the network interfaces: %w", err)
	}
	chosen, err := Choose(all, include, exclude)
	if err != nil {
		return nil, err
	}
	return &Host{Place: place(), All: all, Chosen: chosen, Source: routeSource}, nil
}
