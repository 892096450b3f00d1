package layout

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// places lists where each byte of the packed form lies.
func places(block int, repeats []dim) []int {
	var all []int
	for i := range block {
		all = append(all, i)
	}
	for _, d := range repeats {
		inner := all
		for i := 1; i < d.Count; i++ {
			for _, at := range inner {
				all = append(all, at+i*d.Stride)
			}
		}
	}
	return all
}

func TestFragmentsInAnyOrderMoveJustTheirBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		block := rapid.SampledFrom([]int{1, 3, 4, 8, 16, 24}).Draw(t, "block")
		var repeats []dim
		for extent, n := block, rapid.IntRange(1, 3).Draw(t, "dims"); len(repeats) < n; {
			d := dim{rapid.IntRange(1, 5).Draw(t, "count"), extent + rapid.IntRange(0, 9).Draw(t, "gap")}
			repeats, extent = append(repeats, d), d.Count*d.Stride
		}
		want := places(block, repeats)
		l, span := New(block, repeats)
		require.Equal(t, want[len(want)-1]+1, span)
		if l == nil {
			require.Len(t, want, span)
			return
		}
		checkFragments(t, l, want)
	})
}

// checkFragments takes the place of each byte of the packed form.
func checkFragments(t *rapid.T, l *Layout[dim], want []int) {
	require.Len(t, want, l.Size())
	span := slices.Max(want) + 1
	buf, got, expected := make([]byte, span), make([]byte, span), make([]byte, span)
	for i := range buf {
		buf[i] = byte(1 + i%251)
	}
	var reader, writer Cursor[dim]
	for offset, fragments := 0, 0; fragments < 8; fragments++ {
		if offset == len(want) || rapid.Bool().Draw(t, "seek") {
			offset = rapid.IntRange(0, len(want)-1).Draw(t, "offset")
		}
		packed := make([]byte, rapid.IntRange(1, len(want)-offset).Draw(t, "length"))
		reader.Seek(l, offset)
		reader.Pack(l, packed, buf)
		writer.Seek(l, offset)
		writer.Unpack(l, got, packed)
		for _, b := range packed {
			require.Equal(t, buf[want[offset]], b)
			expected[want[offset]] = b
			offset++
		}
		require.Equal(t, expected, got)
	}
}
