package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func output(t *testing.T, ranks int, opt options) string {
	var out strings.Builder
	mpitest.Run(t, ranks, func(t *testing.T, world *mpi.Comm) { require.NoError(t, run(world, opt, &out)) })
	return out.String()
}

// assertSolved multiplies the checkpoint's x by the matrix, edge by edge.
func assertSolved(t *testing.T, opt options) {
	data, err := os.ReadFile(opt.checkpoint)
	require.NoError(t, err)
	x, rest := make([]float64, opt.rows), make([]float64, opt.rows)
	_, err = binary.Decode(data[16:], binary.NativeEndian, x)
	require.NoError(t, err)
	for i := range x {
		rest[i] += shift*x[i] - rightSide(i)
		for _, j := range links(opt.rows, i) {
			rest[i] += x[i] - x[j]
			rest[j] += x[j] - x[i]
		}
	}
	assert.InDeltaSlice(t, make([]float64, opt.rows), rest, 10*tolerance)
}

func TestCheckpointOfFiveRanksRestartsOnOthers(t *testing.T) {
	for _, ranks := range []int{1, 2, 6} {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) {
			opt := options{rows: 501, steps: 20, every: 100, checkpoint: filepath.Join(t.TempDir(), "state")}
			assert.Contains(t, output(t, 5, opt), "from step 0 to step 20:")
			opt.steps = 1000
			assert.Contains(t, output(t, ranks, opt), "from step 20 to")
			assertSolved(t, opt)
		})
	}
}

func TestRanksMayOutnumberRowsButACheckpointMustHaveAsMany(t *testing.T) {
	opt := options{rows: 3, steps: 10, every: 1, checkpoint: filepath.Join(t.TempDir(), "state")}
	output(t, 5, opt)
	assertSolved(t, opt)
	opt.rows++
	mpitest.Run(t, 2, func(t *testing.T, world *mpi.Comm) {
		assert.ErrorContains(t, run(world, opt, nil), "has 3 rows, and -rows is 4")
	})
}
