package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// spawning keeps a trial's ranks on the loopback interface, and on the transport that is under test.
func spawning(r *trial) *trial {
	r.Env = append(r.Env, "RANKWIRE_IF_INCLUDE=127.0.0.1")
	if btl := os.Getenv("RANKWIRE_BTL"); btl == "shm" && slices.Contains(r.Args, "--launch-agent") {
		r.Env = append(r.Env, "RANKWIRE_BTL=shm,cci-tcp")
	} else if btl != "" {
		r.Env = append(r.Env, "RANKWIRE_BTL="+btl)
	}
	return r
}

// launch functions take a command line that rankrun and mpiexec both understand.
type launchFunc func(t *testing.T, args ...string) *trial

func underRankrun(t *testing.T, args ...string) *trial { return spawning(newTrial(t, args...)) }

func TestSpawnUnderRankrun(t *testing.T) { testSpawn(t, underRankrun) }

func testSpawn(t *testing.T, launch launchFunc) {
	t.Run("new ranks follow the old, in a world of their own", func(t *testing.T) {
		for _, sizes := range [][]int{{1, 1}, {2, 1}, {3, 2}, {4, 1}, {5, 3}, {6, 1}, {7, 1}, {8, 1}, {9, 2}, {1, 9}, {2, 1, 3, 1}} {
			var args, want []string
			for _, size := range sizes {
				args = append(args, strconv.Itoa(size))
				for rank := range size {
					want = append(want, fmt.Sprintf("%d/%d", rank, size))
				}
			}
			r := launch(t, append([]string{"-n", args[0], "rank", "spawn", "grow"}, args[1:]...)...).finish(0)
			assert.Equal(t, fmt.Sprintln(want), r.stdout.String())
			assert.Empty(t, r.stderr.String())
		}
	})
	t.Run("arguments and the folder arrive unchanged", func(t *testing.T) {
		assert.Equal(t, "true\n", launch(t, "-n", "1", "rank", "spawn", "words").finish(0).stdout.String())
	})
	t.Run("the launcher waits for spawned ranks", func(t *testing.T) {
		assert.Equal(t, "outlived\noutlived\n", launch(t, "-n", "1", "rank", "spawn", "end", "last").finish(0).stdout.String())
	})
	for name, c := range map[string]struct {
		argv []string
		want string
	}{
		"a missing program":      {[]string{"./absent"}, `true .*starting ./absent: .*does not exist`},
		"a missing name":         {[]string{"absent"}, `true .*starting absent: .*does not exist`},
		"a file that is not one": {[]string{"./remote"}, `false .*not an executable file`},
		"an exit with 0":         {[]string{"true"}, `false .*exited with code 0 before Init`},
		"an exit of one rank":    {[]string{"sh", "-c", `[ $PMI_RANK = 1 ] && exit 3; exec rank spawn grow`}, `false .*rank 1 .*exited with code 3 before Init`},
		"a signal":               {[]string{"sh", "-c", `kill -KILL $$`}, `false .*(signal 9 .*|code 137) before Init`},
		"other settings":         {[]string{"env", "RANKWIRE_CHECK=on", "rank", "spawn", "grow"}, `false .*RANKWIRE_CHECK`},
		"a rank without a transport": {
			[]string{"sh", "-c", `[ $PMI_RANK = 1 ] && export RANKWIRE_BTL=self; exec rank spawn grow`}, `false .*RANKWIRE_BTL=self does not reach`,
		},
		"a bad setting": {[]string{"env", "RANKWIRE_BTL=none", "rank", "spawn", "grow"}, `false .*exited with code 1 before Init`},
		"a context that ends": {
			[]string{"sh", "-c", `touch started; until [ -e "given up" ]; do sleep 0.01; done; exec rank spawn grow`}, `false .*context canceled`,
		},
	} {
		t.Run(name+" fails on all ranks, which then spawn another", func(t *testing.T) {
			r := launch(t, append([]string{"-n", "3", "rank", "spawn", "try"}, c.argv...)...).finish(0)
			rest := strings.Replace(r.stdout.String(), "[0/3 1/3 2/3 0/1]\n", "", 1)
			assert.Regexp(t, `^(missing=`+c.want+`.*\n){3}$`, rest)
			assert.NotEqual(t, rest, r.stdout.String())
		})
	}
}

