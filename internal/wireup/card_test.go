package wireup

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCardOfAnotherVersionIsRefusedByName(t *testing.T) {
	_, err := decodeCard([]byte{version + 1})
	require.ErrorContains(t, err, "it speaks start-up protocol 2 and this rank 1")
}

func FuzzCard(f *testing.F) {
	f.Add(card{{"shm", []byte{1, 2}}, {"cci-tcp", make([]byte, 200)}}.encode())
	f.Add([]byte{version, 0xff})
	f.Fuzz(func(t *testing.T, b []byte) {
		if c, err := decodeCard(b); err == nil {
			again, err := decodeCard(c.encode())
			require.NoError(t, err)
			require.Equal(t, c, again)
		}
	})
}
