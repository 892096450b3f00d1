package chaos

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rankwire/rankwire/internal/test/jobtest"
	"github.com/rankwire/rankwire/mpi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	kills = flag.Int("kills", 6, "the number of jobs in which ranks are killed at random")
	seed  = flag.Int("seed", 0, "the first of those jobs' seeds, or 0 for any")
)

// fate is who dies in a job, and how long after Init. A third of the jobs lose a second
// rank, just when it starts to recover from the first.
type fate struct {
	ranks   int
	victims []int
	delays  [2]time.Duration
}

func fateOf(seed int) fate {
	d := dice(seed)
	f := fate{ranks: 3 + d.IntN(3)}
	f.victims = d.Perm(f.ranks)[:1+d.IntN(3)/2]
	f.delays = [2]time.Duration{time.Duration(d.IntN(4<<d.IntN(7)*1000)) * time.Microsecond, time.Duration(someSize(d, 11)) * time.Microsecond}
	return f
}

func TestProcessesOutliveRandomKills(t *testing.T) {
	first := *seed
	if first == 0 {
		first = rand.IntN(1 << 20)
	}
	slowest := map[string]time.Duration{}
	for seed := first; seed < first+*kills; seed++ {
		transport := transports()[seed%len(transports())]
		t.Run(fmt.Sprint("seed ", seed, " on ", transport), func(t *testing.T) {
			f := fateOf(seed)
			job := jobtest.Run(t, onThisHost(f.ranks, transport, "--keep-going", "--timeout", "20"), "kills", strconv.Itoa(seed))
			said := map[string][]string{}
			for line := range strings.Lines(job.Stdout) {
				word, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
				said[word] = append(said[word], rest)
			}
			assert.Equal(t, len(f.victims), strings.Count(job.Stderr, "killed by signal 9"), job.Stderr)
			require.Len(t, said["history"], f.ranks-len(f.victims))
			require.Len(t, slices.Compact(said["history"]), 1, "the survivors disagree")
			death, errs := slices.Min(said["died"]), said["noticed"]
			slowest[transport] = max(slowest[transport], parseTime(t, slices.Max(errs)).Sub(parseTime(t, death)))
		})
	}
	t.Log("the longest time from a death to a rank's first error:", slowest)
}

// timeLayout sorts as text.
const timeLayout = "2006-01-02T15:04:05.000000"

func announce(what string) { fmt.Println(what, time.Now().UTC().Format(timeLayout)) }

func parseTime(t *testing.T, text string) time.Time {
	at, err := time.Parse(timeLayout, text)
	require.NoError(t, err)
	return at
}

// outliveKills works in rounds, and shrinks after each that fails, until the survivors
// alone have done every kind of work.
func outliveKills(r *rank) {
	seed := r.number()
	f := fateOf(seed)
	doom := func(i int) {
		if i < len(f.victims) && f.victims[i] == r.Rank() {
			time.AfterFunc(f.delays[i], func() { announce("died"); r.die() })
		}
	}
	doom(0)
	c, history, noticed := r.Comm, "", false
	notice := func(err error) {
		require.True(r, errors.Is(err, mpi.ErrPeerLost) || errors.Is(err, mpi.ErrRevoked), err)
		if !noticed {
			noticed = true
			announce("noticed")
			doom(1)
		}
	}
	for round, left := seed, len(works()); left > 0; round++ {
		err := works()[round%len(works())](r, c, round)
		if err != nil {
			notice(err)
			c.Revoke()
		}
		ok, err := c.Agree(err == nil)
		if err != nil {
			notice(err)
		}
		if done := c.Size() == f.ranks-len(f.victims); done {
			require.True(r, ok && err == nil, "a round failed with only survivors in it: %v", err)
			left--
		} else if !ok || err != nil {
			history += fmt.Sprint(round, ok, err == nil)
			c, err = c.Shrink()
			r.must(err)
			history += fmt.Sprint(r.members(c))
		}
	}
	for _, member := range r.members(c) {
		require.NotContains(r, f.victims, member)
	}
	fmt.Println("history", history)
}
