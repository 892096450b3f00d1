package bulk

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBypassPadsItsLastLineAndNoMore(t *testing.T) {
	for _, n := range []int{0, 1, line - 1, line, line + 1, 2*maxCall + line + 5} {
		src := make([]byte, n+3)[3:]
		_, _ = rand.NewChaCha8([32]byte{}).Read(src)
		got := bytes.Repeat([]byte{1}, n+3*line)
		got = got[-Address(got)%line:]
		want := bytes.Clone(got)
		clear(want[:(n+line-1)/line*line])
		copy(want, src)
		Bypass(got, src)
		require.True(t, bytes.Equal(want, got), "%d bytes", n)
	}
}

func TestCopyDoesWhatTheBuiltInDoes(t *testing.T) {
	const far = 2*maxCall + 3*line
	original := make([]byte, 2*far+line)
	_, _ = rand.NewChaCha8([32]byte{}).Read(original)
	for _, n := range []int{0, 1, line - 1, line, line + 1, maxCall, 2*maxCall + line + 5} {
		// All but the first two overlap, unless they are short.
		for _, at := range [][2]int{{0, far}, {far + 3, 1}, {0, 0}, {1, 0}, {0, 1}, {line, 0}} {
			for _, extra := range [][2]int{{0, 0}, {9, 0}, {0, 9}} {
				want, got := bytes.Clone(original), bytes.Clone(original)
				copy(want[at[0]:][:n+extra[0]], want[at[1]:][:n+extra[1]])
				Copy(got[at[0]:][:n+extra[0]], got[at[1]:][:n+extra[1]])
				require.True(t, bytes.Equal(want, got), "%d bytes to %d from %d", n, at[0], at[1])
			}
		}
	}
}
