package reduce

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/cmplx"
	"reflect"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type located[T any] struct {
	Value T
	Index int
}

func raw[T any](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), len(values)*int(unsafe.Sizeof(values[0])))
}

func apply[T any](t *testing.T, op Op, a, b T) T {
	kernel, err := For(op, reflect.TypeFor[T]())
	require.NoError(t, err)
	dst := make([]T, 1)
	kernel(raw(dst), raw([]T{a}), raw([]T{b}))
	return dst[0]
}

// agrees checks ops against Go's own operators, on every pair of values.
func agrees[T any](t *testing.T, values []T, ops map[Op]func(a, b T) T) {
	for op, want := range ops {
		for _, a := range values {
			for _, b := range values {
				// As text, -0 differs from 0 and a NaN equals a NaN.
				require.Equal(t, fmt.Sprint(want(a, b)), fmt.Sprint(apply(t, op, a, b)), "%v(%v, %v) of %T", op, a, b, a)
			}
		}
	}
}

func orderedAgrees[T ordered](t *testing.T, values []T) {
	agrees(t, values, map[Op]func(a, b T) T{
		Sum:  func(a, b T) T { return a + b },
		Prod: func(a, b T) T { return a * b },
		Min:  func(a, b T) T { return min(a, b) },
		Max:  func(a, b T) T { return max(a, b) },
	})
	var pairs []located[T]
	for _, v := range values {
		pairs = append(pairs, located[T]{v, -1}, located[T]{v, math.MaxInt})
	}
	find := func(best T, a, b located[T]) located[T] {
		found := located[T]{best, math.MaxInt}
		for _, operand := range []located[T]{a, b} {
			if fmt.Sprint(operand.Value) == fmt.Sprint(best) {
				found.Index = min(found.Index, operand.Index)
			}
		}
		return found
	}
	agrees(t, pairs, map[Op]func(a, b located[T]) located[T]{
		MinLoc: func(a, b located[T]) located[T] { return find(min(a.Value, b.Value), a, b) },
		MaxLoc: func(a, b located[T]) located[T] { return find(max(a.Value, b.Value), a, b) },
	})
}

func integerAgrees[T integer](t *testing.T) {
	top := T(1) << (8*unsafe.Sizeof(T(0)) - 1)
	values := []T{0, 1, 2, 77, top - 2, top - 1, top, ^T(0)}
	orderedAgrees(t, values)
	number := map[bool]T{true: 1}
	agrees(t, values, map[Op]func(a, b T) T{
		LogicalAnd: func(a, b T) T { return number[a != 0 && b != 0] },
		LogicalOr:  func(a, b T) T { return number[a != 0 || b != 0] },
		LogicalXor: func(a, b T) T { return number[(a != 0) != (b != 0)] },
		BitAnd:     func(a, b T) T { return a & b },
		BitOr:      func(a, b T) T { return a | b },
		BitXor:     func(a, b T) T { return a ^ b },
	})
}

func TestIntegerOpsAgreeWithGo(t *testing.T) {
	for _, check := range []func(*testing.T){
		integerAgrees[int], integerAgrees[int8], integerAgrees[int16], integerAgrees[int32], integerAgrees[int64],
		integerAgrees[uint], integerAgrees[uint8], integerAgrees[uint16], integerAgrees[uint32], integerAgrees[uint64],
		integerAgrees[uintptr],
	} {
		check(t)
	}
}

func floats[T float](tiny, huge T) []T {
	return []T{0, T(math.Copysign(0, -1)), 1, -1.5, 0.1, tiny, huge, -huge, T(math.Inf(1)), T(math.Inf(-1)), T(math.NaN())}
}

func TestFloatOpsAgreeWithGo(t *testing.T) {
	orderedAgrees(t, floats[float32](math.SmallestNonzeroFloat32, math.MaxFloat32))
	orderedAgrees(t, floats(math.SmallestNonzeroFloat64, math.MaxFloat64))
}

func complexAgrees[T complex64 | complex128](t *testing.T) {
	agrees(t, []T{0, 1, 1i, 2 - 3i, -0.5 + 4i, T(cmplx.Inf()), T(cmplx.NaN())}, map[Op]func(a, b T) T{
		Sum:  func(a, b T) T { return a + b },
		Prod: func(a, b T) T { return a * b },
	})
}

func TestComplexOpsAgreeWithGo(t *testing.T) {
	complexAgrees[complex64](t)
	complexAgrees[complex128](t)
}

func TestComplexProductIsNeverFused(t *testing.T) {
	// Fused, the real part would be the rounding error of 0.1 * 0.1.
	assert.Zero(t, real(apply(t, Prod, 0.1+0.1i, 0.1+0.1i)))
}

