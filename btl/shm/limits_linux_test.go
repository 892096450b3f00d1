//go:build !portable

package shm

import (
	"fmt"
	"net"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPausedRanksKeepNoOthersFromConnectingAndAreNotLost(t *testing.T) {
	// Three descriptors between each paused and each running rank would be more than fileLimit.
	const size, stopped = 64, 8
	for name, pauseFew := range map[string]func(few, others []*process){
		"before they dial": func(few, _ []*process) {
			few[0].do(command{Do: limitBacklog})
			pause(few...)
		},
		"just after they have dialled": func(few, others []*process) {
			pause(others...)
			for _, p := range few {
				p.dial(others...)
				require.NoError(p.t, p.commands.Encode(command{Do: stopItself}))
				p.awaitStop()
			}
			resume(others...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			var all []*process
			for rank := range int32(size) {
				all = append(all, startRank(t, rank, defaultPatience))
			}
			meet := func(ranks, dialled []*process) {
				for _, p := range ranks {
					p.dial(dialled...)
				}
				for _, p := range ranks {
					p.expectFramesOf(ranks...)
				}
			}
			paused, running := all[:stopped], all[stopped:]
			pauseFew(paused, running)
			meet(running, all)
			resume(paused...)
			meet(all, all)
		})
	}
}

// eachShortage has each step of the handshake fail, on each side.
func eachShortage(t *testing.T, patience time.Duration, check func(t *testing.T, from, to, short *process, name string)) {
	run := func(s side, c command, name string) {
		t.Run(fmt.Sprintf("%s/%s %d", [sides]string{"dialler", "acceptor"}[s], c.Do, c.N), func(t *testing.T) {
			ranks := [sides]*process{startRank(t, 0, patience), startRank(t, 1, patience)}
			ranks[s].do(c)
			ranks[dialler].dial(ranks[acceptor])
			check(t, ranks[dialler], ranks[acceptor], ranks[s], name)
		})
	}
	for s, receives := range map[side]int{dialler: offerFDs, acceptor: answerFDs} {
		for free := range 1 + receives {
			run(s, command{Do: useUpFiles, N: free}, "may open 1024 files: raise that limit (ulimit -n)")
		}
	}
	run(acceptor, command{Do: useUpFlight}, "may have 1024 descriptors in flight: resume those that are stopped, or raise that limit (ulimit -n)")
}

func TestAShortageThatPassesIsWaitedOut(t *testing.T) {
	eachShortage(t, defaultPatience, func(_ *testing.T, from, to, short *process, _ string) {
		short.do(command{Do: release, N: int(200 * time.Millisecond)})
		from.expectFramesOf(to)
		to.expectFramesOf(from)
	})
}

func TestAShortageThatLastsIsNamedAndTheRankConnectsAfterIt(t *testing.T) {
	eachShortage(t, 200*time.Millisecond, func(t *testing.T, from, to, short *process, name string) {
		assert.Contains(t, from.expectError(), name)
		short.do(command{Do: release})
		from.dial(to)
		from.expectFramesOf(to)
	})
}

func TestALimitOnFileSizeIsNamedAtOnce(t *testing.T) {
	from, to := startRank(t, 0, time.Hour), startRank(t, 1, time.Hour)
	to.do(command{Do: limitFiles, N: 8192})
	from.dial(to)
	assert.Contains(t, from.expectError(), "may have 8192 bytes: raise that limit (ulimit -f)")
}

func TestAWindowOpensWhenAPeerAnswersOrStaysSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, silent, answering := window{size: 2}, new(handshake), new(handshake)
		w.enter(silent)
		w.enter(answering)
		lapse := time.Now().Add(invitationLife)
		require.Equal(t, lapse, w.opensAt())
		w.leave(answering)
		require.Zero(t, w.opensAt())
		time.Sleep(invitationLife / 2)
		w.enter(new(handshake))
		require.Equal(t, lapse, w.opensAt())
		time.Sleep(invitationLife / 2)
		require.Zero(t, w.opensAt())
	})
}

func TestADiallerIsNotRefusedForAShortageThatHasJustPassed(t *testing.T) {
	name := fmt.Sprint("@rankwire-test-", os.Getpid())
	l, err := listen(name)
	require.NoError(t, err)
	defer l.close()
	conn, err := net.Dial("unixpacket", name)
	require.NoError(t, err)
	defer conn.Close()
	accepted := 0
	assert.True(t, l.refuseAll(syscall.EMFILE, func(s socket) {
		accepted++
		s.close()
	}))
	assert.Equal(t, 1, accepted)
}
