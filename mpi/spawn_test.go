package mpi_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/mpi"
)

// The tests that start processes are in cmd/rankrun.

func TestASpawnThatCannotBeTriedFailsOnAllRanksAndLeavesTheCommunicatorUsable(t *testing.T) {
	upToNine(t, func(t *testing.T, c *mpi.Comm) {
		root := c.Size() - 1
		for _, bad := range []struct {
			n     int
			argv  []string
			root  int
			cause error
			text  string
		}{
			{0, []string{"true"}, root, mpi.ErrInvalid, "cannot spawn 0 ranks"},
			{1 << 30, []string{"true"}, root, mpi.ErrInvalid, "want 1 to 1048576"},
			{1, nil, root, mpi.ErrInvalid, "names no program"},
			{1, []string{""}, root, mpi.ErrInvalid, "names no program"},
			{1, []string{"true", "a\x00b"}, root, mpi.ErrInvalid, "argv[1] has a NUL"},
			{1, []string{"true"}, c.Size(), mpi.ErrInvalid, "root"},
			{1, []string{"true"}, root, errors.ErrUnsupported, "run the program with rankrun"},
		} {
			merged, err := mpi.Spawn(c, bad.n, bad.argv, bad.root)
			assert.Nil(t, merged)
			assert.ErrorIs(t, err, bad.cause)
			assert.ErrorContains(t, err, bad.text)
		}
		require.NoError(t, c.Barrier())
		assert.Nil(t, c.Parent())
	})
}
