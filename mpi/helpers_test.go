package mpi_test

import (
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/require"
)

// large is a rendezvous on every transport.
const large = 200 << 10

type rankFunc = func(t *testing.T, c *mpi.Comm)

// roles runs one function on each rank.
func roles(each ...rankFunc) rankFunc {
	return func(t *testing.T, c *mpi.Comm) { each[c.Rank()](t, c) }
}

func pair(t *testing.T, first, second rankFunc) { mpitest.Run(t, 2, roles(first, second)) }

// bothWays runs f on goroutines, and then on processes.
func bothWays(t *testing.T, n int, f rankFunc) {
	mpitest.Run(t, n, f)
	mpitest.RunProcs(t, n, f)
}

// patterned differs for each seed and position.
func patterned(n, seed int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(i>>16 + i>>8*7 + i*13 + seed*101)
	}
	return b
}

// signal and await order two ranks, on a tag that the tests leave alone.
const signalTag = 1 << 30

func signal(t *testing.T, c *mpi.Comm, to int) {
	require.NoError(t, mpi.Send[byte](c, nil, to, signalTag))
}

func await(t *testing.T, c *mpi.Comm, from int) {
	_, err := mpi.Recv[byte](c, nil, from, signalTag)
	require.NoError(t, err)
}
