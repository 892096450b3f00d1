//go:build ucx && cgo && linux

package ucx

import (
	"encoding/hex"
	"math/rand/v2"
	"os"
	"os/exec"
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

// The whole suite kills a peer in mid-write and then connects anew. UCX's shared
// memory does not survive that: the dead writer's slot blocks the one receive queue.
func TestConformance(t *testing.T) { btltest.RunInProcess(t, openHere) }

func TestKilledNeighbourIsLostWhileStillAZombie(t *testing.T) {
	const variable = "UCX_TEST_DIAL"
	if address, err := hex.DecodeString(os.Getenv(variable)); err == nil && len(address) > 0 {
		victim := newSide(t, 1, localTraits())
		require.NoError(t, victim.Dial(config(0).Self, address))
		until(t, func() bool { return victim.lost != nil }, victim)
		return
	}
	s := newSide(t, 0, localTraits())
	program, err := os.Executable()
	require.NoError(t, err)
	victim := exec.CommandContext(t.Context(), program, "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), variable+"="+hex.EncodeToString(s.Address()))
	require.NoError(t, victim.Start())
	t.Cleanup(func() { _ = victim.Wait() }) // it was killed
	until(t, func() bool { return s.lane != nil }, s)
	require.NoError(t, victim.Process.Kill())
	until(t, func() bool { return s.lost != nil }, s)
}

func TestConformanceBetweenHostsOverTCP(t *testing.T) {
	useTCP(t)
	btltest.Run(t, openApart)
}
