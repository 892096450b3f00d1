package cci_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/btltest"
	"github.com/rankwire/rankwire/btl/cci"
)

type opener = func(btl.Config, cci.Options) (btl.Module, error)

func onLoopback(open opener) btltest.Open {
	return func(t *testing.T, cfg btl.Config) btl.Module {
		m, err := open(cfg, cci.Options{Include: []string{"lo"}})
		require.NoError(t, err)
		return m
	}
}

func TestTCPKeepsTheContract(t *testing.T)  { btltest.Run(t, onLoopback(cci.OpenTCP)) }
func TestSockKeepsTheContract(t *testing.T) { btltest.Run(t, onLoopback(cci.OpenSock)) }
