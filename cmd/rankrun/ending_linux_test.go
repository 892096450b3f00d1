package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/internal/platform"
)

func TestTheRankThatFailedFirstIsNamed(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		victim, survivors string
		code              int
		want              string
	}{
		{"exit 3", "hang", 3, "exited with code 3"},
		{"exit 1", "abort 1", 1, "exited with code 1"},
		{"kill 9", "abort 1", 137, `was killed by signal 9 \(SIGKILL\)`},
		{"kill 9", "exit 1", 137, `was killed by signal 9 \(SIGKILL\)`},
		{"abort 1", "exit 4", 1, "aborted the job with code 1"},
		{"abort 7", "abort 1", 7, "aborted the job with code 7"},
		{"abort 0", "hang", 0, "aborted the job with code 0"},
		{"exit 0", "abort 1", 1, "exited without closing"},
		{"early", "hang", 1, "exited before Init"},
	} {
		t.Run(c.victim+" then "+c.survivors, func(t *testing.T) {
			everywhere(t, func(t *testing.T, start func(...string) *trial) {
				r := start("-n", "4", "rank", "fall", c.victim, c.survivors).finish(c.code)
				assert.Regexp(t, `^rankrun: rank 2 on \S+ `+c.want+`.*\n$`, r.stderr.String())
			})
		})
	}
}

// family is a wrapper script whose descendants try to get away.
var family = `trap '' TERM; sleep 3600 & (` + detach() + ` sh -c 'sleep 3600 & echo ready; wait' &); sleep 3600`

// detach is the furthest that a descendant can go and still be found.
func detach() string {
	if platform.Portable {
		return "env"
	}
	return "setsid"
}

// harmlessSignal reaches the ranks, and does not end the job.
func harmlessSignal() syscall.Signal {
	if platform.Portable {
		return syscall.SIGUSR2
	}
	return syscall.SIGUSR1
}

func TestNothingOutlivesAKilledRankrun(t *testing.T) {
	everywhere(t, func(t *testing.T, start func(...string) *trial) {
		r := start("-n", "2", "--preload-binary", "sh", "-c", family)
		// As sshd does, keep the remote shell apart from the client, which dies with rankrun.
		r.write("remote", `exec 3<&0; setsid "$2" <&3 3<&- & wait`)
		r.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		r.follow().expect("ready", "ready")
		require.NoError(t, syscall.Kill(-r.Process.Pid, syscall.SIGKILL))
		r.finish(-1)
	})
}

func TestNothingOutlivesARankrunKilledDuringTheBuild(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "main.go")
	r.write("main.go", goProgram)
	r.write("stall", `touch "$0.reached"; sleep 3600`)
	r.Env = append(r.Env, fmt.Sprintf(`GOFLAGS='-toolexec=sh %s/stall'`, r.Dir))
	require.NoError(t, r.Start())
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.FileExists(t, filepath.Join(r.Dir, "stall.reached"))
	}, patience, 5*time.Millisecond)
	require.NoError(t, r.Process.Kill())
	r.finish(-1)
}

func TestNothingOutlivesAKilledAgent(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "-n", "2", "sh", "-c", family, ":", "main.go")
	r.write("main.go", goProgram)
	r.follow().expect("ready", "ready")
	for pid, name := range r.processes() {
		if name == "rankwire-agent" {
			require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
		}
	}
	assert.Contains(t, r.finish(1).stderr.String(), "lost host")
}

func TestLeftoversOfASuccessfulJobAreHeardAndThenKilled(t *testing.T) {
	everywhere(t, func(t *testing.T, start func(...string) *trial) {
		r := start("-n", "1", "sh", "-c", detach()+" sleep 3600 & printf done").finish(0)
		assert.Equal(t, "done", r.stdout.String())
		assert.Empty(t, r.processes())
	})
}

func TestTimeoutEndsRanksThatIgnoreSIGTERM(t *testing.T) {
	everywhere(t, func(t *testing.T, start func(...string) *trial) {
		r := start("-n", "2", "--timeout", "0.5", "sh", "-c", family).finish(124)
		assert.Contains(t, r.stderr.String(), "rankrun: the job was ended at its timeout of 500ms\n")
	})
}

func TestSignalsReachTheRanks(t *testing.T) {
	t.Parallel()
	for signal, code := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGTERM: 143, harmlessSignal(): 0} {
		t.Run(signal.String(), func(t *testing.T) {
			everywhere(t, func(t *testing.T, start func(...string) *trial) {
				r := start("-n", "2", "rank", "trap")
				output := r.follow()
				output.expect("ready", "ready")
				require.NoError(t, r.Process.Signal(signal))
				output.expect("caught "+signal.String(), "caught "+signal.String())
				r.finish(code)
			})
		})
	}
}

func TestSuspendingRankrunSuspendsTheRanks(t *testing.T) {
	everywhere(t, func(t *testing.T, start func(...string) *trial) {
		r := start("-n", "2", "rank", "trap")
		output := r.follow()
		output.expect("ready", "ready")
		require.NoError(t, r.Process.Signal(syscall.SIGTSTP))
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			var stopped []string
			for pid, name := range r.processes() {
				if stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); strings.Contains(string(stat), ") T ") {
					stopped = append(stopped, name)
				}
			}
			assert.ElementsMatch(t, []string{"rankrun", "rank", "rank"}, stopped)
		}, patience, 5*time.Millisecond)
		require.NoError(t, r.Process.Signal(syscall.SIGCONT))
		require.NoError(t, r.Process.Signal(harmlessSignal()))
		output.expect("caught", "caught")
		r.finish(0)
	})
}

func TestAHostThatDropsItsConnectionEndsTheJob(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "--launch-agent", "sh remote", "-H", "a,b", "sh", "-c", `rank ring; [ $ON_HOST = b ] && kill -9 $PPID; exec sleep 3600`)
	assert.Contains(t, r.finish(1).stderr.String(), "rankrun: lost host b: ")
}
