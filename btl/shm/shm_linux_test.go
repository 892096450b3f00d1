//go:build !portable

package shm

import (
	"testing"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/btltest"
	"github.com/stretchr/testify/require"
)

func opener(opt Options) btltest.Open {
	return func(t *testing.T, cfg btl.Config) btl.Module {
		m, err := Open(cfg, opt)
		require.NoError(t, err)
		return m
	}
}

func TestConformance(t *testing.T) { btltest.Run(t, opener(Options{})) }

func TestConformanceWithSmallRingsAndNoRDMA(t *testing.T) {
	btltest.RunInProcess(t, opener(Options{NoRDMA: true, LocalRanks: 256}))
}

func TestAnotherVersionIsRefusedByName(t *testing.T) {
	m := opener(Options{})(t, btl.Config{Wake: func() {}})
	defer m.Close()
	address := m.Address()
	address[0]++
	err := m.Dial(btl.Name{Rank: 1}, address)
	require.ErrorIs(t, err, btl.ErrUnreachable)
	require.ErrorContains(t, err, "speaks shm version 3 and this rank 2")
}
