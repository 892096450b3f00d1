package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/internal/platform"
)

// newTree returns a trial whose launch agent first runs guard, with $from and $to set, and
// then logs who starts whom. As sshd does, it keeps the remote shell apart from the client.
func newTree(t *testing.T, guard string, args ...string) *trial {
	t.Helper()
	r := newTrial(t, append([]string{"--launch-agent", "sh remote"}, args...)...)
	r.write("remote", `from=${ON_HOST:-here} to=$1
`+guard+`
echo "$from $to" >>calls
exec 3<&0
ON_HOST=$to setsid "$2" <&3 3<&- &
exec <&- >&- 3<&-
wait`)
	return r
}

// calls returns the hosts that each host has started, in order of name.
func (r *trial) calls() map[string][]string {
	log, err := os.ReadFile(filepath.Join(r.Dir, "calls"))
	require.NoError(r.t, err)
	calls := map[string][]string{}
	for _, line := range slices.Sorted(strings.Lines(string(log))) {
		from, to, _ := strings.Cut(strings.TrimSpace(line), " ")
		calls[from] = append(calls[from], to)
	}
	return calls
}

// signalOn sends s to the process of that name on a host.
func (r *trial) signalOn(host, name string, s syscall.Signal) {
	for pid, found := range r.processes() {
		environ, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		if found == name && slices.Contains(strings.Split(string(environ), "\x00"), "ON_HOST="+host) {
			require.NoError(r.t, syscall.Kill(pid, s))
			return
		}
	}
	require.Fail(r.t, "no "+name+" on "+host)
}

func TestNoHostStartsMoreThan64Others(t *testing.T) {
	const hosts = 70
	r := newTree(t, "", "-H", fmt.Sprintf("n[1-%d]", hosts), "sh", "-c", `printf '%s: ' $ON_HOST; exec rank ring`).finish(0)
	var names, lines []string
	for rank := range hosts {
		names = append(names, fmt.Sprint("n", rank+1))
		lines = append(lines, fmt.Sprintf("n%d: %d on host %[2]d hears from rank %d", rank+1, rank, (rank+1)%hosts))
	}
	assert.ElementsMatch(t, lines, r.lines())
	assert.Empty(t, r.stderr.String())
	calls := r.calls()
	assert.Len(t, calls["here"], 64)
	assert.ElementsMatch(t, names, slices.Concat(slices.Collect(maps.Values(calls))...), "each host is started once")
}

// sevenHosts makes a tree of three levels.
var (
	sevenHosts = []string{"--fan-out", "2", "-H", "a,b,c,d,e,f,g"}
	sevenCalls = map[string][]string{"here": {"a", "e"}, "a": {"b", "d"}, "b": {"c"}, "e": {"f", "g"}}
)

func onSeven(args ...string) []string { return slices.Concat(sevenHosts, args) }

func TestRelaysPassOnCopiesOfRankrunAndOfEachProgram(t *testing.T) {
	t.Parallel()
	r := newTree(t, "", onSeven("--preload-binary", "-n", "6", "sh", "-c", "readlink /proc/$$/exe /proc/$PPID/exe; :",
		":", "readlink", "/proc/self/exe")...).finish(0)
	assert.Equal(t, sevenCalls, r.calls())
	require.Len(t, r.lines(), 13)
	for _, path := range r.lines() {
		assert.Contains(t, path, r.temp)
	}
}

func TestAProgramCrossesEachLinkOnce(t *testing.T) {
	t.Parallel()
	const size = 1 << 20
	r := newTree(t, `[ $from = here ] && { tee sent.$to | ON_HOST=$to "$2"; exit; }`, onSeven("--preload-binary", "./padded")...)
	require.NoError(t, os.WriteFile(filepath.Join(r.Dir, "padded"), []byte("#!/bin/sh\nexit\n"+strings.Repeat("#", size)), 0o700))
	r.finish(0)
	rankrun, sent := must(os.Stat("/proc/self/exe")), must(os.Stat(filepath.Join(r.Dir, "sent.a")))
	assert.InDelta(t, rankrun.Size()+size, sent.Size(), size/2, "bytes sent for four hosts")
}

func TestInputReachesAHostBehindTwoRelays(t *testing.T) {
	t.Parallel()
	r := newTree(t, "", onSeven("--stdin", "2", "cat")...)
	input := strings.Repeat("\x00\xff\r\n", 1<<20)
	r.Stdin = strings.NewReader(input)
	assert.True(t, input == r.finish(0).stdout.String(), "the output is the input") //nolint:testifylint // a diff would be huge
}

func TestARelayOutlastsTheRanksOfItsHost(t *testing.T) {
	t.Parallel()
	r := newTree(t, "", onSeven("sh", "-c", `[ $ON_HOST != c ] || { echo ready; cat gate; }`)...)
	r.mkfifo("gate")
	output := r.follow()
	output.expect("ready")
	r.awaitProcesses(map[string]int{"rankwire-agent": 1, "rankwire-relay": 2})
	require.NoError(t, os.WriteFile(filepath.Join(r.Dir, "gate"), []byte("last\n"), 0))
	output.expect("last")
	r.finish(0)
}

