//go:build !portable

package segment

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func number(t *testing.T, path string) (n uint64) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	n, err = strconv.ParseUint(string(bytes.Fields(text)[0]), 10, 64)
	require.NoError(t, err)
	return n
}

func TestNewNamesTheLimitOfTheProcess(t *testing.T) {
	const size = 512 << 20
	mapped := number(t, "/proc/self/statm") * uint64(os.Getpagesize())
	for flag, limit := range map[string]struct {
		resource int
		value    uint64
	}{"-f": {unix.RLIMIT_FSIZE, size / 2}, "-n": {unix.RLIMIT_NOFILE, 0}, "-v": {unix.RLIMIT_AS, mapped + size/2}} {
		var old unix.Rlimit
		require.NoError(t, unix.Getrlimit(limit.resource, &old))
		require.NoError(t, unix.Setrlimit(limit.resource, &unix.Rlimit{Cur: limit.value, Max: old.Max}))
		_, _, err := New(size)
		require.NoError(t, unix.Setrlimit(limit.resource, &old))
		require.ErrorContains(t, err, "raise that limit (ulimit "+flag+")")
	}
}

func TestAliasNamesTheLimitOnMappings(t *testing.T) {
	limit := number(t, "/proc/sys/vm/max_map_count")
	if limit > 1<<20 {
		t.Skip("the limit is out of reach")
	}
	s, _, err := New(1)
	require.NoError(t, err)
	// At the limit the runtime cannot map anything either, so it is given little to do, and a heap with room.
	aliases := make([][]byte, 0, limit)
	runtime.KeepAlive(make([]byte, 64<<20))
	runtime.GC()
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	for err == nil {
		var alias []byte
		if alias, err = Alias(s); err == nil {
			aliases = append(aliases, alias)
		}
	}
	for _, alias := range aliases {
		require.NoError(t, Detach(alias))
	}
	require.NoError(t, Release(s))
	require.ErrorContains(t, err, fmt.Sprintf("may have %d mappings: raise that limit (sysctl vm.max_map_count)", limit))
}
