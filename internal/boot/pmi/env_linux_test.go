package pmi

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/rankwire/rankwire/internal/platform"
)

func setRankEnv(t *testing.T, fd int) {
	t.Helper()
	for _, entry := range Environ(0, 1, fd) {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
}

func TestTheSocketIsHiddenFromChildren(t *testing.T) {
	server, rank, err := Pair()
	require.NoError(t, err)
	defer server.Close()
	defer rank.Close()
	go func() { assert.Nil(t, NewServer([]int{0}).Serve(0, server)) }()
	fd, err := unix.Dup(int(rank.Fd()))
	require.NoError(t, err)
	setRankEnv(t, fd)

	c, err := FromEnv()
	require.NoError(t, err)
	if !platform.Portable {
		assert.Equal(t, os.Getpid(), c.LauncherPID())
	}
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	require.NoError(t, err)
	assert.Equal(t, unix.FD_CLOEXEC, flags)
	assert.NoError(t, c.Finalize())
}

func TestAnUnrelatedDescriptorIsRefused(t *testing.T) {
	server, rank, err := Pair()
	require.NoError(t, err)
	defer server.Close()
	defer rank.Close()
	file, err := unix.Open(os.DevNull, unix.O_RDWR, 0)
	require.NoError(t, err)
	defer unix.Close(file)
	for _, fd := range []int{int(rank.Fd()), file, 1 << 20} {
		setRankEnv(t, fd)
		_, err := FromEnv()
		assert.ErrorContains(t, err, "is not the launcher's socket")
	}
}
