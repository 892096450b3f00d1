// Package jobtest runs a test binary as the ranks of a real job under rankrun, for the
// tests that mpitest cannot host, such as those in which ranks die.
package jobtest

import (
	"bytes"
	"context"
	"crypto/rand"
	"flag"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rankwire/rankwire/internal/platform"
	"github.com/rankwire/rankwire/mpi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	rankFlag = "-jobtest.rank"
	// launcher names the variable with rankrun's path. If it is unset, Main builds one.
	launcher = "JOBTEST_RANKRUN"
	// patience ends a job that hangs, with a report, unless the test gives its own --timeout.
	patience = "60s"
)

// Main is the body of TestMain. In a rank it calls program with the arguments of Run.
// Tests that start jobs are named TestProcesses…, and -short leaves them out, since
// an emulator cannot start them.
func Main(m *testing.M, program func(world *mpi.Comm, args []string) error) {
	if len(os.Args) > 1 && os.Args[1] == rankFlag {
		mpi.Main(func(world *mpi.Comm) error { return program(world, os.Args[2:]) })
		return
	}
	if HeedShort(); !testing.Short() && os.Getenv(launcher) == "" {
		dir, err := os.MkdirTemp("", "jobtest")
		check(err)
		defer os.RemoveAll(dir)
		build := Build("-o", dir, "github.com/rankwire/rankwire/cmd/rankrun")
		build.Stderr = os.Stderr
		check(build.Run())
		check(os.Setenv(launcher, filepath.Join(dir, "rankrun")))
	}
	m.Run()
}

// Build is go build, for programs that are portable if the test is.
func Build(args ...string) *exec.Cmd {
	if platform.Portable {
		args = append([]string{"-tags=portable"}, args...)
	}
	return exec.Command("go", append([]string{"build"}, args...)...)
}

// NeedsLinux skips a test of something that the portable build does not have.
func NeedsLinux(t *testing.T, what string) {
	t.Helper()
	if platform.Portable {
		t.Skip("the portable build has no " + what)
	}
}

// HeedShort is the part of Main that leaves tests out, for packages that start their own processes.
func HeedShort() {
	if flag.Parse(); testing.Short() {
		check(flag.Set("test.skip", "^TestProcesses"))
	}
}

func check(err error) {
	if err != nil {
		log.Panic("jobtest: ", err)
	}
}

// Output is what a job printed.
type Output struct{ Stdout, Stderr string }

// Run runs rankrun with flags, on this binary with args. The test stops unless the
// job exits with 0, and fails if it leaves a process or a file.
func Run(t *testing.T, flags []string, args ...string) Output {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	line := append(append([]string{"--timeout", patience}, flags...), self, rankFlag)
	ctx := context.Background()
	if deadline, ok := t.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-time.Second))
		defer cancel()
	}
	job := exec.CommandContext(ctx, os.Getenv(launcher), append(line, args...)...)
	var stdout, stderr strings.Builder
	marker := "JOBTEST_JOB=" + rand.Text()
	job.Dir, job.Stdout, job.Stderr = t.TempDir(), &stdout, &stderr
	job.Env = append(job.Environ(), marker, "TMPDIR="+job.Dir, "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	require.NoError(t, job.Run(), "rankrun %q on %q:\n%s%s", flags, args, &stdout, &stderr)

	assert.Empty(t, processesWith(marker), "processes left")
	files, err := os.ReadDir(job.Dir)
	assert.NoError(t, err)
	assert.Empty(t, files, "files left")
	return Output{stdout.String(), stderr.String()}
}

func processesWith(marker string) (found []string) {
	paths, _ := filepath.Glob("/proc/[0-9]*/environ") // the pattern is well formed
	for _, path := range paths {
		if environ, err := os.ReadFile(path); err == nil && bytes.Contains(environ, []byte(marker)) {
			found = append(found, filepath.Dir(path))
		}
	}
	return found
}
