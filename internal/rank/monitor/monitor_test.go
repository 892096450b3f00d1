package monitor

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/internal/boot/oob"
)

// rig plays the ranks of a monitor.
type rig struct {
	*Monitor
	said  chan string
	heard [][]oob.Message
}

func newRig(size int) *rig {
	r := &rig{said: make(chan string, 100), heard: make([][]oob.Message, size)}
	say := func(text string) { r.said <- regexp.MustCompile(`(\S)  +`).ReplaceAllString(text, "$1 | ") }
	r.Monitor = New(Config{Size: size, Say: say, Fail: say})
	for rank := range size {
		r.Attach(rank, func(m oob.Message) { r.heard[rank] = append(r.heard[rank], m) })
	}
	return r
}

func (r *rig) stall(ranks ...int) {
	for _, rank := range ranks {
		r.Handle(rank, oob.Message{Kind: oob.Stalled})
	}
}

func (r *rig) answer(rank int, s oob.State) { r.Handle(rank, oob.Encode(oob.Answer, s)) }

func receiving(from int, tag string) oob.State {
	need := oob.Need{Site: oob.Site{Call: "Recv", Place: "a.go:1"}, For: "a message from " + oob.Who, Tag: tag}
	return oob.State{Phase: oob.Running, Stalled: time.Second, Waits: []oob.Wait{{Need: need, Peers: []int{from}, Goroutines: 1}}}
}

func TestThereIsNoStallWhileOneRankMoves(t *testing.T) {
	r := newRig(2)
	r.stall(0)
	assert.Empty(t, r.heard[0], "asked too soon")
	r.stall(1)
	r.answer(0, oob.State{Phase: oob.Running}) // it has moved since
	r.answer(1, receiving(0, "1"))
	assert.Empty(t, r.said)

	r.stall(0)
	r.answer(0, receiving(1, "1"))
	r.answer(1, receiving(0, "1"))
	require.Len(t, r.said, 1)
	assert.Contains(t, <-r.said, "cycle: rank 0 -> 1 -> 0")
}

func TestRanksThatAreAllLeavingHaveNotStalled(t *testing.T) {
	r := newRig(1)
	r.stall(0)
	r.answer(0, oob.State{Phase: oob.Leaving, Stalled: time.Second})
	assert.Empty(t, r.said)
}

func TestCheckingEndsAStallUnlessAnotherJobMayEndIt(t *testing.T) {
	for joined, lines := range map[bool]int{false: 2, true: 1} {
		r, state := newRig(1), receiving(0, "1")
		state.Strict, state.Joined = true, joined
		r.stall(0)
		r.answer(0, state)
		assert.Len(t, r.said, lines)
	}
}

func TestALostRankDoesNotHideAStall(t *testing.T) {
	r := newRig(2)
	r.stall(0)
	r.Lose(oob.Loss{Ranks: []int{1}})
	r.answer(0, receiving(0, "1"))
	require.Len(t, r.said, 1)
	assert.Contains(t, <-r.said, "\n  1 | - | (lost) | - | -\n  cycle: rank 0 -> 0")
}

func TestAReportDoesNotWaitForASilentRank(t *testing.T) {
	r := newRig(2)
	r.Report("now", func() {})
	r.answer(0, receiving(1, "1"))
	assert.Contains(t, <-r.said, "\n  1 | - | (does not answer) | - | -")
}

func TestTheReportOfALargeJobIsShort(t *testing.T) {
	const size = 1024
	report := func(state func(rank int) oob.State) string {
		r := newRig(size)
		r.Report("now", func() {})
		for rank := range size {
			r.answer(rank, state(rank))
		}
		return <-r.said
	}
	assert.Equal(t, `now
  RANKS | CALL | WAITS FOR | TAG | WHERE
  0-1023 | Recv | a message from ranks 1, 2, 3, 4, 5, ..., 1023, 0 in turn | 7 | a.go:1
  cycle: rank 0 -> 1 -> 2 -> 3 -> 4 -> ... -> 1023 -> 0`, report(func(rank int) oob.State { return receiving((rank+1)%size, "7") }))

	unlike := report(func(rank int) oob.State { return receiving(rank^1, strconv.Itoa(rank)) })
	assert.Less(t, strings.Count(unlike, "\n"), 50)
	assert.Contains(t, unlike, "(984 more rows are left out)")
	assert.Contains(t, unlike, "cycle: rank 6 -> 7 -> 6\n  (508 more cycles are left out)")
}

func TestAnyFileNameStaysTextInTheTrace(t *testing.T) {
	assert.JSONEq(t, `"a \"b\"\\\n\u00e9\ufffd"`, string(appendString(nil, "a \"b\"\\\né\xff")))
}
