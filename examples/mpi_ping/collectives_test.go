package main

import (
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func verifyingBench(world *mpi.Comm, size int) *bench {
	all := size * world.Size()
	return &bench{world: world, size: size, verify: true, out: make([]byte, all), in: make([]byte, all)}
}

func TestCollectiveStepsPassTheirOwnVerification(t *testing.T) {
	mpitest.Run(t, 3, func(t *testing.T, world *mpi.Comm) {
		for _, size := range []int{0, 13, 70_000} {
			b := verifyingBench(world, size)
			for range 4 { // every rank is the root
				for _, step := range []func() error{b.barrier, b.allreduce, b.alltoall, b.bcast} {
					require.NoError(t, step())
				}
			}
		}
	})
}

func TestVerificationFindsACollectivesStaleData(t *testing.T) {
	mpitest.Run(t, 2, func(t *testing.T, world *mpi.Comm) {
		b := verifyingBench(world, 64)
		b.sent = uint64(world.Rank()) // so each expects another round's pattern
		assert.ErrorContains(t, b.allreduce(), "element 0 of 8")
		assert.ErrorContains(t, b.alltoall(), "of 64 is")
		assert.Equal(t, world.Rank() == 1, b.bcast() != nil)
	})
}
