package pml

import (
	"testing"

	"github.com/rankwire/rankwire/btl"
	"github.com/stretchr/testify/require"
)

func FuzzKeys(f *testing.F) {
	f.Add([]byte{1, 0, 2, 0, 7, 7, 2, 0, 1, 0, 9, 0, 0, 0, 0}, uint16(2))
	f.Add([]byte{1, 0, 9, 0, 7}, uint16(1))
	f.Fuzz(func(t *testing.T, keys []byte, module uint16) {
		if key := Keys(keys).of(module); key != nil {
			require.NotEmpty(t, key)
			require.LessOrEqual(t, len(key), btl.MaxKey)
			require.Contains(t, string(keys), string(le.AppendUint16(le.AppendUint16(nil, module), uint16(len(key))))+string(key))
		}
	})
}
