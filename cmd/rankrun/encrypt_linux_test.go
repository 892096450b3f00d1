package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Package net would link it against the C library, and then --preload-binary fails on unlike hosts.
func TestRankrunImportsNeitherNetNorTLS(t *testing.T) {
	t.Parallel()
	list, err := exec.Command("go", "list", "-tags=", "-deps", ".").Output()
	require.NoError(t, err)
	packages := strings.Fields(string(list))
	assert.Contains(t, packages, "github.com/rankwire/rankwire/btl/cci")
	assert.NotContains(t, packages, "net")
	assert.NotContains(t, packages, "crypto/tls")
}

func TestEncryptedJobRuns(t *testing.T) {
	everywhere(t, func(t *testing.T, start func(...string) *trial) {
		for _, flags := range [][]string{{"--encrypt"}, {"--encrypt", "--keep-going", "--btl", "cci-tcp"}} {
			r := start(append(flags, "-n", "2", "--stats", "rank", "traffic")...).finish(0)
			assert.Regexp(t, `\| rendezvous/\w+ \| 1 \| 1048576\n`, tidy(r.stderr.String()))
		}
	})
}

func TestTransportThatCannotEncryptStartsNoRank(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"cci-sock", "ucx"} {
		r := newTrial(t, "--encrypt", "--btl", "cci-tcp,"+transport, "echo", "started").finish(exitUsage)
		assert.Contains(t, r.stderr.String(), transport+", which RANKWIRE_BTL names, cannot encrypt")
		assert.Empty(t, r.stdout.String())
	}
	assert.Contains(t, newTrial(t, "info", "--encrypt").finish(0).stdout.String(), "cci-sock is unavailable: it cannot encrypt")
}

func TestRanksThatDifferAboutEncryptionDoNotStart(t *testing.T) {
	t.Parallel()
	on, off := []string{"-env", "RANKWIRE_ENCRYPT", "on", "rank", "traffic"}, []string{"rank", "traffic"}
	for want, programs := range map[string][2][]string{"on for rank 0 and off for rank 1": {on, off}, "on for rank 1 and off for rank 0": {off, on}} {
		r := newTrial(t, slices.Concat([]string{"-n", "1"}, programs[0], []string{":", "-n", "1"}, programs[1])...)
		require.Error(t, r.Run())
		assert.Contains(t, r.stderr.String(), "RANKWIRE_ENCRYPT is "+want)
	}
}