func TestBooleanOpsAgreeWithGo(t *testing.T) {
	agrees(t, []bool{false, true}, map[Op]func(a, b bool) bool{
		LogicalAnd: func(a, b bool) bool { return a && b },
		LogicalOr:  func(a, b bool) bool { return a || b },
		LogicalXor: func(a, b bool) bool { return a != b },
	})
}

func TestEveryNaNResultHasAllBitsSet(t *testing.T) {
	for _, op := range []Op{Sum, Prod, Min, Max} {
		assert.Equal(t, ^uint64(0), math.Float64bits(apply(t, op, 1, math.Float64frombits(0x7ff0000000000001))), op)
		assert.Equal(t, ^uint32(0), math.Float32bits(apply(t, op, math.Float32frombits(0x7fc00123), 1)), op)
	}
	assert.Equal(t, ^uint64(0), math.Float64bits(apply(t, Sum, math.Inf(1), math.Inf(-1))))
	assert.Equal(t, ^uint64(0), math.Float64bits(imag(apply(t, Prod, cmplx.Inf(), 0))))
}

func TestNamedTypesWork(t *testing.T) {
	type rank int
	type slowest struct {
		took time.Duration
		who  rank
	}
	assert.Equal(t, 3*time.Second, apply(t, Sum, time.Second, 2*time.Second))
	assert.Equal(t, slowest{2, 7}, apply(t, MaxLoc, slowest{1, 3}, slowest{2, 7}))
}

func TestOpThatDoesNotFitIsAnError(t *testing.T) {
	const pair = "a struct of an integer or floating-point value and then an int index"
	for _, c := range []struct {
		op    Op
		value any
		needs string
	}{
		{Sum, true, "an integer, floating-point or complex type"},
		{Prod, "", "an integer, floating-point or complex type"},
		{Sum, [2]bool{}, "an integer, floating-point or complex type"},
		{Max, 1i, "an integer or floating-point type"},
		{Min, located[int]{}, "an integer or floating-point type"},
		{Min, nil, "an integer or floating-point type"},
		{LogicalOr, 1.0, "a boolean or integer type"},
		{BitXor, true, "an integer type"},
		{BitAnd, float32(1), "an integer type"},
		{MinLoc, 1.0, pair},
		{MinLoc, located[complex64]{}, pair},
		{MinLoc, located[string]{}, pair},
		{MaxLoc, struct{ V, I int32 }{}, pair},
		{MaxLoc, struct{ V, I, Extra int }{}, pair},
	} {
		_, err := For(c.op, reflect.TypeOf(c.value))
		assert.EqualError(t, err, fmt.Sprintf("%v does not apply to %T: it needs %s", c.op, c.value, c.needs))
	}
	_, err := For(MaxLoc+1, reflect.TypeFor[int]())
	assert.EqualError(t, err, "Op(12) is not a reduction")
}

func TestOpsPrintTheirNames(t *testing.T) {
	assert.Equal(t, "[Sum Prod Min Max LogicalAnd LogicalOr LogicalXor BitAnd BitOr BitXor MinLoc MaxLoc]",
		fmt.Sprintf("%v", []Op{Sum, Prod, Min, Max, LogicalAnd, LogicalOr, LogicalXor, BitAnd, BitOr, BitXor, MinLoc, MaxLoc}))
}

func TestFindingAndRunningAKernelAllocatesNothing(t *testing.T) {
	buf := make([]byte, 80)
	for op, element := range map[Op]reflect.Type{Sum: reflect.TypeFor[float64](), MinLoc: reflect.TypeFor[located[float32]]()} {
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			kernel, _ := For(op, element)
			kernel(buf, buf, buf)
		}), op)
	}
}

func TestShortOperandPanics(t *testing.T) {
	kernel, err := For(Sum, reflect.TypeFor[int64]())
	require.NoError(t, err)
	for _, n := range []int{8, 256} {
		buf := make([]byte, n)
		assert.Panics(t, func() { kernel(buf, buf[:n-8], buf) })
		assert.Panics(t, func() { kernel(buf, buf, buf[:n-8]) })
	}
}

func TestLongInputIsReducedToItsEnd(t *testing.T) {
	const n = 300_001
	a, b, want := make([]uint32, n), make([]uint32, n), make([]byte, 0, 4*n)
	for i := range uint32(n) {
		a[i], b[i], want = i, 2*i, binary.NativeEndian.AppendUint32(want, 3*i)
	}
	kernel, err := For(Sum, reflect.TypeFor[uint32]())
	require.NoError(t, err)
	kernel(raw(a), raw(a), raw(b))
	assert.True(t, bytes.Equal(want, raw(a)))
}
