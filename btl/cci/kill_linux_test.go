package cci_test

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/cci"
	"github.com/rankwire/rankwire/internal/test/jobtest"
)

const victimEnv = "CCI_TEST_VICTIM"

// sleeper opens a module that, like an idle rank, polls only when it is woken.
func sleeper(t *testing.T, open opener, rank int32) (e *end, until func(cond func() bool)) {
	bell, cfg := make(chan struct{}, 1), config(rank)
	cfg.Wake = func() {
		select {
		case bell <- struct{}{}:
		default:
		}
	}
	module, err := open(cfg, cci.Options{Include: []string{"lo"}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, module.Close()) })
	e = &end{module: module}
	return e, func(cond func() bool) {
		for patience := time.After(30 * time.Second); !cond(); module.Disarm() {
			if module.Poll(e) || !module.Arm(btl.OnUrgent) {
				continue
			}
			select {
			case <-bell:
			case <-patience:
				t.Fatal("nothing happened")
			}
		}
	}
}

func TestMain(m *testing.M) {
	jobtest.HeedShort()
	m.Run()
}

func TestProcessesSleepingRankLosesAKilledPeerWithinASecond(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		if os.Getenv(victimEnv) != "" {
			victim, until := sleeper(t, open, 1)
			fmt.Printf("%x\n", victim.module.Address())
			until(func() bool { return victim.lost })
			return
		}
		program, err := os.Executable()
		require.NoError(t, err)
		victim := exec.CommandContext(t.Context(), program, "-test.run="+t.Name())
		victim.Env = append(os.Environ(), victimEnv+"=1")
		stdout, err := victim.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, victim.Start())
		t.Cleanup(func() { _ = victim.Wait() })
		var address []byte
		_, err = fmt.Fscanf(stdout, "%x\n", &address)
		require.NoError(t, err)

		survivor, until := sleeper(t, open, 0)
		require.NoError(t, survivor.module.Dial(btl.Name{Rank: 1}, address))
		until(func() bool { return survivor.lane != nil })
		// An answer shows that all was acknowledged, so no retransmission will find the death.
		require.NoError(t, survivor.lane.(btl.RDMA).Get(nil, make([]byte, 20), 0, 1))
		until(func() bool { return survivor.events > 0 })

		require.NoError(t, victim.Process.Kill())
		killed := time.Now()
		until(func() bool { return survivor.lost })
		assert.Less(t, time.Since(killed), time.Second)
	})
}
