//go:build ucx && cgo && linux && !portable

package ucx

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl"
)

//go:embed testdata/wrapper.c
var wrapperSource string

// wrap has the test's modules load testdata/wrapper.c, and returns a reader of the calls that it notes.
func wrap(t *testing.T, flags ...string) (calls func() []string) {
	// Loaded first, the real library binds its inner calls to itself.
	require.NoError(t, newSide(t, 0, localTraits()).Close())
	dir, inner := t.TempDir(), options().Library
	if !filepath.IsAbs(inner) {
		inner = "-lucp"
	}
	library, trace := filepath.Join(dir, "libwrapper.so"), filepath.Join(dir, "trace")
	require.NoError(t, os.WriteFile(trace, nil, 0o600))
	flags = append(flags, "-shared", "-fPIC", fmt.Sprintf("-DTRACE=%q", trace), "-o", library, "-xc", "-", "-xnone", "-Wl,--no-as-needed", inner)
	cc := exec.CommandContext(t.Context(), "cc", flags...)
	cc.Stdin = strings.NewReader(wrapperSource)
	output, err := cc.CombinedOutput()
	require.NoError(t, err, "%s", output)
	t.Setenv("RANKWIRE_UCX_LIBRARY", library)
	return func() []string {
		noted, err := os.ReadFile(trace)
		require.NoError(t, err)
		return strings.Fields(string(noted))
	}
}

func TestTooLowAThreadModeFailsOpen(t *testing.T) {
	for flag, why := range map[string]string{
		"LOWER_WORKER":  "a worker has the thread mode single, and needs serialized",
		"LOWER_CONTEXT": "a context has the thread mode serialized, and needs multi",
	} {
		t.Run(flag, func(t *testing.T) {
			wrap(t, "-D"+flag)
			_, err := Open(config(0), options())
			assert.ErrorContains(t, err, why)
			assert.ErrorContains(t, err, "--enable-mt")
		})
	}
}

// Over TCP a put leaves at once, and its flush needs the target's polls.
func TestKeyLastsUntilItsPutIsFlushed(t *testing.T) {
	useTCP(t)
	calls := wrap(t)
	local, remote := mapped(t, 8).Data, mapped(t, 8).Data
	a, b := connectedPair(t)
	move(t, a, b, (*lane).Put, local, remote, 0)
	_, key, err := b.Register(remote, nil)
	require.NoError(t, err)
	require.NoError(t, a.lane.Put(local, key, 0, 1))
	until(t, func() bool { return !a.Poll(a) })
	require.Len(t, a.results, 1)
	assert.Equal(t, []string{"unpack", "destroy", "unpack"}, calls())
	until(t, func() bool { return len(a.results) == 2 }, a, b)
	assert.Equal(t, []string{"unpack", "destroy", "unpack", "destroy"}, calls())
}

func TestKeysAreDestroyedBeforeTheirEndpoint(t *testing.T) {
	t.Setenv("UCX_TLS", "sysv") // without single copies, a transfer needs the target's polls
	for name, end := range map[string]func(*side){
		"LinkFails":    func(s *side) { s.lane.link.fail(btl.ErrClosed) },
		"ModuleCloses": func(s *side) { assert.NoError(t, s.Close()) },
	} {
		t.Run(name, func(t *testing.T) {
			calls := wrap(t)
			local, remote := mapped(t, 16).Data, mapped(t, 16).Data
			a, b := connectedPair(t)
			_, key, err := b.Register(remote, nil)
			require.NoError(t, err)
			require.NoError(t, a.lane.Get(local[:8], key, 0, 1))
			require.NoError(t, a.lane.Put(local[8:], key, 8, 2))
			end(a)
			until(t, func() bool { return a.lost != nil }, a)
			require.NoError(t, a.Close())
			assert.Equal(t, []string{"unpack", "unpack", "destroy", "destroy", "close"}, calls())
		})
	}
}
