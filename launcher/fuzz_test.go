//go:build linux

package launcher

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/internal/boot/oob"
	"github.com/rankwire/rankwire/internal/launch/control"
	"github.com/rankwire/rankwire/internal/launch/control/controltest"
	"github.com/rankwire/rankwire/internal/launch/job"
)

// FuzzReports has a relay and the two agents behind it say anything. A frame is from the
// node that its Value's top bits choose.
func FuzzReports(f *testing.F) {
	const first, second, relay = 0 << 6, 1 << 6, 2 << 6
	ready := []control.Frame{
		{Kind: control.Greeted, Value: first}, {Kind: control.Greeted, Value: second},
		{Kind: control.Ready, Value: first}, {Kind: control.Ready, Value: second},
	}
	for _, frames := range [][]control.Frame{
		{
			{Kind: control.PMI, Data: []byte("cmd=init pmi_version=1")}, {Kind: control.PMI, Data: []byte("cmd=rankwire_tether version=1")},
			{Kind: control.OOB, Value: int(oob.Stalled)}, {Kind: control.Stdout, Data: []byte("a\n")}, {Kind: control.Hangup},
			{Kind: control.OOBClosed}, {Kind: control.Exit, Value: 9}, {Kind: control.Done}, {Kind: control.Lost}, {Kind: control.Reaped},
		},
		{{Kind: control.Failed, Value: relay}, {Kind: control.Lost, Value: relay}, {Kind: control.Reaped, Value: relay}},
		{{Kind: control.Forward, Rank: 9, Value: relay, Data: control.Wrap(9, control.Frame{Kind: control.Done}).Data}},
		{{Kind: control.PMI, Rank: 200}},
		{{Kind: control.Exit, Rank: 2, Value: 9}},
		{{Kind: control.Credit}},
		{{Kind: control.Built}},
		{{Kind: control.Ready}},
		{{Kind: control.Failed}},
	} {
		for _, keepGoing := range []bool{false, true} {
			f.Add(append(controltest.Script(ready...), controltest.Script(frames...)...), keepGoing)
		}
	}
	f.Add(controltest.Script(ready[0], ready[2], ready[2]), false)
	f.Add(controltest.Script(control.Frame{Kind: control.Lost, Value: second}, control.Frame{Kind: control.Reaped, Value: second}), false)
	f.Fuzz(func(t *testing.T, script []byte, keepGoing bool) {
		r := planned(t, job.Spec{FanOut: 1, KeepGoing: keepGoing}, "first.invalid:2,second.invalid")
		defer pretendStarted(r)()

		for _, frame := range controltest.Frames(script) {
			n := r.nodes[frame.Value>>6%len(r.nodes)]
			frame.Value &= 63
			before := r.phase
			r.received(n, frame)
			r.handleEvents()

			require.GreaterOrEqual(t, r.phase, before)
			if r.phase == running {
				require.True(t, r.hosts[0].ready && r.hosts[1].ready, "no rank starts until all hosts are ready")
			}
			if culprit := r.verdict.culprit; culprit != nil && before < settling && frame.Kind == control.Exit {
				require.Same(t, n.agent, r.hostOf(culprit.rank), "a host speaks only for its own ranks")
			}
			if r.verdict.decided && r.verdict.culprit == nil {
				require.NotZero(t, r.verdict.code&0xff, "the job failed: %s", r.verdict.message)
			}
			connected := 0
			for _, n := range r.nodes {
				if n.connected {
					connected++
				}
			}
			require.Equal(t, connected, r.connected)
		}
	})
}