func TestSpawnedRanksTakeTheFreeSlots(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{nil, {"--fan-out", "1"}, {"--preload-binary"}} {
		r := underRankrun(t, append(flags, "--launch-agent", "sh remote", "-H", "a:2,b,c", "-n", "1", "rank", "spawn", "grow", "3", "1")...)
		assert.Equal(t, "[0/1a 0/3a 1/3b 2/3c 0/1a]\n", r.finish(0).stdout.String())
	}
}

func TestASpawnThatHasNoPlaceFails(t *testing.T) {
	t.Parallel()
	r := underRankrun(t, "--launch-agent", "sh remote", "-H", "a,down,b", "-n", "1", "rank", "spawn", "try", "rank", "spawn", "grow").finish(0)
	assert.Regexp(t, `cannot start ranks on host down: .*No route to host\n\[0/1a 0/1b\]\n$`, r.stdout.String())
	r = underRankrun(t, "-N", "2", "-n", "1", "rank", "spawn", "try", "rank", "spawn", "grow").finish(0)
	assert.Regexp(t, `2 more ranks do not fit: .* room for 1\n\[0/1 0/1\]\n$`, r.stdout.String())
}

func TestAProgramThatNeverCallsInitIsKilledWhenTheContextEnds(t *testing.T) {
	t.Parallel()
	r := underRankrun(t, "-n", "1", "rank", "spawn", "try", "sh", "-c", "touch started; exec sleep 600").finish(0)
	assert.Contains(t, r.stdout.String(), "context canceled")
}

func TestSpawnReplacesADeadRank(t *testing.T) {
	everywhere(t, func(t *testing.T, start func(...string) *trial) {
		r := spawning(start("-n", "3", "--keep-going", "rank", "spawn", "replace")).finish(0)
		assert.Equal(t, []string{"step 1 had 3", "step 3 had 3", "step 5 had 3"}, r.lines())
		assert.Regexp(t, `^rankrun: rank 1 on .* goes on without it\nrankrun: rank 0 of spawned job 1 on .* goes on without it\n$`, r.stderr.String())
	})
}

func TestParentsHearOfASpawnedRankThatTheyNeverReached(t *testing.T) {
	t.Parallel()
	r := underRankrun(t, "-n", "2", "--keep-going", "rank", "spawn", "end", "kill").finish(0)
	assert.Equal(t, []string{"3 true", "3 true"}, r.lines())
}

func TestAFailureInOneJobEndsAll(t *testing.T) {
	everywhere(t, func(t *testing.T, start func(...string) *trial) {
		for how, c := range map[string]struct {
			code int
			want string
		}{
			"exit":   {3, `rank 1 of spawned job 1 on \S+ exited with code 3`},
			"kill":   {137, `rank 1 of spawned job 1 on \S+ was killed by signal 9 \(SIGKILL\)`},
			"abort":  {5, `rank 1 of spawned job 1 on \S+ aborted the job with code 5`},
			"parent": {4, `rank 0 on \S+ exited with code 4`},
		} {
			r := spawning(start("-n", "1", "rank", "spawn", "end", how)).finish(c.code)
			assert.Regexp(t, `rankrun: `+c.want+`\n$`, r.stderr.String())
		}
	})
}

func TestSignalsToRankrunEndSpawnedRanks(t *testing.T) {
	t.Parallel()
	for s, code := range map[syscall.Signal]int{syscall.SIGTERM: 143, syscall.SIGKILL: -1} {
		r := underRankrun(t, "-n", "1", "--tag-output", "rank", "spawn", "end", "wait")
		r.follow().expect("[1.1] waiting\n")
		require.NoError(t, r.Process.Signal(s))
		r.finish(code)
	}
}

func TestTheTimeoutEndsSpawnedRanks(t *testing.T) {
	t.Parallel()
	r := underRankrun(t, "-n", "1", "--timeout", "1", "rank", "spawn", "end", "wait").finish(124)
	assert.Regexp(t, `the job was ended at its timeout of 1s\n$`, r.stderr.String())
}

func TestAProgramThatRankrunHasBuiltCanSpawnItself(t *testing.T) {
	t.Parallel()
	source := must(os.Getwd()) + "/../../ci/cluster/meet"
	r := underRankrun(t, "--launch-agent", "sh remote", "-H", "a,localhost,b", "-n", "1", source, "-spawn", "2")
	r.Env = append(r.Env, "CGO_ENABLED="+strings.TrimSpace(string(must(exec.Command("go", "env", "CGO_ENABLED").Output())))) // as is cached
	assert.Equal(t, "a world of 3 met\n", r.finish(0).stdout.String())
}
