package main

import (
	_ "embed"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/internal/platform"
	"github.com/rankwire/rankwire/internal/rank/settings"
)

//go:embed programs_linux_test.go
var programSource string

// tidy removes from a report what depends on the checkout, and on the width of columns.
// A place in the programs becomes the marker on its line, as "@marker".
func tidy(report string) string {
	lines := strings.Split(programSource, "\n")
	report = regexp.MustCompile(`\S*programs_linux_test.go:\d+`).ReplaceAllStringFunc(report, func(place string) string {
		var number int
		_, _ = fmt.Sscan(place[strings.LastIndex(place, ":")+1:], &number)
		_, marker, _ := strings.Cut(lines[number-1], " // ")
		return "@" + marker
	})
	return regexp.MustCompile(`(\S)  +`).ReplaceAllString(report, "$1 | ")
}

const heading = "  RANKS | CALL | WAITS FOR | TAG | WHERE\n"

// reports starts a job whose input stays open, and returns its standard error as it comes.
func (r *trial) reports() (stderr *transcript, endInput func() error) {
	input, err := r.StdinPipe()
	require.NoError(r.t, err)
	read, write, err := os.Pipe()
	require.NoError(r.t, err)
	defer write.Close()
	r.Stderr = write
	require.NoError(r.t, r.Start())
	return newTranscript(r.t, read), input.Close
}

// next returns so many lines, tidied.
func (s *transcript) next(n int) (text string) {
	s.t.Helper()
	for range n {
		line, err := s.reader.ReadString('\n')
		require.NoError(s.t, err, "after %q", text+line)
		text += line
	}
	return tidy(text)
}

func (s *transcript) require(want string) {
	s.t.Helper()
	require.Equal(s.t, want, s.next(strings.Count(want, "\n")))
}

func TestAStallIsExplained(t *testing.T) {
	t.Parallel()
	for program, c := range map[string]struct{ ranks, want string }{
		"deadlock": {"3", `  0-2 | Recv | a message from ranks 1, 2, 0 in turn | 7 | @deadlock
  cycle: rank 0 -> 1 -> 2 -> 0
`},
		"absent": {"4", `  0-1,3 | Barrier | rank 2, in collective 1 | - | @absent
  2 | Probe | a message from any rank | 7 | @elsewhere
`},
		"flood": {"2", `  0 | Send | room at rank 1 | 3 | @flood
  1 | Barrier | rank 0, in collective 1 | - | @flooded
  cycle: rank 0 -> 1 -> 0
  rank 0: a send is held, because the receiver has its fill of unmatched messages from this rank (RANKWIRE_UNEXPECTED_BUDGET)
  rank 1: unmatched messages: 26
`},
		"near": {"2", `  0 | Recv | a message from rank 1 | 7 | @deadlock
  1 | Recv | a message from rank 0 | 9 | @near
  cycle: rank 0 -> 1 -> 0
  rank 1: a message from rank 0 with tag 8 (16 bytes) would fit Recv at @near, but for its tag
  rank 1: unmatched messages: 1
`},
	} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			r := newTrial(t, "-n", c.ranks, "--stall", "0.2", "-x", "RANKWIRE_UNEXPECTED_BUDGET=64k", "rank", program)
			stderr, _ := r.reports()
			stderr.require("rankrun: stall: every rank is waiting, and nothing has moved for 200ms\n" + heading + c.want)
			require.NoError(t, r.Process.Signal(syscall.SIGTERM))
			r.finish(143)
		})
	}
}

func TestTheLibrarysOwnGoroutinesAreNoPartOfAStall(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "-n", "2", "--check", "--stall", "0.2", "--btl", "cci-tcp", "-iface", "lo", "rank", "fence").finish(1)
	assert.Regexp(t, regexp.QuoteMeta(heading)+`  0 \| Window.Fence \| rank 1, .* \| @fence\n  1 \| Recv .* \| @deadlock\n  cycle`, tidy(r.stderr.String()))
}

func TestAJobGoesOnAfterItsStallReport(t *testing.T) {
	everywhere(t, func(t *testing.T, start func(...string) *trial) {
		r := start("-n", "2", "--stall", "200ms", "rank", "late")
		stderr, endInput := r.reports()
		stderr.expect("rankrun: stall: ", "\n")
		stderr.require(heading + "  0-1 | Wait | a message from any rank | any | @late\n")
		require.NoError(t, endInput())
		r.finish(0)
	})
}

