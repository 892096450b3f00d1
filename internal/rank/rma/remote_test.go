package rma

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzAccess(f *testing.F) {
	for v := range flush + 1 {
		f.Add(append((&access{opcode: v, at: 8, size: 8}).appendHeader(nil, 1), make([]byte, 8)...))
	}
	f.Add(append((&access{opcode: scatter}).appendHeader(nil, 1), "\x08\x00\x00\x00\x00\x00\x00\x00\x08\x0012345678"...))
	f.Fuzz(func(t *testing.T, b []byte) {
		if o, _, ok := (&Window{size: 8}).readAccess(b, 64); ok {
			require.NotPanics(t, func() { _ = make([]byte, 64)[o.at:][:o.size] })
			require.Zero(t, o.at%8)
			if o.opcode == scatter {
				require.NoError(t, (&Window{size: 8}).perform(part{data: make([]byte, 64)}, 0, &o))
			}
		}
	})
}
