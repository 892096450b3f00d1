//go:build linux

package launcher

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/internal/launch/console"
	"github.com/rankwire/rankwire/internal/launch/control"
	"github.com/rankwire/rankwire/internal/launch/hostlist"
	"github.com/rankwire/rankwire/internal/launch/job"
)

// planned returns a job with a program for each list of hosts. Its launch agent does not
// exist, so no process can start.
func planned(t testing.TB, spec job.Spec, lists ...string) *run {
	for _, list := range lists {
		hosts, err := hostlist.Parse(list)
		require.NoError(t, err)
		p := job.Program{Args: []string{"/bin/true"}, Hosts: hosts}
		for _, h := range hosts {
			p.Ranks += h.Slots
		}
		spec.Programs = append(spec.Programs, p)
	}
	spec.Stdin, spec.LaunchAgent = job.NoStdin, []string{"/dev/null/none"}
	r, err := plan(&spec)
	require.NoError(t, err)
	return r
}

// pretendStarted takes r to where all relays have greeted, and no agent has. What r sends is dropped.
func pretendStarted(r *run) (end func()) {
	r.console = console.New(console.Config{
		Writers: [2]io.Writer{io.Discard, io.Discard}, Prompts: func(int, console.Stream) bool { return false },
	})
	r.unready = len(r.hosts)
	for _, n := range r.nodes {
		if n.parent == nil {
			n.connected = true
			r.connected++
		}
	}
	for _, relay := range r.nodes[len(r.hosts):] { // parents come first
		r.received(relay, control.Frame{Kind: control.Greeted})
	}
	return func() {
		_ = r.monitor.Close()
		<-r.console.Close("")
	}
}
