package launcher

import (
	"net/netip"
	"strings"
	"sync"
	"syscall"
)

// localNames returns a test for the names of this machine. It asks no name server, since
// a name may be an alias that only ssh knows. A name with a user is never local.
func localNames(hostname string) func(name string) bool {
	hostname = strings.ToLower(hostname)
	short, _, _ := strings.Cut(hostname, ".")
	addresses := sync.OnceValue(localAddresses)
	return func(name string) bool {
		if address, err := netip.ParseAddr(name); err == nil {
			return name == "127.0.0.1" || name == "::1" || addresses()[address]
		}
		name = strings.ToLower(name)
		return name == "localhost" || name == hostname || name == short
	}
}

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
