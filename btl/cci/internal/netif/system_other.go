//go:build !linux || portable

package netif

import (
	"net"
	"net/netip"

	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

func addresses() (all []Addr, err error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp == 0 {
			continue
		}
		list, err := i.Addrs()
		if err != nil {
			return nil, err
		}
		a := Addr{Name: i.Name, Interface: uint32(i.Index), Bandwidth: unknownBandwidth}
		if i.Flags&net.FlagLoopback != 0 {
			a.Bandwidth = loopbackBandwidth
		}
		for _, entry := range list {
			// Link-local addresses are left out: the same one can be on every link.
			if a.Prefix, err = netip.ParsePrefix(entry.String()); err == nil && (a.IP().IsLoopback() || a.IP().IsGlobalUnicast()) {
				all = append(all, a)
			}
		}
	}
	return all, nil
}

// routeSource connects a UDP socket, which consults the routes and sends nothing.
func routeSource(to netip.AddrPort) (netip.Addr, error) {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to))
	if err != nil {
		return netip.Addr{}, err
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), nil
}

// place is unknown, so only addresses tell hosts apart.
func place() wire.Place { return wire.Place{} }
