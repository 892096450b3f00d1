//go:build ucx && rdma && cgo && linux && !portable

package ucx

import (
	"bytes"
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// These tests need an RDMA device, and a process without CAP_IPC_LOCK, for which the memlock limit holds.

func pinnedBytes(t *testing.T) uint64 {
	status, err := os.ReadFile("/proc/self/status")
	require.NoError(t, err)
	kb, err := strconv.ParseUint(string(regexp.MustCompile(`VmPin:\s*(\d+)`).FindSubmatch(status)[1]), 10, 64)
	require.NoError(t, err)
	return kb << 10
}

// LimitMemlock lets the process pin only so much more, until the test ends.
func LimitMemlock(t *testing.T, more uint64) {
	var old unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &old))
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: pinnedBytes(t) + more, Max: old.Max}))
	t.Cleanup(func() { require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &old)) })
}

func TestMemlockLimitInsideASegmentLeavesNothingPinned(t *testing.T) {
	require.True(t, HasDevice())
	s, segment := newSide(t, 0, localTraits()), mapped(t, 8*testChunk)
	l, before := audit(t, s), pinnedBytes(t)
	LimitMemlock(t, 4*testChunk)
	require.ErrorContains(t, s.Keep(segment), "ulimit -l")
	assert.Positive(t, l.maps)
	assert.Equal(t, before, pinnedBytes(t))
}

func TestMemlockLimitOnTheLocalBufferLeavesTheLaneUsable(t *testing.T) {
	a, b := connectedPair(t)
	local, remote := mapped(t, 4<<20).Data, mapped(t, 4<<20).Data
	move(t, a, b, (*lane).Get, local, remote, 0)
	_, key, err := b.Register(remote, nil)
	require.NoError(t, err)
	LimitMemlock(t, 2<<20)
	clear(local)
	require.NoError(t, a.lane.Get(local, key, 0, 0))
	until(t, func() bool { return len(a.results) == 2 }, a, b)
	assert.True(t, a.results[1] != nil || bytes.Equal(local, remote), "it succeeded, and the bytes are wrong")
	move(t, a, b, (*lane).Put, local[:100], remote[:100], 0)
}
