//go:build ucx && rdma && cgo && linux && !portable

package ucx_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl/ucx"
	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
)

func TestMemlockLimitTurnsARendezvousIntoFragments(t *testing.T) {
	const size = 4 << 20
	t.Setenv("RANKWIRE_BTL", "ucx")
	t.Setenv("RANKWIRE_RENDEZVOUS", "get")
	mpitest.Run(t, 2, func(rank *testing.T, c *mpi.Comm) {
		for round, protocol := range []string{"rendezvous/get", "rendezvous/fragments"} {
			sent := bytes.Repeat([]byte{1, 2, 3, byte(round)}, size/4)
			if c.Rank() == 0 {
				require.NoError(rank, mpi.Send(c, sent, 1, 0))
			} else {
				got, _, err := mpi.RecvAppend[byte](c, nil, 0, 0)
				require.NoError(rank, err)
				assert.True(rank, bytes.Equal(sent, got))
				_, used := c.Route(0, size)
				assert.Equal(rank, protocol, used)
			}
			require.NoError(rank, c.Barrier())
			if c.Rank() == 0 && round == 0 {
				ucx.LimitMemlock(t, size-1<<20)
			}
		}
		_, err := mpi.Alloc[byte](c, size)
		assert.ErrorContains(rank, err, "ulimit -l")
	})
}
