package wireup

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl"
)

func FuzzPassport(f *testing.F) {
	f.Add(passport{Member{btl.Name{Job: 7, Rank: 3}, 2}, make([]byte, 32), "terms", card{{"shm", []byte("here")}}}.encode())
	f.Add(card{}.encode())
	f.Add([]byte{version, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, b []byte) {
		if p, err := decodePassport(b); err == nil {
			again, err := decodePassport(p.encode())
			require.NoError(t, err)
			assert.Equal(t, p, again)
		}
	})
}