func TestAHostThatARelayCannotReachIsStartedDirectly(t *testing.T) {
	t.Parallel()
	for want, guard := range map[string]string{
		"Permission denied":   `[ $from$to != ab ] || { echo Permission denied >&2; exit 255; }`,
		"no answer for 10s":   `[ $from$to != ab ] || exec sleep 3600`,
		`speaks protocol "0"`: `[ $from$to != ab ] || { echo rankwire agent, protocol 0; exec cat; }`,
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			r := newTree(t, guard, onSeven("rank", "ring")...).finish(0)
			assert.Len(t, r.lines(), 7)
			assert.Equal(t, map[string][]string{"here": {"a", "b", "e"}, "a": {"d"}, "b": {"c"}, "e": {"f", "g"}}, r.calls())
			assert.Regexp(t, `^rankrun: warning: host a cannot start ranks on host b: .*`+want+`.*started from here\n$`, r.stderr.String())
		})
	}
}

func TestALaunchAgentNeedExistOnlyOnTheFirstHost(t *testing.T) {
	t.Parallel()
	r := newTrial(t, onSeven("--launch-agent", "reach", "--preload-binary", "printenv", "ON_HOST")...)
	bin := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(bin, "reach"), []byte("#!/bin/sh\nPATH=${PATH#*:} ON_HOST=$1 exec $2"), 0o700))
	r.Env = append(r.Env, "PATH="+bin+":"+os.Getenv("PATH"))
	assert.ElementsMatch(t, strings.Fields("a b c d e f g"), r.finish(0).lines())
	assert.Regexp(t, `^rankrun: warning: .*"reach": executable file not found.*\n$`, r.stderr.String())
}

func TestAnUnreachableHostIsNamedWhereverItIsInTheTree(t *testing.T) {
	t.Parallel()
	for _, host := range []string{"a", "b", "c"} {
		r := newTree(t, `[ $to != `+host+` ] || { echo No route to $to >&2; exit 255; }`, onSeven("touch", "started")...).finish(1)
		assert.Equal(t, fmt.Sprintf("rankrun: cannot start ranks on host %s: No route to %[1]s\n", host), r.stderr.String())
		assert.NoFileExists(t, filepath.Join(r.Dir, "started"))
	}
}

func TestTheWordsOfALaunchAgentReachARelayUnchanged(t *testing.T) {
	t.Parallel()
	const word = "$(touch ran) `touch ran` a  b; \\ \" * \xff"
	r := newTrial(t, "--fan-out", "1", "-H", "a,b", "--launch-agent", "sh wordy '"+word+"'", "true")
	r.write("wordy", `printf '%s\n' "${ON_HOST:-here} $1" >>words; ON_HOST=$2 exec "$3"`)
	r.finish(0)
	assert.Equal(t, "here "+word+"\na "+word+"\n", string(must(os.ReadFile(filepath.Join(r.Dir, "words")))))
	assert.NoFileExists(t, filepath.Join(r.Dir, "ran"))
}

func TestNothingOutlivesAKilledPartOfTheTree(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name   string
		signal syscall.Signal
		want   string
	}{
		{"rankwire-relay", syscall.SIGKILL, "the connection was closed"},
		{"rankwire-relay", syscall.SIGTERM, "the relay received signal 15"},
		{"rankwire-agent", syscall.SIGKILL, "signal: killed"},
	} {
		t.Run(c.name+" "+c.signal.String(), func(t *testing.T) {
			t.Parallel()
			r := newTree(t, "", onSeven("--preload-binary", "sh", "-c", family)...)
			r.follow().expect(slices.Repeat([]string{"ready"}, 7)...)
			r.signalOn("a", c.name, c.signal)
			if platform.Portable { // the shell that has stayed may have the last word
				c.want = "(Killed|" + c.want + ")"
			}
			assert.Regexp(t, `^rankrun: had to kill ranks \S+-6 .*\nrankrun: lost host a: `+c.want+`.*\n$`, r.finish(1).stderr.String())
		})
	}
}

func TestAJobThatKeepsGoingHasNoRelayUnlessAsked(t *testing.T) {
	r := newTree(t, "", "--keep-going", "-H", "n[1-66]", "true").finish(0)
	assert.Len(t, r.calls()["here"], 66)
}

func TestALostRelayTakesOnlyTheHostsBehindIt(t *testing.T) {
	t.Parallel()
	r := newTree(t, "", onSeven("--keep-going", "sh", "-c", "echo ready; rank outlive 1 2")...)
	output := r.follow()
	output.expect(slices.Repeat([]string{"ready"}, 7)...)
	r.signalOn("b", "rankwire-relay", syscall.SIGKILL)
	output.expect("5 survive")
	assert.Regexp(t, `^rankrun: lost host b: .*without rank 1\n`+
		`rankrun: lost host c: it was reached through host b: .*without rank 2\n$`, r.finish(0).stderr.String())
}

func TestALostAgentLeavesTheRelayOfItsHostAtWork(t *testing.T) {
	t.Parallel()
	r := newTree(t, "", onSeven("--keep-going", "rank", "survive", "0", "host")...).finish(0)
	assert.Regexp(t, `^rankrun: lost host a: .*; the job goes on without rank 0\n$`, r.stderr.String())
	assert.Regexp(t, `^(.*peer lost: it was lost with host a\n){6}$`, r.stdout.String())
}
