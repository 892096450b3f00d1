package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rankwire/rankwire/internal/test/jobtest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestJobsOfTwoLaunchersJoin(t *testing.T) {
	bin := t.TempDir()
	output, err := jobtest.Build("-o", bin, ".", "../../cmd/rankrun").CombinedOutput()
	require.NoError(t, err, "%s", output)
	job := func(ranks, secret string, args ...string) *exec.Cmd {
		args = append([]string{"--timeout", "60", "-n", ranks, filepath.Join(bin, "join")}, args...)
		cmd := exec.CommandContext(t.Context(), filepath.Join(bin, "rankrun"), args...)
		cmd.Env = append(os.Environ(), "RANKWIRE_IF_INCLUDE=lo", "JOIN_SECRET="+secret)
		return cmd
	}
	const secret = "the secret of both jobs"

	listener := job("2", secret, "listen", "127.0.0.1:0")
	listener.Stderr = os.Stderr
	pipe, err := listener.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, listener.Start())
	stdout := bufio.NewReader(pipe)
	line, err := stdout.ReadString('\n')
	require.NoError(t, err)
	address := strings.TrimSpace(strings.TrimPrefix(line, "listening at"))

	output, err = job("1", "a guess at the secret", "dial", address).CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(output), "different secrets")

	output, err = job("3", secret, "dial", address).CombinedOutput()
	assert.NoError(t, err)
	assert.Equal(t, "3 ranks are now 5, whose numbers add up to 10\n", string(output))
	output, _ = io.ReadAll(stdout)
	assert.Equal(t, "2 ranks are now 5, whose numbers add up to 10\n", string(output))
	assert.NoError(t, listener.Wait())
}
