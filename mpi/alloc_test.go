package mpi_test

import (
	"bytes"
	"math"
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/require"
)

func TestAllocatedMemoryCarriesMessagesAsItIsFreedAndMadeAgain(t *testing.T) {
	for _, method := range []string{"get", "put", "shared"} {
		t.Setenv("RANKWIRE_RENDEZVOUS", method)
		bothWays(t, 2, func(t *testing.T, c *mpi.Comm) {
			const n = 1<<20 + 3
			peer := 1 - c.Rank()
			for round := range 4 {
				memory, err := mpi.Alloc[byte](c, 2*n+5)
				require.NoError(t, err)
				require.True(t, bytes.Equal(make([]byte, 2*n+5), memory))
				out, in := memory[5:][:n], memory[5+n:]
				if round%2 == c.Rank() {
					in = make([]byte, n)
				}
				copy(out, patterned(n, round+c.Rank()))
				_, err = mpi.Sendrecv(c, out, peer, 0, in, peer, 0)
				require.NoError(t, err)
				require.True(t, bytes.Equal(patterned(n, round+peer), in))
				require.NoError(t, mpi.Free(c, memory))
			}
		})
	}
}

func TestFreeRefusesMemoryInUseAndMemoryFromElsewhere(t *testing.T) {
	mpitest.Run(t, 1, func(t *testing.T, c *mpi.Comm) {
		memory, err := mpi.Alloc[float64](c, 100)
		require.NoError(t, err)
		for _, r := range []mpi.Request{mpi.Irecv(c, memory[99:], 0, 0), mpi.SendInit(c, memory[:1], 0, 0)} {
			require.ErrorContains(t, mpi.Free(c, memory), "a request still uses the memory")
			r.Cancel()
			require.NoError(t, r.Free())
		}
		require.ErrorIs(t, mpi.Free(c, memory[1:]), mpi.ErrInvalid)
		require.ErrorIs(t, mpi.Free(c, []int{1}), mpi.ErrInvalid)
		require.NoError(t, c.Close())
		memory[0] = 1 // it outlasts the world
		require.NoError(t, mpi.Free(c, memory[:0]))
		require.ErrorIs(t, mpi.Free(c, memory), mpi.ErrInvalid)
	})
}

func TestAllocChecksItsArguments(t *testing.T) {
	mpitest.Run(t, 1, func(t *testing.T, c *mpi.Comm) {
		for _, n := range []int{-1, math.MaxInt / 4} {
			_, err := mpi.Alloc[int64](c, n)
			require.ErrorIs(t, err, mpi.ErrInvalid)
		}
		_, err := mpi.Alloc[*int](c, 1)
		require.ErrorIs(t, err, mpi.ErrInvalid)
		_, err = mpi.Alloc[byte](c, 1<<46)
		require.ErrorContains(t, err, "more than this host's memory")
		none, err := mpi.Alloc[int](c, 0)
		require.NoError(t, err)
		require.NoError(t, mpi.Free(c, none))
	})
}
