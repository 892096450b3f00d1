package start_test

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

const secret = "sixteen bytes or more"

// freeAddress is on a loopback address of its own where there are several, so that no other test's socket takes the port.
func freeAddress(t testing.TB) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.15.1:0")
	if err != nil {
		l, err = net.Listen("tcp", "127.0.0.1:0")
	}
	require.NoError(t, err)
	defer l.Close()
	return l.Addr().String()
}
