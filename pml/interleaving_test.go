package pml_test

import (
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/self"
	"github.com/rankwire/rankwire/pml"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// stage has engines that connect and poll only when a test says so, or while they wait.
type stage struct {
	engines []*pml.Engine
	comms   []*pml.Comm
	modules []btl.Module
	names   []btl.Name
}

func newStage(t *testing.T, n int) *stage {
	s, hub, start := new(stage), new(self.Hub), time.Now()
	for rank := range n {
		s.names = append(s.names, btl.Name{Rank: int32(rank)})
	}
	for rank, name := range s.names {
		e := pml.NewUnattended(pml.Config{
			Self: name, Need: func(btl.Name) {}, Credit: 1 << 20, Spin: time.Microsecond, Method: pml.Put,
			Now: func() time.Duration { return time.Since(start) },
		})
		m := hub.Open(btl.Config{Self: name, Secret: func(uint64) []byte { return []byte{1} }, Wake: e.Wake})
		e.AddModule(m)
		t.Cleanup(func() { assert.NoError(t, e.Close()) })
		s.engines, s.modules, s.comms = append(s.engines, e), append(s.modules, m), append(s.comms, e.NewComm(0, rank, s.names))
	}
	return s
}

func (s *stage) connect() {
	for i, e := range s.engines {
		for _, name := range s.names[:i] {
			e.Connect(name, []pml.Route{{Module: s.modules[i], Address: s.modules[i].Address()}})
		}
	}
	s.poll() // the connections
	s.poll() // the greetings
}

func (s *stage) poll() {
	for _, e := range s.engines {
		e.PollOnce()
	}
}

func bytesBuffer(data ...byte) *pml.Buffer { return &pml.Buffer{Data: data, Elem: 1} }

func TestRestartedSendDoesNotKeepItsCancelledPlaceInTheQueue(t *testing.T) {
	s := newStage(t, 2)
	again := s.comms[0].SendInit(bytesBuffer(2), 1, 0)
	require.NoError(t, s.engines[0].Start(again))
	require.True(t, s.engines[0].Cancel(again))
	s.comms[0].Isend(bytesBuffer(1), 1, 0, false)
	require.NoError(t, s.engines[0].Start(again))
	s.connect()

	for _, want := range []byte{1, 2} {
		got := bytesBuffer(0)
		_, err := s.comms[1].Recv(t.Context(), got, 0, 0)
		require.NoError(t, err)
		require.Equal(t, want, got.Data[0])
	}
}

func TestReceiveNeverTakesTheMessageAfterOneThatWasRevoked(t *testing.T) {
	s := newStage(t, 3)
	s.connect()
	s.comms[2].Revoke()
	s.comms[0].Isend(bytesBuffer(1), 1, 0, true)
	s.comms[0].Isend(bytesBuffer(2), 1, 0, false)

	_, err := s.comms[1].Recv(t.Context(), bytesBuffer(0), 0, 0)
	require.ErrorIs(t, err, pml.ErrRevoked)
}

func TestCancelReturnsThoughItsRequestIsStartedAgain(t *testing.T) {
	s := newStage(t, 2)
	s.connect()
	e, again := s.engines[0], s.comms[0].SendInit(bytesBuffer(make([]byte, 64<<10)...), 1, 0)
	require.NoError(t, e.Start(again))
	for range 20 {
		cancelled := make(chan bool)
		go func() { cancelled <- e.Cancel(again) }()
		for s.poll(); e.Start(again) != nil; s.poll() {
			runtime.Gosched()
		}
		require.True(t, <-cancelled)
	}
}

func TestCollectiveGoesOnAfterATransferWhileItsRankMakesNoCall(t *testing.T) {
	s := newStage(t, 2)
	s.connect()
	inTurn := func(first, second pml.Step) *pml.Schedule {
		return &pml.Schedule{Elem: 1, Steps: []pml.Step{first, {Action: pml.Fence}, second}}
	}
	answer := []byte{0}
	asking := s.comms[1].Start(inTurn(
		pml.Step{Action: pml.SendStep, A: make([]byte, 64<<10)}, pml.Step{Action: pml.RecvStep, Dst: answer}))
	s.comms[0].Start(inTurn(
		pml.Step{Action: pml.RecvStep, Peer: 1, Dst: make([]byte, 64<<10)}, pml.Step{Action: pml.SendStep, Peer: 1, A: []byte{7}}))
	s.engines[0].Attend()
	for !s.engines[0].Armed() {
		runtime.Gosched()
	}

	s.engines[1].Attend()
	_, err := s.engines[1].Wait(t.Context(), asking)
	require.NoError(t, err)
	require.Equal(t, []byte{7}, answer)
}

func TestTradeStillRunsACollectiveOfTwoInPlace(t *testing.T) {
	s := newStage(t, 2)
	s.connect()
	var both sync.WaitGroup
	for rank, receive := range []pml.Action{pml.RecvAfter, pml.RecvBefore} {
		s.engines[rank].Attend()
		both.Go(func() {
			buf := []byte{byte(rank + 1)}
			ok, err := s.comms[rank].Trade(t.Context(), &pml.Trade{
				Elem: 1, Sends: true, Receive: receive, Out: buf, In: buf, Combine: func(dst, a, b []byte) { dst[0] = 10*a[0] + b[0] },
			})
			assert.True(t, ok)
			assert.NoError(t, err)
			assert.Equal(t, []byte{12}, buf)
		})
	}
	both.Wait()
}
