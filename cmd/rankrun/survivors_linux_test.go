package main

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSurvivorsHearOfARankThatTheyNeverReached(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		victim    int
		how, want string
	}{
		{2, "kill", `was killed by signal 9 \(SIGKILL\)`},
		{2, "exit 3", "exited with code 3"},
		{2, "exit 0", "exited without closing.*"},
		{0, "before Init", `was killed by signal 9 \(SIGKILL\)`},
	} {
		t.Run(c.how, func(t *testing.T) {
			everywhere(t, func(t *testing.T, start func(...string) *trial) {
				r := start("-n", "3", "--keep-going", "rank", "survive", strconv.Itoa(c.victim), c.how).finish(0)
				assert.Regexp(t, fmt.Sprintf(`^rankrun: rank %d on \S+ %s; the job goes on without it\n$`, c.victim, c.want), r.stderr.String())
				assert.Regexp(t, fmt.Sprintf(`^(mpi.Recv .* from rank %d .*peer lost.*\n){2}$`, c.victim), r.stdout.String())
			})
		})
	}
}

func TestSurvivorsDoNotWaitForTheWrapperOfADeadRank(t *testing.T) {
	t.Parallel()
	// The victim's wrapper ends only after the others have.
	const wrapper = `rank survive 1 kill && exec echo >done; read line <done; exit 137`
	r := newTrial(t, "-n", "2", "--keep-going", "sh", "-c", wrapper)
	r.mkfifo("done")
	assert.Contains(t, r.finish(0).stdout.String(), "peer lost: it died")
}

func TestALostHostCountsAsItsRanksLost(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "--launch-agent", "sh remote", "-H", "a:2,b", "--keep-going", "rank", "survive", "2", "host").finish(0)
	assert.Regexp(t, `^rankrun: lost host b: .*; the job goes on without rank 2\n$`, r.stderr.String())
	assert.Regexp(t, `^(.*peer lost: it was lost with host b\n){2}$`, r.stdout.String())
}

func TestAJobThatKeepsGoingCanStillFail(t *testing.T) {
	t.Parallel()
	for want, c := range map[string]struct {
		code    int
		program []string
	}{
		"aborted the job with code 5": {5, []string{"rank", "survive", "1", "abort"}},
		"rankrun: no rank survived":   {3, []string{"sh", "-c", "exit 3"}},
		"exited with code 4\n":        {4, []string{"sh", "-c", "rank ring; exit $((4 * RANKWIRE_RANK))"}},
	} {
		r := newTrial(t, append([]string{"-n", "2", "--keep-going"}, c.program...)...).finish(c.code)
		assert.Contains(t, r.stderr.String(), want)
	}
}

func TestARankOfAnotherReleaseRunsUnlessItMustBeTold(t *testing.T) {
	t.Parallel()
	const mismatch = `rank \d speaks monitoring protocol \d+ and rankrun \d+: build both from one release of Rankwire`
	r := newTrial(t, "-n", "2", "rank", "future").finish(0)
	assert.Equal(t, []string{"attached: false", "attached: false"}, r.lines())
	assert.Regexp(t, `^rankrun: warning: `+mismatch+`.*\n$`, r.stderr.String())
	assert.Regexp(t, `rankrun: `+mismatch+`\n$`, newTrial(t, "-n", "2", "--keep-going", "rank", "future").finish(1).stderr.String())
}

func TestEachProgramOfAScriptHasItsOwnOOB(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "-n", "2", "--keep-going", "--stats", "sh", "-c", "rank traffic && rank traffic").finish(0)
	assert.Contains(t, tidy(r.stderr.String()), "\n  Send | 6 | ")
	assert.NotContains(t, r.stderr.String(), "goes on")
}
