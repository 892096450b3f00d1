//go:build ucx && cgo && linux && !portable

package ucx

import (
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/ucx/internal/wire"
)

func TestNilDereferenceRemainsARecoverablePanic(t *testing.T) {
	connectedPair(t)
	defer func() {
		err, ok := recover().(runtime.Error)
		require.True(t, ok)
		assert.ErrorContains(t, err, "nil pointer dereference")
	}()
	absent := map[int]*side{}
	t.Log(absent[0].lost)
}

func TestHangUpStillReachesTheProgram(t *testing.T) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP)
	defer signal.Stop(signals)
	a, _ := connectedPair(t)
	require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	until(t, func() bool { return len(signals) > 0 }, a)
}

func TestBadLibraryIsNamedWithTheRemedy(t *testing.T) {
	for _, library := range []string{filepath.Join(t.TempDir(), "libucp.so"), "libm.so.6"} {
		_, err := Open(config(0), Options{Library: library})
		assert.ErrorContains(t, err, library)
		assert.ErrorContains(t, err, "install UCX 1.13 or later")
		assert.ErrorContains(t, err, "RANKWIRE_UCX_LIBRARY")
	}
}

func TestUnknownTransportFailsOpen(t *testing.T) {
	t.Setenv("UCX_TLS", "pigeon")
	_, err := Open(config(0), options())
	assert.ErrorContains(t, err, "check UCX_TLS")
}

func TestAnotherVersionIsRefusedByName(t *testing.T) {
	s := newSide(t, 0, localTraits())
	address := s.Address()
	address[0]++
	err := s.Dial(config(1).Self, address)
	require.ErrorIs(t, err, btl.ErrUnreachable)
	assert.ErrorContains(t, err, "speaks ucx version 3 and this rank 2")
}

func TestDamagedAddressNeverReachesUCX(t *testing.T) {
	a, b := newSide(t, 0, localTraits()), newSide(t, 1, localTraits())
	for i := range b.Address() {
		address := b.Address()
		require.ErrorIs(t, a.Dial(b.cfg.Self, address[:i]), btl.ErrUnreachable)
		address[i] ^= 0x40
		require.ErrorIs(t, a.Dial(b.cfg.Self, address), btl.ErrUnreachable)
	}
	assert.Empty(t, a.links)
}

func TestAddressOfAnotherRankIsRefused(t *testing.T) {
	a, b := newSide(t, 0, localTraits()), newSide(t, 1, localTraits())
	require.NoError(t, a.Dial(config(2).Self, b.Address()))
	until(t, func() bool { return a.unreachable != nil }, a, b)
	assert.ErrorIs(t, a.unreachable, wire.WrongRank)
	assert.Nil(t, b.lane)
}

func TestSilentPeerIsUnreachableAndItsLateAnswerIsRefused(t *testing.T) {
	hasty := localTraits()
	hasty.dialTime = time.Millisecond
	a, b := newSide(t, 0, hasty), newSide(t, 1, localTraits())
	require.NoError(t, a.Dial(b.cfg.Self, b.Address()))
	until(t, func() bool { return a.unreachable != nil }, a)
	assert.ErrorContains(t, a.unreachable, "no answer")
	until(t, func() bool { return b.lost != nil }, a, b)
	assert.ErrorIs(t, b.lost, wire.TooLate)
	assert.Nil(t, a.lane)
}

func TestCloseSurvivesADiallerThatStallsAtAnyStep(t *testing.T) {
	useTCP(t)
	for steps := range 8 {
		a, b := newSide(t, 0, localTraits()), newSide(t, 1, localTraits())
		require.NoError(t, a.Dial(b.cfg.Self, b.Address()))
		for range steps {
			a.Poll(a)
			b.Poll(b)
		}
		require.NoError(t, b.Close())
		until(t, func() bool { return a.unreachable != nil || a.lost != nil }, a)
	}
}

