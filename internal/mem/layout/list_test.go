package layout

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// drawList returns a layout of runs that may repeat and overlap, and where each byte of its packed form lies.
func drawList(t *rapid.T) (l *Layout[dim], want []int) {
	block := rapid.SampledFrom([]int{1, 3, 4, 8, 16, 24, 72}).Draw(t, "block")
	longest := rapid.SampledFrom([]int{1, 3, 40}).Draw(t, "longest")
	var offsets []int
	for range rapid.IntRange(1, 12).Draw(t, "runs") {
		first := rapid.IntRange(0, 60).Draw(t, "first")
		for i := range rapid.IntRange(1, longest).Draw(t, "run") {
			offsets = append(offsets, (first+i)*block)
		}
	}
	for _, offset := range offsets {
		for i := range block {
			want = append(want, offset+i)
		}
	}
	return Indexed[dim](block, offsets), want
}

func TestFragmentsOfAListMoveJustTheirBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		if l, want := drawList(t); l != nil {
			checkFragments(t, l, want)
		} else {
			require.Equal(t, want, places(len(want), nil))
		}
	})
}

func TestBlocksOfAListFollowItsPackedForm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l, want := drawList(t)
		if l == nil {
			t.Skip("the bytes are adjacent")
		}
		var got []int
		for offset, length := range l.Blocks() {
			for i := range length {
				got = append(got, offset+i)
			}
		}
		require.Equal(t, want, got)
	})
}

func TestListJoinsOnlyLongRuns(t *testing.T) {
	lengths := func(block int, offsets ...int) (all []int) {
		for _, length := range Indexed[dim](block, offsets).Blocks() {
			all = append(all, length)
		}
		return all
	}
	require.Equal(t, []int{96, 64}, lengths(32, 320, 352, 384, 0, 32))
	require.Equal(t, slices.Repeat([]int{8}, 5), lengths(8, 320, 328, 336, 0, 8))
}

func TestListPanicsBeforeItReachesPastItsBuffer(t *testing.T) {
	l, buf := Indexed[dim](8, []int{16, 0}), make([]byte, 24)
	require.Panics(t, func() { new(Cursor[dim]).Unpack(l, buf[:23], slices.Repeat([]byte{1}, 16)) })
	require.Equal(t, make([]byte, 24), buf)
}
