//go:build huge

package mpi_test

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/require"
)

func TestHugeMessageArrivesIntact(t *testing.T) {
	const size, chunk = 4<<30 + 1, 1 << 20
	pattern := patterned(chunk, 0)
	chunkAt := func(at int) []byte {
		binary.BigEndian.PutUint64(pattern, ^uint64(at))
		return pattern[:min(chunk, size-at)]
	}
	mpitest.RunProcs(t, 2, roles(func(t *testing.T, c *mpi.Comm) {
		buf := make([]byte, size)
		for at := 0; at < size; at += chunk {
			copy(buf[at:], chunkAt(at))
		}
		require.NoError(t, mpi.Send(c, buf, 1, 0))
		// A view with a gap cannot go by RDMA.
		v, err := mpi.Strided(buf, 2, size/2, size/2+1)
		require.NoError(t, err)
		require.NoError(t, mpi.WaitAll(mpi.IsendView(c, v, 1, 0)))
	}, func(t *testing.T, c *mpi.Comm) {
		buf := make([]byte, size)
		check := func() {
			for at := 0; at < size; at += chunk {
				require.True(t, bytes.HasPrefix(buf[at:], chunkAt(at)), "at %d", at)
			}
		}
		status, err := mpi.Recv(c, buf, 0, 0)
		require.NoError(t, err)
		require.Equal(t, size, status.Count)
		check()

		clear(buf[:size/2])
		clear(buf[size/2+1:])
		v, err := mpi.Strided(buf, 2, size/2, size/2+1)
		require.NoError(t, err)
		require.NoError(t, mpi.WaitAll(mpi.IrecvView(c, v, 0, 0)))
		check()
	}))
}
