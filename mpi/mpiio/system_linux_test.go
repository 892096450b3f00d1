package mpiio_test

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rankwire/rankwire/internal/test/jobtest"
	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpiio"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const share = 3 << 20

func save(c *mpi.Comm, name string, beforeWrite, beforeClose func()) error {
	f, err := mpiio.Create(c, name)
	if err != nil {
		return err
	}
	beforeWrite()
	err = mpiio.Write(f, []byte(strings.Repeat("x", share)))
	beforeClose()
	if closing := f.Close(); err == nil || closing == nil {
		return closing
	}
	return err
}

func nothing() {}

// TestMain makes the test binary a rank, which saves a file. Its arguments are the
// name, what goes wrong, and on which rank. Each survivor prints its verdict.
func TestMain(m *testing.M) {
	jobtest.Main(m, func(world *mpi.Comm, args []string) error {
		name, beforeWrite, beforeClose := args[0], nothing, nothing
		die := func() { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL) } // it does not return
		if args[2] == strconv.Itoa(world.Rank()) {
			switch delay, _ := time.ParseDuration(args[1]); args[1] {
			case "full":
				if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: share, Max: share}); err != nil {
					return err
				}
			case "create":
				die()
			case "write":
				beforeWrite = die
			case "close":
				beforeClose = die
			case "rename":
				beforeClose = func() {
					go func() {
						for old, _ := os.Stat(name); ; {
							if now, _ := os.Stat(name); !os.SameFile(old, now) {
								die()
							}
						}
					}()
				}
			default:
				beforeClose = func() { time.AfterFunc(delay, die) }
			}
		}
		switch err := save(world, name, beforeWrite, beforeClose); {
		case err == nil:
			fmt.Println("saved")
		case errors.Is(err, syscall.EFBIG):
			fmt.Println("full")
		case errors.Is(err, mpi.ErrPeerLost) || errors.Is(err, mpi.ErrRevoked):
			fmt.Println("lost")
		default:
			return err
		}
		return nil
	})
}

func TestProcessesGetOneVerdictAndLeaveOneWholeFile(t *testing.T) {
	for fault, want := range map[string]string{
		"full 1":   "full",
		"create 0": "lost", "create 2": "lost", "write 0": "lost", "write 1": "lost", "close 0": "lost", "close 2": "lost",
		"rename 0": "saved", "rename 2": "saved",
		"100us 0": "", "1ms 1": "", "3ms 0": "", "10ms 0": "",
	} {
		t.Run(fault, func(t *testing.T) {
			name := checkpoint(t)
			job := jobtest.Run(t, []string{"-n", "4", "--keep-going"}, append([]string{name}, strings.Fields(fault)...)...)
			verdicts := strings.Fields(job.Stdout)
			require.GreaterOrEqual(t, len(verdicts), 3, job.Stderr)
			for _, verdict := range verdicts {
				assert.Equal(t, cmp.Or(want, verdicts[0]), verdict)
			}
			if verdicts[0] == "saved" {
				assertAlone(t, name, strings.Repeat("x", 4*share))
			} else {
				assertAlone(t, name, previous)
			}
		})
	}
}

func TestProcessesThatSeeDifferentFoldersGetAnError(t *testing.T) {
	mpitest.RunProcs(t, 3, func(t *testing.T, c *mpi.Comm) {
		name := checkpoint(t)
		t.Chdir(filepath.Dir(name))
		require.NoError(t, os.Chtimes(name, time.Time{}, time.Unix(int64(c.Rank()+1), 0)))
		_, err := mpiio.Create(c, "state")
		assert.ErrorContains(t, err, "all ranks must share the file system")
		_, err = mpiio.Open(c, "state")
		assert.ErrorContains(t, err, "all ranks must share the file system")
		assertAlone(t, name, previous)
	})
}

func TestReplacedFileKeepsItsModeAndItsLinks(t *testing.T) {
	name, links := checkpoint(t), t.TempDir()
	require.NoError(t, os.Chmod(name, 0o460))
	relative, err := filepath.Rel(links, name)
	require.NoError(t, err)
	for link, to := range map[string]string{"first": "second", "second": relative, "dangling": "new", "loop": "loop"} {
		require.NoError(t, os.Symlink(to, filepath.Join(links, link)))
	}
	mpitest.Run(t, 2, func(t *testing.T, c *mpi.Comm) {
		assert.NoError(t, save(c, filepath.Join(links, "first"), nothing, nothing))
		assert.NoError(t, save(c, filepath.Join(links, "dangling"), nothing, nothing))
		assert.ErrorContains(t, save(c, filepath.Join(links, "loop"), nothing, nothing), "symbolic links")
	})
	assertAlone(t, name, strings.Repeat("x", 2*share))
	mode := func(name string) fs.FileMode {
		info, err := os.Lstat(name)
		require.NoError(t, err)
		return info.Mode()
	}
	assert.Equal(t, fs.FileMode(0o460), mode(name))
	assert.Equal(t, fs.ModeSymlink, mode(filepath.Join(links, "first")).Type())
	require.NoError(t, os.WriteFile(filepath.Join(links, "plain"), nil, 0o666))
	assert.Equal(t, mode(filepath.Join(links, "plain")), mode(filepath.Join(links, "new")))
}

func TestFailedRenameFailsAllAndLeavesNoTemporaryFile(t *testing.T) {
	name := filepath.Join(t.TempDir(), "state")
	mpitest.Run(t, 3, func(t *testing.T, c *mpi.Comm) {
		assert.ErrorContains(t, save(c, name, nothing, func() { assert.NoError(t, os.MkdirAll(name, 0o755)) }), "rename")
		entries, err := os.ReadDir(filepath.Dir(name))
		require.NoError(t, err)
		assert.Len(t, entries, 1)
	})
}
