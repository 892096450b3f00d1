package btltest

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl"
)

const (
	// victimEnv holds the job's number in the process that is there to be killed.
	victimEnv = "BTLTEST_VICTIM_OF_JOB"
	// addressLine is how that process tells its address.
	addressLine = "btltest address: %x\n"
)

func killedPeer(w *world) {
	if job, ok := os.LookupEnv(victimEnv); ok {
		playVictim(w, job)
		return
	}
	survivor, name := w.open(0), btl.Name{Job: w.job, Rank: 1}
	for _, working := range []bool{false, true} {
		victim, address := startVictim(w)
		require.NoError(w, survivor.Dial(name, address))
		w.until("Connected", func() bool { return len(survivor.lanesTo(name)) > 0 || len(survivor.unreachable) > 0 })
		require.Empty(w, survivor.unreachable)
		l := survivor.lanesTo(name)[0]
		survivor.sleep(btl.OnAny)
		w.until("the victim's key", func() bool { return len(l.frames) > 0 })
		key := l.frames[0]
		w.send(l, []byte("alive?"), 0)
		w.expect(l, key, []byte("alive?"))

		w.doze(survivor)
		if working {
			w.startOperations(l, key)
			w.send(l, noise(0, l.Limits().MaxPayload), 0)
		}
		require.NoError(w, victim.Kill())
		w.expectLost(l)
		w.until("Lost on every lane", func() bool { return len(survivor.lanesTo(name)) == 0 })
	}
	w.converse(w.connect(w.open(name.Rank), survivor))
}

// startVictim runs the current test in a new process, and returns its address.
func startVictim(w *world) (*os.Process, []byte) {
	program, err := os.Executable()
	require.NoError(w, err)
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(w.Name()), "/", "$/^") + "$"
	cmd := exec.CommandContext(w.Context(), program, "-test.run="+pattern)
	cmd.Env = append(os.Environ(), fmt.Sprintf("%s=%d", victimEnv, w.job))
	cmd.Stderr = os.Stderr
	_, err = cmd.StdinPipe() // its end tells the victim that this process has died
	require.NoError(w, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(w, err)
	require.NoError(w, cmd.Start())
	w.Cleanup(func() { _ = cmd.Wait() }) // killed by the check, or else by the context

	var output strings.Builder
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		var address []byte
		if _, err := fmt.Sscanf(lines.Text()+"\n", addressLine, &address); err == nil {
			return cmd.Process, address
		}
		fmt.Fprintln(&output, lines.Text())
	}
	w.Fatalf("the peer process gave no address:\n%s", &output)
	return nil, nil
}

// playVictim sends each new lane a key, and then echoes its frames.
func playVictim(w *world, job string) {
	var err error
	w.job, err = strconv.ParseUint(job, 10, 64)
	require.NoError(w, err)
	r := w.open(1)
	r.onConnected = func(l *lane) {
		l.echo()
		l.onFrame(w.expose(l))
	}
	fmt.Printf(addressLine, r.address)
	var orphaned atomic.Bool
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		orphaned.Store(true)
	}()
	w.until("SIGKILL", orphaned.Load)
}
