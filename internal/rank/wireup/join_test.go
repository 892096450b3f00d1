package wireup

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl"
)

func FuzzIdentity(f *testing.F) {
	f.Add(identity{Member{btl.Name{Job: 7, Rank: 3}, 2}, make([]byte, 32), "terms", modex{{"shm", []byte("here")}}}.encode())
	f.Add(modex{}.encode())
	f.Add([]byte{version, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, b []byte) {
		if p, err := decodeIdentity(b); err == nil {
			again, err := decodeIdentity(p.encode())
			require.NoError(t, err)
			assert.Equal(t, p, again)
		}
	})
}
