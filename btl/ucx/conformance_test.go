//go:build ucx && cgo && linux && !portable

package ucx

import (
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/btltest"
)

// The tests use the UCX that RANKWIRE_UCX_LIBRARY names, and the transports in UCX_TLS.
func options() Options { return Options{Library: os.Getenv("RANKWIRE_UCX_LIBRARY")} }

func openHere(t *testing.T, cfg btl.Config) btl.Module {
	m, err := Open(cfg, options())
	require.NoError(t, err)
	return m
}

// openApart opens modules that take each other for ranks of other hosts, and so have no lifelines.
func openApart(t *testing.T, cfg btl.Config) btl.Module {
	apart := localTraits()
	apart.host = rand.Uint64()
	m, err := open(cfg, options(), apart)
	require.NoError(t, err)
	return m
}

func useTCP(t *testing.T) {
	t.Setenv("UCX_TLS", "tcp")
	t.Setenv("UCX_NET_DEVICES", "lo")
}

func TestConformance(t *testing.T) { btltest.Run(t, openHere) }

func TestConformanceBetweenHostsOverTCP(t *testing.T) {
	useTCP(t)
	btltest.Run(t, openApart)
}
