package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	stdflag "flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/internal/launch/control"
	"github.com/rankwire/rankwire/internal/platform"
)

// patience bounds every wait. Nothing should come near it.
const patience = time.Minute

// TestMain lets the test binary stand in for rankrun, its agent and a rank, so that the
// race detector sees all three.
func TestMain(m *testing.M) {
	switch name := filepath.Base(os.Args[0]); {
	case name == "rankrun" || len(os.Args) > 1 && os.Args[1] == control.AgentFlag:
		main()
	case name == "rank":
		rankMain(os.Args[1], os.Args[2:])
	default:
		// An emulator cannot start processes, which leaves the tests of the command line.
		if stdflag.Parse(); testing.Short() {
			check(stdflag.Set("test.run", "CommandLine|Warning|BadFlag|HelpAndVersion"))
		}
		m.Run()
	}
}

// trial is one run of rankrun, in a folder of its own. At the end of the test, it must
// have left no process and no temporary file.
type trial struct {
	*exec.Cmd
	t              *testing.T
	marker, temp   string
	stdout, stderr bytes.Buffer
}

// remote reaches every host by running the shell here, with a bare environment.
const remote = `#!/bin/sh
case $1 in down) echo "ssh: connect to host $1 port 22: No route to host" >&2; exit 255 ;; esac
printf 'Welcome to %s' "$1"
exec env -i PATH="$PATH" TMPDIR="$TMPDIR" GORACE="$GORACE" TRIAL="$TRIAL" ON_HOST="$1" "$2"
`

func newTrial(t *testing.T, args ...string) *trial {
	t.Helper()
	dir, bin := t.TempDir(), t.TempDir()
	self, err := os.Executable()
	require.NoError(t, err)
	for _, name := range []string{"rankrun", "rank"} {
		require.NoError(t, os.Symlink(self, filepath.Join(bin, name)))
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	r := &trial{Cmd: exec.CommandContext(ctx, filepath.Join(bin, "rankrun"), args...), t: t, marker: "TRIAL=" + rand.Text(), temp: t.TempDir()}
	r.Dir, r.Stdout, r.Stderr = dir, &r.stdout, &r.stderr
	for _, entry := range os.Environ() {
		if !slices.ContainsFunc([]string{"SLURM_", "PBS_", "LSB_", "PE_HOSTFILE=", "OMPI_MCA_", "PRTE_MCA_", "HYDRA_", "MPIEXEC_", "HWLOC_", "RANKWIRE_", "GOMAXPROCS="}, func(p string) bool { return strings.HasPrefix(entry, p) }) {
			r.Env = append(r.Env, entry)
		}
	}
	r.Env = append(r.Env, r.marker, "TMPDIR="+r.temp, "PATH="+bin+":"+os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	r.write("remote", remote)
	t.Cleanup(func() {
		cancel()
		assert.EventuallyWithT(t, func(t *assert.CollectT) {
			assert.Empty(t, r.processes(), "processes left")
			files, _ := os.ReadDir(r.temp)
			assert.Empty(t, files, "files left")
		}, patience, 5*time.Millisecond)
	})
	return r
}

// everywhere runs a test on this host, on two others, and on two of which one has a relay for the
// other. It passes the flags that choose them.
func everywhere(t *testing.T, test func(t *testing.T, start func(args ...string) *trial)) {
	t.Parallel()
	for name, flags := range map[string][]string{
		"local":   nil,
		"remote":  {"--launch-agent", "sh remote", "-H", "a,b"},
		"relayed": {"--launch-agent", "sh remote", "-H", "a,b", "--fan-out", "1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, func(args ...string) *trial { return newTrial(t, append(flags, args...)...) })
		})
	}
}

func (r *trial) write(name, content string) {
	r.t.Helper()
	path := filepath.Join(r.Dir, name)
	require.NoError(r.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(r.t, os.WriteFile(path, []byte(content), 0o600))
}

func (r *trial) mkfifo(name string) {
	require.NoError(r.t, syscall.Mkfifo(filepath.Join(r.Dir, name), 0o600))
}

// processes returns the command name of each live process of the trial, by pid.
func (r *trial) processes() map[int]string {
	found := map[int]string{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		environ, _ := os.ReadFile("/proc/" + entry.Name() + "/environ")
		if pid, err := strconv.Atoi(entry.Name()); err == nil && bytes.Contains(environ, []byte(r.marker)) {
			name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
			found[pid] = strings.TrimSpace(string(name))
			if platform.Portable {
				found[pid] = cmp.Or(roleOf(pid), found[pid])
			}
		}
	}
	return found
}

// roleOf returns the name that an agent or a relay cannot give itself in the portable build, or "".
func roleOf(pid int) string {
	switch line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); {
	case bytes.Contains(line, []byte("\x00"+control.AgentFlag+"\x00"+control.Relay)):
		return "rankwire-relay"
	case bytes.Contains(line, []byte("\x00"+control.AgentFlag+"\x00")):
		return "rankwire-agent"
	}
	return ""
}

// awaitProcesses waits until the trial has exactly so many processes of each name.
func (r *trial) awaitProcesses(want map[string]int) {
	r.t.Helper()
	require.EventuallyWithT(r.t, func(t *assert.CollectT) {
		found := map[string]int{}
		for _, name := range r.processes() {
			found[name]++
		}
		for name, count := range want {
			assert.Equal(t, count, found[name], name)
		}
	}, patience, 5*time.Millisecond)
}

// finish runs rankrun, or waits for it, and checks its exit code.
func (r *trial) finish(code int) *trial {
	r.t.Helper()
	if r.Process == nil {
		require.NoError(r.t, r.Start())
	}
	_ = r.Wait()
	assert.Equal(r.t, code, r.ProcessState.ExitCode(), "exit code; standard error:\n%s", &r.stderr)
	return r
}

// follow starts rankrun, and returns its output as it comes.
func (r *trial) follow() *transcript {
	r.t.Helper()
	read, write, err := os.Pipe()
	require.NoError(r.t, err)
	defer write.Close()
	r.Stdout = write
	require.NoError(r.t, r.Start())
	return newTranscript(r.t, read)
}

func (r *trial) lines() []string {
	return strings.Split(strings.TrimSuffix(r.stdout.String(), "\n"), "\n")
}

type transcript struct {
	t      *testing.T
	file   *os.File
	reader *bufio.Reader
}

func newTranscript(t *testing.T, file *os.File) *transcript {
	t.Cleanup(func() { file.Close() })
	require.NoError(t, file.SetReadDeadline(time.Now().Add(patience)))
	return &transcript{t, file, bufio.NewReader(file)}
}

// expect reads until each text has appeared in turn.
func (s *transcript) expect(texts ...string) {
	s.t.Helper()
	for _, text := range texts {
		for seen := []byte{}; !bytes.HasSuffix(seen, []byte(text)); {
			b, err := s.reader.ReadByte()
			require.NoError(s.t, err, "waiting for %q after %q", text, seen)
			seen = append(seen, b)
		}
	}
}
