package main

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type event struct {
	Ph, Name, Cat, ID, Bp string
	Pid, Tid              int
	Ts, Dur               float64
	Args                  map[string]string
}

// timeline is a trace as a viewer understands it.
type timeline struct {
	processes []string
	arrows    [][2]*event // the calls at both ends
	open      []*event    // calls that never returned
}

// readTrace applies the rules of the Trace Event format: events count in the order of their
// times, a thread's slices must not overlap, and a flow event binds to the slice around it.
func readTrace(t *testing.T, path string) (tl timeline) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var events []*event
	require.NoError(t, json.Unmarshal(text, &events))
	slices.SortStableFunc(events, func(a, b *event) int { return cmp.Compare(a.Ts, b.Ts) })
	latest, started, owner := map[int]*event{}, map[string]*event{}, map[int]int{}
	for _, e := range events {
		owner[e.Tid] = cmp.Or(owner[e.Tid], e.Pid)
		require.Equal(t, owner[e.Tid], e.Pid, "a thread in two processes")
		around := latest[e.Tid]
		if around != nil && around.Ph == "X" && around.Ts+around.Dur < e.Ts {
			around = nil
		}
		switch e.Ph {
		case "M":
			if e.Name == "process_name" {
				tl.processes = append(tl.processes, e.Args["name"])
			}
		case "X", "B":
			require.Nil(t, around, "overlaps %+v", e)
			latest[e.Tid] = e
		case "E":
			require.Equal(t, "B", around.Ph)
			around.Args = e.Args
			delete(latest, e.Tid)
		case "s":
			require.NotNil(t, around, "no slice around %+v", e)
			started[e.Cat+e.Name+e.ID] = around
		case "f":
			require.NotNil(t, around, "no slice around %+v", e)
			require.Equal(t, "e", e.Bp)
			require.NotNil(t, started[e.Cat+e.Name+e.ID], "no start for %+v", e)
			tl.arrows = append(tl.arrows, [2]*event{started[e.Cat+e.Name+e.ID], around})
			delete(started, e.Cat+e.Name+e.ID)
		default:
			t.Errorf("unknown phase in %+v", e)
		}
	}
	assert.Empty(t, started, "arrows without an end")
	for _, e := range latest {
		if e.Ph == "B" {
			tl.open = append(tl.open, e)
		}
	}
	return tl
}

func TestTheTraceHasAnArrowFromEachSendToItsReceive(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "--launch-agent", "sh remote", "-H", "a,b", "--trace", "my trace.json", "rank", "traffic").finish(0)
	tl := readTrace(t, filepath.Join(r.Dir, "my trace.json"))
	assert.ElementsMatch(t, []string{"rank 0 on a", "rank 1 on b"}, tl.processes)
	assert.Empty(t, tl.open)
	var arrows []string
	for _, a := range tl.arrows {
		arrows = append(arrows, tidy(a[0].Name+" "+a[0].Args["at"]+": "+a[0].Args["what"]+" -> "+a[1].Name+": "+a[1].Args["what"]))
	}
	assert.Equal(t, []string{
		"Isend @: 1048576 bytes to rank 1 with tag 3 -> Recv: 1048576 bytes from rank 0 with tag 3",
		"Send @small: 10 bytes to rank 1 with tag 2 -> Wait: 10 bytes from rank 0 with tag 2",
		"Send @small: 10 bytes to rank 1 with tag 1 -> Recv: 10 bytes from rank 0 with tag 1",
		"Send @small: 10 bytes to rank 1 with tag 0 -> (arrival): 10 bytes from rank 0 with tag 0",
	}, arrows)
}

func TestCallsThatOverlapAreTracedApart(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "-n", "2", "--trace", "trace", "rank", "chatter").finish(0)
	assert.Len(t, readTrace(t, filepath.Join(r.Dir, "trace")).arrows, 2*chatterers*chats)
}

func TestTheTraceOfADeadlockShowsTheCallsThatNeverReturned(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "-n", "2", "--trace", "trace", "--stall", "0.2", "rank", "deadlock")
	stderr, _ := r.reports()
	stderr.expect("cycle")
	require.NoError(t, r.Process.Signal(syscall.SIGINT))
	open := readTrace(t, filepath.Join(r.finish(130).Dir, "trace")).open
	require.NotEmpty(t, open) // one rank's call may return when the other has died
	assert.Equal(t, "Recv @deadlock", tidy(open[0].Name+" "+open[0].Args["at"]))
}

func TestATraceThatCannotBeWrittenFailsTheJob(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "--trace", "missing/trace", "echo", "started").finish(1)
	assert.Equal(t, "rankrun: cannot write the trace: open missing/trace: no such file or directory\n", r.stderr.String()+r.stdout.String())
	r = newTrial(t, "-n", "2", "--trace", "/dev/full", "rank", "traffic").finish(1)
	assert.Equal(t, "rankrun: the trace is incomplete: write /dev/full: no space left on device\n", r.stderr.String())
}

func TestAJobThatNeverStartsLeavesTheTraceFileAlone(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "--trace", "solver", "./input")
	r.write("solver", "precious")
	content, err := os.ReadFile(filepath.Join(r.finish(127).Dir, "solver"))
	require.NoError(t, err)
	assert.Equal(t, "precious", string(content))
}
