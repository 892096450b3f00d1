//go:build ucx && cgo && linux && !portable

package ucx

import (
	"encoding/hex"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/ucx/internal/ucp"
)

const victimVariable = "UCX_TEST_DIAL"

// startVictim runs the test again in a new process, and waits for that to connect to s.
func startVictim(t *testing.T, s *side) *exec.Cmd {
	program, err := os.Executable()
	require.NoError(t, err)
	victim := exec.CommandContext(t.Context(), program, "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), victimVariable+"="+hex.EncodeToString(s.Address()))
	victim.Stderr = new(strings.Builder)
	require.NoError(t, victim.Start())
	t.Cleanup(func() { _ = victim.Wait() }) // it was killed
	until(t, func() bool { return s.lane != nil }, s)
	return victim
}

// asVictim returns a connected side in the process of startVictim, and nil in any other.
func asVictim(t *testing.T) *side {
	address, err := hex.DecodeString(os.Getenv(victimVariable))
	require.NoError(t, err)
	if len(address) == 0 {
		return nil
	}
	victim := newSide(t, 1, localTraits())
	require.NoError(t, victim.Dial(config(0).Self, address))
	until(t, func() bool { return victim.lane != nil }, victim)
	return victim
}

// requireServes checks that s takes a new peer's frames, and can sleep afterwards.
func requireServes(t *testing.T, s *side) {
	other := newSide(t, 2, localTraits())
	require.NoError(t, other.Dial(s.cfg.Self, s.Address()))
	until(t, func() bool { return other.lane != nil }, s, other)
	s.frames = nil
	other.say(t, "still there?")
	until(t, func() bool { return len(s.frames) > 0 }, s, other)
	assert.Equal(t, "still there?", string(s.frames[0]))
	until(t, func() bool { return s.Arm(btl.OnAny) }, s, other)
}

func TestKilledNeighbourIsLostWhileStillAZombie(t *testing.T) {
	if victim := asVictim(t); victim != nil {
		until(t, func() bool { return victim.lost != nil }, victim)
		return
	}
	s := newSide(t, 0, localTraits())
	require.NoError(t, startVictim(t, s).Process.Kill())
	until(t, func() bool { return s.lost != nil }, s)
}

// The victim sends a packet whose end is unreadable. So it dies inside UCX's copy,
// when it has claimed a slot of the receiver's queue and has yet to publish it.
func TestNeighbourThatDiesInMidWriteBlocksNobodyElse(t *testing.T) {
	if victim := asVictim(t); victim != nil {
		until(t, func() bool { return len(victim.frames) > 0 }, victim)
		victim.say(t, "last words")
		page := os.Getpagesize()
		pages := mapped(t, page+ucp.BufferSize).Data
		require.NoError(t, unix.Mprotect(pages[page:], unix.PROT_NONE))
		victim.lane.out, victim.lane.filled = (*ucp.Buffer)(pages[page-64:]), 512
		victim.lane.send()
		until(t, func() bool { return victim.lost != nil }, victim)
		return
	}
	t.Setenv("UCX_TLS", "sm")
	s := newSide(t, 0, localTraits())
	victim := startVictim(t, s)
	s.say(t, "now")
	until(t, func() bool { return s.lost != nil }, s)
	require.Error(t, victim.Wait())
	require.Contains(t, victim.Stderr.(*strings.Builder).String(), "SIGSEGV")
	assert.Equal(t, [][]byte{[]byte("last words")}, s.frames)
	requireServes(t, s)
}

func TestNeighbourKilledWithAFullQueueLeavesNothingBehind(t *testing.T) {
	if victim := asVictim(t); victim != nil {
		victim.say(t, "stopping")
		until(t, victim.idle, victim)
		<-t.Context().Done()
	}
	s := newSide(t, 0, localTraits())
	victim := startVictim(t, s)
	until(t, func() bool { return len(s.frames) > 0 }, s)
	s.fill()
	require.NoError(t, victim.Process.Kill())
	until(t, func() bool { return s.lost != nil }, s)
	until(t, func() bool { return s.Arm(btl.OnAny) }, s)
	requireServes(t, s)
}

// UCX aborts a process that cannot send its answer to an emulated get or put.
func TestPeerKilledWithRequestsUnderWayOverTCPSparesTheirTarget(t *testing.T) {
	useTCP(t)
	const size = 1 << 20
	if victim := asVictim(t); victim != nil {
		until(t, func() bool { return len(victim.frames) > 0 }, victim)
		if local, key := mapped(t, size).Data, victim.frames[0]; victim.lane.Limits().MaxRDMA >= size {
			require.NoError(t, errors.Join(victim.lane.Get(local, key, 0, 1), victim.lane.Put(local, key, 0, 2)))
		}
		victim.fill()
		require.NoError(t, unix.Kill(os.Getpid(), unix.SIGKILL))
	}
	remote, s := mapped(t, size).Data, newSide(t, 0, localTraits())
	victim := startVictim(t, s)
	_, key, err := s.Register(remote, nil)
	require.NoError(t, err)
	s.say(t, string(key))
	until(t, s.idle, s)
	require.ErrorContains(t, victim.Wait(), "killed")
	until(t, func() bool { return s.lost != nil }, s)
	requireServes(t, s)
}
