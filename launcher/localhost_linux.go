//go:build !portable

package launcher

import (
	"net/netip"
	"syscall"
)

// localAddresses does without package net, which would link rankrun against the C library
// and so keep --preload-binary from working on unlike hosts. What it misses goes through ssh.
func localAddresses() map[netip.Addr]bool {
	table, _ := syscall.NetlinkRIB(syscall.RTM_GETADDR, syscall.AF_UNSPEC)
	messages, _ := syscall.ParseNetlinkMessage(table)
	addresses := map[netip.Addr]bool{}
	for _, m := range messages {
		attributes, _ := syscall.ParseNetlinkRouteAttr(&m)
		var own []byte
		for _, a := range attributes {
			// Where both are given, IFA_ADDRESS may be the far end of a tunnel.
			if a.Attr.Type == syscall.IFA_LOCAL || a.Attr.Type == syscall.IFA_ADDRESS && own == nil {
				own = a.Value
			}
		}
		if address, ok := netip.AddrFromSlice(own); ok {
			addresses[address] = true
		}
	}
	return addresses
}
