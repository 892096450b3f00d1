//go:build unix

package launcher

import (
	"net/netip"
	"strings"
	"sync"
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
