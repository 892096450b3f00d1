package typemap

import (
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/internal/rank/view"
)

var (
	long   = OfNumber(&abi.Number{Kind: reflect.Int64, Size: 8, External: 4})
	short  = OfNumber(&abi.Number{Kind: reflect.Int16, Size: 2, External: 2})
	double = OfNumber(&abi.Number{Kind: reflect.Float64, Size: 8, External: 8})
)

// randomMap also returns the displacement of each of its bytes.
func randomMap(r *rand.Rand, depth int) (*Map, []int) {
	if depth == 0 {
		return short, []int{0, 1}
	}
	var parts []Part
	var places []int
	for range 1 + r.IntN(2) {
		of, inner := randomMap(r, r.IntN(depth))
		p := Part{Offset: r.IntN(3) * (r.IntN(40) - 10), Count: r.IntN(4), Length: r.IntN(3), Of: of}
		p.Stride = p.Length*of.Extent() + r.IntN(2)*(r.IntN(30)-15)
		for i := range p.Count * p.Length {
			for _, place := range inner {
				places = append(places, p.Offset+i/p.Length*p.Stride+i%p.Length*of.Extent()+place)
			}
		}
		parts = append(parts, p)
	}
	if r.IntN(4) == 0 {
		return New(parts...).Resized(r.IntN(9)-4, r.IntN(30)-4), places
	}
	return New(parts...), places
}

func TestALayoutPicksTheBytesOfItsMapInOrder(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		m, places := randomMap(r, 3)
		require.Len(t, places, m.Size)
		count := 1 + r.IntN(3)
		span := m.Span(count)
		if m.Size == 0 {
			continue
		}
		memory, want := view.Bytes{Data: make([]byte, span.Length())}, []byte(nil)
		for i := range memory.Data {
			memory.Data[i] = byte(r.Int())
		}
		for i := range count * m.Size {
			want = append(want, memory.Data[i/m.Size*m.Extent()+places[i%m.Size]-span.Lower])
		}
		if !m.IsRun(count) {
			memory.Layout = m.Shape(count).Layout
		}
		got := make([]byte, memory.Size())
		memory.Pack(got, 0)
		require.Equal(t, want, got)
	}
}

func TestAStructIsPaddedAndCountedAsInC(t *testing.T) {
	m := Struct(Block(0, 1, double), Block(8, 3, short))
	assert.Equal(t, []int{14, 16, 22}, []int{m.Size, m.Extent(), m.BytesOf(5)})
	n, whole := m.ElementsIn(24)
	assert.True(t, n == 6 && whole)
	_, whole = m.ElementsIn(15)
	assert.False(t, whole)
}

func TestExternal32IsBigEndianWithShortLongs(t *testing.T) {
	m := Struct(Block(0, 1, long), Block(8, 1, short))
	native, external, back := []byte{0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1, 2}, make([]byte, m.ExternalSize()), make([]byte, m.Size)
	m.ToExternal(external, native, 1)
	m.FromExternal(back, external, 1)
	assert.Equal(t, []byte{0xff, 0xff, 0xff, 0xfe, 2, 1}, external)
	assert.Equal(t, native, back)
}
