package relay

import (
	"bufio"
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/internal/launch/control"
	"github.com/rankwire/rankwire/internal/launch/control/controltest"
)

// FuzzOrders checks that no frame makes a relay panic, and that all it answers is well formed.
func FuzzOrders(f *testing.F) {
	f.Add(controltest.Script(
		control.Frame{Kind: control.File, Data: []byte("piece")}, control.Frame{Kind: control.Copy, Rank: 1},
		control.Wrap(1, control.Frame{Kind: control.Start}), control.Frame{Kind: control.Disconnect, Rank: 1},
		control.Frame{Kind: control.Suspend}, control.Frame{Kind: control.Start}, control.Frame{Kind: control.Kill},
	))
	f.Add(controltest.Script(control.Frame{Kind: control.Connect, Data: control.Encode(control.Target{Host: "a", Route: control.ViaSSH})}))
	f.Fuzz(func(t *testing.T, script []byte) {
		r := newRelay()
		for _, frame := range controltest.Frames(script) {
			if target, err := control.Decode[control.Target](frame.Data); err == nil && frame.Kind == control.Connect {
				// Nothing that the fuzzer has made up may run.
				target.Route, target.Client, target.Preload = control.ViaSSH, []string{"/dev/null/none"}, false
				frame.Data = control.Encode(target)
			}
			if r.handle(frame) != nil {
				break
			}
		}
		require.Empty(t, r.children)
		var answers bytes.Buffer
		r.conn.Close()
		r.conn.Transmit(&answers)
		require.Equal(t, io.EOF, r.conn.Receive(bufio.NewReader(&answers), func(answer control.Frame) {
			if answer.Kind != control.Suspended {
				news, err := answer.Unwrap()
				require.NoError(t, err)
				require.Contains(t, []control.Kind{control.Lost, control.Reaped}, news.Kind)
			}
		}))
	})
}
