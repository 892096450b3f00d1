package agent

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/internal/launch/control"
	"github.com/rankwire/rankwire/internal/launch/control/controltest"
	"github.com/rankwire/rankwire/internal/launch/topology"
)

// FuzzOrders checks that no frame makes an agent panic, block, or write outside its folder.
func FuzzOrders(f *testing.F) {
	prepare := func(programs map[int]control.Program) control.Frame {
		plan := control.Plan{Size: 2, Programs: programs, Ranks: []control.Rank{{Rank: 1}}, Binding: topology.Policy{Bind: topology.Core}}
		return control.Frame{Kind: control.Prepare, Data: control.Encode(plan)}
	}
	file := control.Frame{Kind: control.File, Data: []byte("#!/bin/sh\n")}
	f.Add(controltest.Script(file, prepare(map[int]control.Program{0: {Args: []string{"../a"}, Shipped: true, Dir: "/"}})))
	f.Add(controltest.Script(control.Frame{Kind: control.Suspend}, control.Frame{Kind: control.Sync}, control.Frame{Kind: control.Kill}))
	f.Add(controltest.Script(prepare(nil)))
	f.Add(controltest.Script(control.Frame{Kind: control.PMI, Rank: 7}))
	f.Add(controltest.Script(control.Frame{Kind: control.OOB, Rank: 7}))
	f.Add(controltest.Script(slices.Repeat([]control.Frame{{Kind: control.Input}}, control.Window+2)...))
	temp := f.TempDir()
	f.Setenv("TMPDIR", temp)
	f.Fuzz(func(t *testing.T, script []byte) {
		a := newAgent()
		for _, frame := range controltest.Frames(script) {
			if frame.Kind == control.Build || frame.Kind == control.Start {
				continue // they would run what the fuzzer has made up
			}
			if err := a.handle(frame); err != nil {
				require.NotEmpty(t, err.Error())
				break
			}
		}
		for _, file := range a.shipped {
			file.Close()
		}
		if a.scratch != "" {
			require.Equal(t, temp, filepath.Dir(a.scratch))
			require.NoError(t, os.RemoveAll(a.scratch))
		}
		left, err := os.ReadDir(temp)
		require.NoError(t, err)
		require.Empty(t, left)
	})
}
