//go:build !portable

package netif

import (
	"net"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAddressesAreThoseThatPackageNetFinds(t *testing.T) {
	interfaces, err := net.Interfaces()
	require.NoError(t, err)
	var want, got []string
	for _, ifc := range interfaces {
		addrs, err := ifc.Addrs()
		require.NoError(t, err)
		for _, a := range addrs {
			if ifc.Flags&net.FlagUp != 0 && !netip.MustParsePrefix(a.String()).Addr().IsLinkLocalUnicast() {
				want = append(want, ifc.Name+" "+a.String())
			}
		}
	}
	all, err := addresses()
	require.NoError(t, err)
	for _, a := range all {
		got = append(got, a.Name+" "+a.Prefix.String())
	}
	assert.Equal(t, want, got)
}

func TestTheRouteToLoopbackStartsThere(t *testing.T) {
	source, err := routeSource(netip.MustParseAddrPort("127.0.0.1:9"))
	require.NoError(t, err)
	assert.Equal(t, "127.0.0.1", source.String())
}
