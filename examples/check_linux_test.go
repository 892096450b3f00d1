package examples

import (
	"bufio"
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/internal/test/jobtest"
)

func TestMain(m *testing.M) {
	jobtest.HeedShort()
	m.Run()
}

// runs gives the arguments that keep each example short. One that is not here runs with none.
func runs() map[string][]string {
	return map[string][]string{
		"jacobi":   {"-size 32 -steps 50"},
		"npb_ft":   {"-grid 16x16x16 -steps 2"},
		"service":  {"-listen 127.0.0.1:0 -for 200ms"},
		"taskfarm": {"-below 100000 -tasks 20"},
		"mpi_ping": {
			"-sizes 4M -verify", "-sizes 4M -test stream",
			"-sizes 1M -test allreduce", "-sizes 1M -test alltoall", "-sizes 1M -test bcast",
		},
	}
}

func TestProcessesEveryExamplePassesTheCheckSilently(t *testing.T) {
	bin := t.TempDir()
	output, err := jobtest.Build("-ldflags=-w", "-o", bin, "../cmd/rankrun", "./...").CombinedOutput()
	require.NoError(t, err, "%s", output)
	// start returns the first line of output, and a function that judges the job.
	start := func(t *testing.T, ranks, name, args string) (string, func()) {
		cmd := exec.CommandContext(t.Context(), filepath.Join(bin, "rankrun"),
			append([]string{"--check", "--timeout", "100", "-n", ranks, filepath.Join(bin, name)}, strings.Fields(args)...)...)
		var stderr bytes.Buffer
		cmd.Dir, cmd.Stderr = t.TempDir(), &stderr
		cmd.Env = append(os.Environ(), "JOIN_SECRET=the secret of this test alone", "RANKWIRE_IF_INCLUDE=lo")
		stdout, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		line, _ := bufio.NewReader(stdout).ReadString('\n')
		return line, func() {
			assert.NoError(t, cmd.Wait(), args)
			assert.Empty(t, stderr.String(), args)
			assert.NotEmpty(t, line, args)
		}
	}
	mains, err := filepath.Glob("*/main.go")
	require.NoError(t, err)
	require.NotEmpty(t, mains)
	for _, file := range mains {
		name := filepath.Dir(file)
		if name == "python" {
			continue // it needs mpi4py, so internal/test/libmpi checks it
		}
		t.Run(name, func(t *testing.T) {
			if name == "join" {
				line, judgeListener := start(t, "2", name, "listen 127.0.0.1:0")
				_, judgeDialler := start(t, "2", name, "dial "+strings.TrimPrefix(line, "listening at "))
				judgeDialler()
				judgeListener()
				return
			}
			all, ranks := runs()[name], "4"
			if all == nil {
				all = []string{""}
			} else if name == "mpi_ping" {
				ranks = "2"
			}
			for _, args := range all {
				_, judge := start(t, ranks, name, args)
				judge()
			}
		})
	}
}
