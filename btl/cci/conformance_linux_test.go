package cci_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/btltest"
	"github.com/rankwire/rankwire/btl/cci"
	"github.com/rankwire/rankwire/btl/cci/ccitls"
	"github.com/rankwire/rankwire/internal/platform"
)

type opener = func(btl.Config, cci.Options) (btl.Module, error)

func onLoopback(open opener) btltest.Open {
	return func(t *testing.T, cfg btl.Config) btl.Module {
		m, err := open(cfg, cci.Options{Include: []string{"lo"}})
		require.NoError(t, err)
		return m
	}
}

func conform(t *testing.T, open opener) {
	if testing.Short() {
		btltest.RunInProcess(t, onLoopback(open))
	} else {
		btltest.Run(t, onLoopback(open))
	}
}

func TestTCPKeepsTheContract(t *testing.T) { conform(t, cci.OpenTCP) }
func TestTLSKeepsTheContract(t *testing.T) { conform(t, ccitls.Open) }

func TestSockKeepsTheContract(t *testing.T) {
	if platform.Portable {
		_, err := cci.OpenSock(config(0), cci.Options{})
		require.ErrorContains(t, err, "needs Linux")
		return
	}
	conform(t, cci.OpenSock)
}
