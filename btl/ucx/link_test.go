//go:build ucx && cgo && linux && !portable

package ucx

import (
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/rankwire/rankwire/btl"
)

func TestNeighboursWithoutCommonMemoryUseTheNetwork(t *testing.T) {
	t.Setenv("UCX_NET_DEVICES", "lo")
	t.Setenv("UCX_TLS", "tcp,posix")
	s, contained := newSide(t, 0, localTraits()), localTraits()
	contained.domain++
	for i, c := range []struct {
		transports string
		traits     traits
		overTCP    bool
	}{
		{"tcp,posix", localTraits(), false},
		{"tcp,posix", contained, true},
		{"tcp,sysv", localTraits(), true},
		{"tcp", localTraits(), true},
	} {
		t.Setenv("UCX_TLS", c.transports)
		peer := newSide(t, int32(i+1), c.traits)
		connect(t, peer, s)
		assert.Equal(t, []bool{c.overTCP, c.overTCP}, []bool{s.lane.link.overTCP, peer.lane.link.overTCP}, "case %d", i)
	}

	t.Setenv("UCX_TLS", "sysv")
	peer := newSide(t, 9, localTraits())
	require.NoError(t, peer.Dial(s.cfg.Self, s.Address()))
	until(t, func() bool { return peer.unreachable != nil }, s, peer)
	assert.ErrorIs(t, peer.unreachable, btl.ErrUnreachable)
}

func TestNeighbourConnectsAgainAfterItsLinkHasFailed(t *testing.T) {
	t.Setenv("UCX_TLS", "sm")
	a, b := connectedPair(t)
	a.lane.link.fail(btl.ErrClosed)
	until(t, func() bool { return a.lost != nil }, a)
	connect(t, a, b)
	a.say(t, "again")
	until(t, func() bool { return len(b.frames) > 0 }, a, b)
}

func TestDialOutlastsAShortageOfDescriptors(t *testing.T) {
	a, b := newSide(t, 0, localTraits()), newSide(t, 1, localTraits())
	require.NoError(t, a.Dial(b.cfg.Self, b.Address()))
	until(t, b.hasDeferred)
	var limit unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Max: limit.Max}))
	b.Poll(b)
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit))
	require.Empty(t, b.lifelines)
	until(t, func() bool { return a.lane != nil && b.lane != nil }, a, b)
}

// holdings counts what a module has for its peers, and the descriptors of the process.
func holdings(t *testing.T, m *module) map[string]int {
	descriptors, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	waiting, err := unix.Poll([]unix.PollFd{{Fd: int32(m.listener), Events: unix.POLLIN}}, 0)
	require.NoError(t, err)
	return map[string]int{
		"links": len(m.links), "lanes": len(m.lanes), "names": len(m.byName), "lifelines": len(m.lifelines), "backlog": waiting,
		"pending": len(m.pending), "abandoned": len(m.abandoned), "buffers": m.ucp.Taken(), "descriptors": len(descriptors),
	}
}

func TestNothingIsKeptForPeersThatAreGone(t *testing.T) {
	for _, where := range []string{"OnThisHost", "OnOtherHosts"} {
		t.Run(where, func(t *testing.T) {
			theirs := localTraits()
			if where == "OnOtherHosts" {
				useTCP(t)
				theirs.host = rand.Uint64()
			}
			server := newSide(t, 0, localTraits())
			visit := func(rank int32, leave func(peer *side)) {
				peer := newSide(t, rank, theirs)
				connect(t, peer, server)
				leave(peer)
				require.NoError(t, peer.Close())
				until(t, func() bool { return server.lost != nil && len(server.links) == 0 && len(server.abandoned) == 0 }, server)
			}
			sayBye := func(peer *side) {
				peer.lane.Close()
				until(t, func() bool { return peer.lost != nil && server.lost != nil }, peer, server)
			}
			stall := func(*side) { server.fill() }
			visit(1, sayBye) // UCX makes some descriptors on first use
			before := holdings(t, server.module)
			for i, leave := range []func(*side){sayBye, stall, func(*side) {}, stall, sayBye} {
				visit(int32(i+2), leave)
			}
			until(t, func() bool { return holdings(t, server.module)["descriptors"] <= before["descriptors"] }, server)
			after := holdings(t, server.module)
			delete(after, "descriptors")
			for what, n := range after {
				assert.Zero(t, n, what)
			}
		})
	}
}

// A device ends a cancelled send some time after the endpoint has gone.
func TestBufferOfASendThatOutlastsItsLinkIsReleased(t *testing.T) {
	useTCP(t)
	a, _ := connectedPair(t)
	id := a.track(pending{purpose: sending, parts: 1, link: a.lane.link, buffer: a.ucp.Buffer()})
	a.lane.link.fail(btl.ErrClosed)
	until(t, func() bool { return a.lost != nil }, a)
	require.Equal(t, 1, a.ucp.Taken())
	a.done(id, btl.ErrClosed)
	assert.Zero(t, a.ucp.Taken())
}
