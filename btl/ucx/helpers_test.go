//go:build ucx && cgo && linux && !portable

package ucx

import (
	"bytes"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl"
)

// side is a module with one peer, and a record of its events.
type side struct {
	*module
	lane        *lane
	onFrame     func([]byte)
	frames      [][]byte
	results     []error
	unreachable error
	lost        error
}

func config(rank int32) btl.Config {
	return btl.Config{Self: btl.Name{Job: 1, Rank: rank}, Secret: func(uint64) []byte { return []byte("shared") }, Wake: func() {}}
}

func newSide(tb testing.TB, rank int32, t traits) *side {
	t.closeTime = 50 * time.Millisecond // nobody polls the peer while a test ends
	m, err := open(config(rank), options(), t)
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, m.Close()) })
	s := &side{module: m}
	s.onFrame = func(frame []byte) { s.frames = append(s.frames, bytes.Clone(frame)) }
	return s
}

func connectedPair(tb testing.TB) (a, b *side) {
	a, b = newSide(tb, 0, localTraits()), newSide(tb, 1, localTraits())
	connect(tb, a, b)
	return a, b
}

func connect(tb testing.TB, from, to *side) {
	from.lane, from.lost, to.lane, to.lost = nil, nil, nil, nil
	require.NoError(tb, from.Dial(to.cfg.Self, to.Address()))
	until(tb, func() bool { return from.lane != nil && to.lane != nil }, from, to)
}

// until polls the sides until cond holds.
func until(tb testing.TB, cond func() bool, sides ...*side) {
	tb.Helper()
	for start := time.Now(); !cond(); runtime.Gosched() {
		require.Less(tb, time.Since(start), 30*time.Second)
		for _, s := range sides {
			s.Poll(s)
		}
	}
}

func (s *side) Connected(_ btl.Name, ep btl.Endpoint) btl.Handler {
	s.lane = ep.(*lane)
	return s
}

func (s *side) Unreachable(_ btl.Name, err error) { s.unreachable = err }
func (s *side) Frame(frame []byte) bool           { s.onFrame(frame); return false }
func (s *side) Done(_ btl.Op, err error)          { s.results = append(s.results, err) }
func (s *side) Writable()                         {}
func (s *side) Lost(err error)                    { s.lost = err }

func (s *side) say(tb testing.TB, words string) {
	frame, err := s.lane.Reserve(len(words))
	require.NoError(tb, err)
	copy(frame, words)
	s.lane.Commit(0)
}

// fill sends until the lane is busy.
func (s *side) fill() {
	for _, err := s.lane.Reserve(maxPayload); err == nil; _, err = s.lane.Reserve(maxPayload) {
		s.lane.Commit(0)
	}
}
