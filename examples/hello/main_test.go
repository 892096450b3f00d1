package main

import (
	"strings"
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/require"
)

func TestRankZeroPrintsEveryGreetingInOrder(t *testing.T) {
	var out strings.Builder
	mpitest.Run(t, 3, func(t *testing.T, world *mpi.Comm) { require.NoError(t, hello(world, &out)) })
	require.Equal(t, "hello from rank 0 of 3\nhello from rank 1 of 3\nhello from rank 2 of 3\n", out.String())
}
