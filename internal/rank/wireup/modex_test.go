package wireup

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestModexOfAnotherVersionIsRefusedByName(t *testing.T) {
	_, err := decodeModex([]byte{version + 1})
	require.ErrorContains(t, err, "it speaks start-up protocol 4 and this rank 3")
}

func FuzzModex(f *testing.F) {
	f.Add(modex{{"shm", []byte{1, 2}}, {"cci-tcp", make([]byte, 200)}}.encode())
	f.Add([]byte{version, 0xff})
	f.Fuzz(func(t *testing.T, b []byte) {
		if c, err := decodeModex(b); err == nil {
			again, err := decodeModex(c.encode())
			require.NoError(t, err)
			require.Equal(t, c, again)
		}
	})
}
