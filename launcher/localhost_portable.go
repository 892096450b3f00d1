//go:build unix && (!linux || portable)

package launcher

import (
	"net"
	"net/netip"
)

// localAddresses may miss some, which then go through ssh.
func localAddresses() map[netip.Addr]bool {
	list, _ := net.InterfaceAddrs()
	addresses := map[netip.Addr]bool{}
	for _, entry := range list {
		if prefix, err := netip.ParsePrefix(entry.String()); err == nil {
			addresses[prefix.Addr()] = true
		}
	}
	return addresses
}