func TestSIGUSR1ReportsAndKillsNeitherRanksNorWrappers(t *testing.T) {
	everywhere(t, func(t *testing.T, start func(...string) *trial) {
		r := start("-n", "2", "sh", "-c", "rank idle >&2; exit")
		stderr, endInput := r.reports()
		stderr.expect("ready\n")
		// It asks until rank 1 has come to its wait.
		for waiting := false; !waiting; {
			require.NoError(t, r.Process.Signal(syscall.SIGUSR1))
			if platform.Portable {
				assert.Contains(t, stderr.next(1), "SIGUSR1 is not passed on to the ranks")
			}
			stderr.require("rankrun: the ranks at SIGUSR1\n" + heading)
			if stderr.next(1) == "  0 | - | (running) | - | -\n" { // or else both share the row
				waiting = stderr.next(1) == "  1 | Barrier | rank 0, in collective 1 | - | @idle\n"
			}
		}
		require.NoError(t, endInput())
		r.finish(0)
	})
}

func TestTheTimeoutSaysWhoWasWaiting(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "--timeout", "5", "rank", "deadlock", ":", "sleep", "3600").finish(124)
	assert.Equal(t, "rankrun: the ranks at the timeout\n"+heading+`  0 | Init | all ranks to call Init | - | -
  1 | - | (has not called Init) | - | -
rankrun: the job was ended at its timeout of 5s
`, tidy(r.stderr.String()))
}

func TestARankWithoutRankrunReportsOnItself(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "late")
	r.Args[0], r.Env = "rank", append(r.Env, "RANKWIRE_STALL=200ms")
	stderr, endInput := r.reports()
	const table = heading + "  0 | Wait | a message from any rank | any | @late\n"
	stderr.require("rankwire: stall: every rank is waiting, and nothing has moved for 200ms\n" + table)
	require.NoError(t, r.Process.Signal(syscall.SIGUSR1))
	stderr.require("rankwire: this rank at SIGUSR1\n" + table)
	require.NoError(t, endInput())
	r.finish(0)
}

func TestCheckFindsWhatANormalRunGetsAwayWith(t *testing.T) {
	t.Parallel()
	const failed = "rankrun: the job failed its check\n"
	for program, want := range map[string][2]string{
		"swap": {"rankrun: stall: every rank is waiting, and nothing has moved for 200ms\n" + heading +
			"  0-1 | Send | a receive by ranks 1, 0 in turn | 4 | @swap\n  cycle: rank 0 -> 1 -> 0\n", "rankrun: the job was ended because it stalled\n"},
		"scribble":       {"rankrun: check: rank 0: Isend at @scribble (8 bytes to rank 1 with tag 5): its send buffer was changed while it was in flight\n", failed},
		"scribbleOnAll":  {"rankrun: check: rank 0: Iallreduce at @scribbleOnAll (collective 1): its send buffer was changed while it was in flight\n", failed},
		"scribbleLate":   {"rankrun: check: rank 0: Start at @scribbleLate (8 bytes to rank 1 with tag 5): its send buffer was changed while it was in flight\n", failed},
		"scribbleOnHalo": {"rankrun: check: rank 0: Start at @scribbleOnHalo (collective 1): its send buffer was changed while it was in flight\n", failed},
		"overlap":        {"rankrun: check: rank 1: Irecv at @second (16 bytes from rank 0 with tag 2): its buffer overlaps that of a receive that is still pending, from Irecv at @first\n", failed},
		"forget":         {"rankrun: check: rank 1: Irecv at @forget (8 bytes from rank 0 with tag 6): the request was left over at Close: nothing waited for it or freed it\n", failed},
		"unheard":        {"rankrun: check: rank 0: Send at @unheard (8 bytes to rank 1 with tag 6): the message was left over: that rank closed its world without receiving it\n", failed},
	} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			assert.Empty(t, newTrial(t, "-n", "2", "rank", program).finish(0).stderr.String())
			report := tidy(newTrial(t, "-n", "2", "--check", "--stall", "0.2", "rank", program).finish(1).stderr.String())
			assert.Contains(t, report, want[0])
			assert.True(t, strings.HasSuffix(report, want[1]), report)
		})
	}
}