func TestClosingOnAStalledPeerEndsEveryOperation(t *testing.T) {
	local, remote := mapped(t, 4<<20).Data, mapped(t, 4<<20).Data
	a, b := connectedPair(t)
	_, key, err := b.Register(remote, nil)
	require.NoError(t, err)
	require.NoError(t, a.lane.Get(local[:2<<20], key, 0, 1))
	require.NoError(t, a.lane.Put(local[2<<20:], key, 2<<20, 2))
	a.lane.Close()
	until(t, func() bool { return a.lost != nil }, a)
	assert.Len(t, a.results, 2)
}

func TestPullFromAClosedLaneIsRefused(t *testing.T) {
	t.Setenv("UCX_TLS", "sm")
	local, remote := mapped(t, minPull).Data, mapped(t, minPull).Data
	a, b := connectedPair(t)
	a.pulls = true
	move(t, a, b, (*lane).Get, local, remote, 0)
	_, key, err := b.Register(remote, nil)
	require.NoError(t, err)
	a.results = nil
	require.NoError(t, a.lane.Get(local, key, 0, 1))
	b.lane.Close()
	until(t, func() bool { return a.lost != nil && b.lost != nil }, a, b)
	require.Len(t, a.results, 1)
	assert.ErrorIs(t, a.results[0], btl.ErrClosed)
}

func TestPutsThatHaveArrivedLandBeforeCloseReturns(t *testing.T) {
	local, remote := mapped(t, 4096).Data, mapped(t, 4096).Data
	a, b := connectedPair(t)
	move(t, a, b, (*lane).Put, local, remote, 0)
	_, key, err := b.Register(remote, nil)
	require.NoError(t, err)
	clear(local)
	require.NoError(t, a.lane.Put(local, key, 0, 1))
	a.ucp.Settle()
	b.lane.Close()
	assert.Equal(t, local, remote)
}

// packet is what a lane sends for these frames.
func packet(to *lane, seq uint32, frames ...string) []byte {
	b := le.AppendUint32(le.AppendUint32(nil, to.id), seq)
	for _, frame := range frames {
		b = append(le.AppendUint16(b, uint16(len(frame))), frame...)
	}
	return b
}

func TestPacketsThatOvertakeAreDeliveredInOrder(t *testing.T) {
	_, b := connectedPair(t)
	b.lane.recvSeq = 1<<32 - 2
	for _, p := range [][]byte{packet(b.lane, 1, "e"), packet(b.lane, 1<<32-1, "b", "c"), packet(b.lane, 1<<32-2, "a"), packet(b.lane, 0, "d")} {
		b.arrive(p)
		clear(p)
	}
	assert.Equal(t, [][]byte{{'a'}, {'b'}, {'c'}, {'d'}, {'e'}}, b.frames)
}

func TestDamagedPacketLosesThePeer(t *testing.T) {
	for name, damaged := range map[string]func(*lane) []byte{
		"CutShort":   func(l *lane) []byte { return packet(l, 0, "frame")[:wire.PacketHead+4] },
		"StrayByte":  func(l *lane) []byte { return append(packet(l, 0), 1) },
		"FarTooSoon": func(l *lane) []byte { return packet(l, maxEarly, "frame") },
	} {
		t.Run(name, func(t *testing.T) {
			_, b := connectedPair(t)
			b.arrive(damaged(b.lane))
			b.arrive(packet(b.lane, 1, "after the gap"))
			until(t, func() bool { return b.lost != nil }, b)
			assert.ErrorIs(t, b.lost, wire.ErrMalformed)
			assert.Empty(t, b.frames)
		})
	}
}

func TestBurstSharesPacketsButALoneFrameLeavesAtOnce(t *testing.T) {
	a, b := connectedPair(t)
	for i := range 100 {
		_, err := a.lane.Reserve(32)
		require.NoError(t, err)
		a.lane.Commit(btl.Batch)
		require.Equal(t, uint32(1), a.lane.sendSeq, "packets after frame %d", i)
	}
	until(t, func() bool { return len(b.frames) == 100 }, a, b)
	assert.Equal(t, uint32(2), a.lane.sendSeq)
}
