package reduce

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"
)

func basicTypes() (types []reflect.Type) {
	for _, v := range []any{
		false, 0, int8(0), int16(0), int32(0), int64(0), uint(0), uint8(0), uint16(0), uint32(0), uint64(0),
		uintptr(0), float32(0), 0.0, complex64(0), 0i,
	} {
		types = append(types, reflect.TypeOf(v))
	}
	return types
}

// edges returns the bit patterns that are hardest for a type, and their width.
func edges(element reflect.Type) (patterns []uint64, width int) {
	switch element.Kind() {
	case reflect.Bool:
		return []uint64{0, 1}, 1
	case reflect.Float32, reflect.Complex64:
		patterns, width = []uint64{0x7f800001, 0x7fc00123, 0xffa00456}, 4 // NaNs, signalling and quiet
		for _, v := range floats[float32](math.SmallestNonzeroFloat32, math.MaxFloat32) {
			patterns = append(patterns, uint64(math.Float32bits(v)))
		}
	case reflect.Float64, reflect.Complex128:
		patterns, width = []uint64{0x7ff0000000000001, 0x7ff8000000000123, 0xfff4000000000456}, 8
		for _, v := range floats(math.SmallestNonzeroFloat64, math.MaxFloat64) {
			patterns = append(patterns, math.Float64bits(v))
		}
	default:
		width = int(element.Size())
		top, half := uint64(1)<<(8*width-1), uint64(1)<<(4*width)
		patterns = []uint64{0, 1, 2, half - 1, half, top - 1, top, top + 1, math.MaxUint64}
	}
	return patterns, width
}

// operands returns every pair of edges, and then random bits.
func operands(element reflect.Type) (a, b []byte) {
	patterns, width := edges(element)
	add := func(x, y uint64) {
		a = binary.LittleEndian.AppendUint64(a, x)[:len(a)+width]
		b = binary.LittleEndian.AppendUint64(b, y)[:len(b)+width]
	}
	for _, x := range patterns {
		for _, y := range patterns {
			add(x, y)
		}
	}
	random, mask := rand.New(rand.NewPCG(1, 2)), ^uint64(0)
	if element.Kind() == reflect.Bool {
		mask = 1
	}
	for len(a) < 4096 {
		add(random.Uint64()&mask, random.Uint64()&mask)
	}
	return a, b
}

// placed returns a copy of data between two guards, and the whole with its guards.
func placed(data []byte, offset int) (inner, whole []byte) {
	whole = bytes.Repeat([]byte{0xa5}, offset+len(data)+128)
	inner = whole[offset:][:len(data)]
	copy(inner, data)
	return inner, whole
}

// checkKernel runs a kernel unaligned, commuted, and in place on either side.
func checkKernel(t *testing.T, kernel Func, want, a, b []byte, offset int) {
	_, wantWhole := placed(want, offset)
	x, _ := placed(a, offset/2)
	y, _ := placed(b, offset/3)
	for i, run := range []func(dst []byte){
		func(dst []byte) { kernel(dst, x, y) },
		func(dst []byte) { kernel(dst, y, x) },
		func(dst []byte) { copy(dst, x); kernel(dst, dst, y) },
		func(dst []byte) { copy(dst, y); kernel(dst, x, dst) },
	} {
		dst, whole := placed(make([]byte, len(want)), offset)
		run(dst)
		if !bytes.Equal(wantWhole, whole) {
			require.Equal(t, wantWhole, whole, "form %d, %d bytes at offset %d", i, len(want), offset)
		}
	}
	require.True(t, bytes.Equal(a, x) && bytes.Equal(b, y), "an operand changed")
}

func TestEveryInstructionSetGivesThePortableBits(t *testing.T) {
	reference := portable()
	for _, set := range supported() {
		t.Run(set.name, func(t *testing.T) {
			tb := set.table()
			for _, element := range basicTypes() {
				a, b := operands(element)
				size := int(element.Size())
				for op := range Ops {
					kernel, err := tb.find(op, element)
					if err != nil {
						continue
					}
					t.Run(fmt.Sprint(op, "/", element), func(t *testing.T) {
						want := make([]byte, len(a))
						for at := 0; at < len(a); at += size {
							reference[op][element.Kind()](want[at:at+size], a[at:at+size], b[at:at+size])
						}
						checkKernel(t, kernel, want, a, b, 0)
						// Windows of many lengths put each pair in a block, a lone vector and a tail.
						for i, n := 0, 0; n <= 420; i, n = i+1, n+size*(1+n/size/16) {
							at := i * 7 * size % 1600
							checkKernel(t, kernel, want[at:at+n], a[at:at+n], b[at:at+n], i%67)
						}
						for at := 0; at < 1600; at += 96 {
							checkKernel(t, kernel, want[at:at+96], a[at:at+96], b[at:at+96], 1)
						}
					})
				}
			}
		})
	}
}

func BenchmarkFor(b *testing.B) {
	for op, element := range map[Op]reflect.Type{Sum: reflect.TypeFor[float64](), MinLoc: reflect.TypeFor[located[float64]]()} {
		b.Run(op.String(), func(b *testing.B) {
			for b.Loop() {
				_, _ = For(op, element)
			}
		})
	}
}

func benchmarkKernel(b *testing.B, op Op, element reflect.Type, n int) {
	for _, set := range supported() {
		b.Run(fmt.Sprintf("%v/%v/%d/%s", op, element, n, set.name), func(b *testing.B) {
			kernel, err := set.table().find(op, element)
			require.NoError(b, err)
			// As floats, these bytes are ordinary numbers.
			dst, x, y := make([]byte, n), bytes.Repeat([]byte{0x3f}, n), bytes.Repeat([]byte{0x40}, n)
			b.SetBytes(int64(n))
			for b.Loop() {
				kernel(dst, x, y)
			}
		})
	}
}

func BenchmarkSizes(b *testing.B) {
	for _, n := range []int{8, 32, 64, 1 << 10, 32 << 10, 1 << 20, 32 << 20} {
		benchmarkKernel(b, Sum, reflect.TypeFor[float64](), n)
	}
}

func BenchmarkTypes(b *testing.B) {
	for op := range Max + 1 {
		for _, v := range []any{int8(0), int16(0), int32(0), int64(0), uint64(0), float32(0), 0.0} {
			benchmarkKernel(b, op, reflect.TypeOf(v), 8<<10)
		}
	}
}
