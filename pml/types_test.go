package pml

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNamesCountOnlyIfBothSidesHaveThem(t *testing.T) {
	const number, other, layout, otherLayout, stamp = 14, 6, 0x9234abcd, 0x8765f00d, 0xbeef
	for i, c := range []struct {
		a, b  uint32
		match bool
	}{
		{Named(number, 1), Named(number, 1), true},
		{Named(number, 1), number, true},
		{Named(layout, 1), layout, true},
		{Named(layout, 1), AnyType, true},
		{Named(AnyType, 1), layout, true},
		{Named(number, 1), other, false},
		{Named(layout, 1), otherLayout, false},
		{Named(number, 1), Named(number, 1<<14|1), false},
		{Named(number, 1<<14), Named(number, 0), false},
		{Named(AnyType, 1), Named(AnyType, 2), false},
		{layout, otherLayout, false},
	} {
		for _, p := range [][2]uint32{{c.a, c.b}, {c.b, c.a}} {
			assert.Equal(t, c.match, (&Buffer{Type: p[0]}).accepts(p[1], 8), "case %d", i)
			sameType, sameStamp := compareSignatures(signature(p[0], stamp), signature(p[1], stamp))
			assert.Equal(t, c.match, sameType && sameStamp, "case %d", i)
			sameType, sameStamp = compareSignatures(signature(p[0], stamp), signature(p[1], stamp+1))
			assert.False(t, sameType && sameStamp, "case %d", i)
		}
	}
}

func TestAReceiveOfMixedNumbersAlsoTakesTheirFirstKind(t *testing.T) {
	const first, other = 5, 14
	mixed := &Buffer{Type: Mixed(first), Elem: 1}
	assert.True(t, mixed.accepts(first, 4) && mixed.accepts(Mixed(first), 12) && mixed.accepts(AnyType, 3))
	assert.False(t, mixed.accepts(other, 8) || mixed.accepts(Mixed(other), 12))
	assert.False(t, (&Buffer{Type: first, Elem: 1}).accepts(Mixed(first), 12))
}