func TestCheckComparesCollectivesAcrossRanks(t *testing.T) {
	t.Parallel()
	const usual = "Reduce, root 0, op Sum, 32 bytes (4 of float64)"
	for way, odd := range map[string]string{
		"call":  "Barrier",
		"root":  "Reduce, root 1, op Sum, 32 bytes (4 of float64)",
		"op":    "Reduce, root 0, op Max, 32 bytes (4 of float64)",
		"type":  "Reduce, root 0, op Sum, 32 bytes (4 of int64)",
		"count": "Reduce, root 0, op Sum, 24 bytes (3 of float64)",
	} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			report := tidy(newTrial(t, "-n", "3", "--check", "rank", "differ", way).finish(1).stderr.String())
			oddPlace := strings.Split(odd, ",")[0] + " at @" + way
			// Whichever of two ranks finds it first stops the other.
			const form = "rankrun: check: rank %d: %s (collective 1, with rank %d): the calls differ\n  here: | %s\n  there: %s, in %s\n"
			assert.True(t, strings.Contains(report, fmt.Sprintf(form, 0, "Reduce at @usual", 2, usual, odd, oddPlace)) ||
				strings.Contains(report, fmt.Sprintf(form, 2, oddPlace, 1, odd, usual, "Reduce at @usual")), report)
			assert.True(t, strings.HasSuffix(report, "rankrun: the job failed its check\n"), report)
		})
	}
	assert.Contains(t, tidy(newTrial(t, "-n", "2", "--check", "rank", "differ", "none").finish(1).stderr.String()),
		"check: rank 0: Reduce at @usual (collective 1, with rank 1): that rank closed its world without making the call\n")
}

func TestCheckPassesCorrectProgramsSilently(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"-n", "2", "rank", "chatter"}, {"-n", "2", "rank", "interleave"}, {"-n", "1", "--stall", "0.3", "rank", "computing"}} {
		assert.Empty(t, newTrial(t, append([]string{"--check"}, args...)...).finish(0).stderr.String())
	}
}

func TestStatsCountCallsAndBytes(t *testing.T) {
	everywhere(t, func(t *testing.T, start func(...string) *trial) {
		r := start("-n", "2", "--stats", "-x", "RANKWIRE_RENDEZVOUS=fragments", "rank", "traffic").finish(0)
		report, transport := tidy(r.stderr.String()), "shm"
		if platform.Portable {
			transport = "cci-tcp"
		} else if slices.Contains(r.Args, "-H") {
			transport = `\S+` // the two hosts share a kernel
		}
		assert.Regexp(t, `^rankrun: statistics of ranks 0-1, over \S+ in all\n  CALL \| COUNT \| TIME \| SHARE \| MEAN \| LONGEST\n`, report)
		for call, count := range map[string]int{"Send": 3, "Isend": 1, "Recv": 2, "Irecv": 2, "Wait": 1, "WaitAll": 2, "Close": 2} {
			assert.Regexp(t, fmt.Sprintf(`\n  %s \| %d \| \S+s \| [\d.]+%% \| \S+s \| \S+s\n`, call, count), report)
		}
		assert.Regexp(t, `TRANSPORT \| PROTOCOL \| MESSAGES \| BYTES\n  `+transport+` \| eager \| 3 \| 30\n  `+
			transport+` \| rendezvous/fragments \| 1 \| 1048576\n$`, report)
	})
}

func TestInfoListsModulesAndSettings(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "info", "--btl", "shm", "-iface", "lo")
	r.Env = append(r.Env, "RANKWIRE_SHM_EAGER_LIMIT=2k", "RANKWIRE_SHM_RDMA=off")
	info := tidy(r.finish(0).stdout.String())
	if platform.Portable {
		assert.Regexp(t, `\nshm is unavailable: shm needs Linux(?s:.*)\ncci-sock is unavailable: .*needs Linux`, info)
	} else {
		assert.Regexp(t, `\nshm \| 2 KiB \| \d+ \w+ \| none\n(?s:.*)\ncci-sock is left out by RANKWIRE_BTL\n`, info)
	}
	for _, want := range []string{"\nself | ", "\ncci-tcp | 64 KiB | ",
		"\nRANKWIRE_SHM_EAGER_LIMIT | 2048 | set\n", "\nRANKWIRE_STALL | 30s | default\n"} {
		assert.Contains(t, info, want)
	}
	for _, name := range settings.Names() {
		assert.Contains(t, info, "\n"+name+" | ")
	}
	assert.Regexp(t, `\ncci-tcp is unavailable: .*nosuch0`, newTrial(t, "info", "-iface", "nosuch0").finish(0).stdout.String())
}
