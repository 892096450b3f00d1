//go:build hydra

package main

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func underHydra(t *testing.T, args ...string) *trial {
	r := underRankrun(t, append([]string{"-localhost", "127.0.0.1"}, args...)...)
	path, err := exec.LookPath("mpiexec.hydra")
	require.NoError(t, err)
	r.Path, r.Args[0] = path, path
	return r
}

func TestSpawnUnderHydra(t *testing.T) { testSpawn(t, underHydra) }

func TestASpawnedRankThatDiesEndsHydrasJob(t *testing.T) {
	for _, how := range []string{"exit", "kill", "abort"} {
		r := underHydra(t, "-n", "1", "rank", "spawn", "end", how)
		assert.Error(t, r.Run(), how)
		assert.Positive(t, r.ProcessState.ExitCode(), how)
	}
}
