package reduce

import (
	"math"
	"reflect"
)

type (
	integer interface {
		int | int8 | int16 | int32 | int64 | uint | uint8 | uint16 | uint32 | uint64 | uintptr
	}
	float   interface{ float32 | float64 }
	ordered interface{ integer | float }
)

// portable returns the kernels that are written in Go. They define the results.
func portable() *table {
	tb := new(table)
	addInteger[int](tb)
	addInteger[int8](tb)
	addInteger[int16](tb)
	addInteger[int32](tb)
	addInteger[int64](tb)
	addInteger[uint](tb)
	addInteger[uint8](tb)
	addInteger[uint16](tb)
	addInteger[uint32](tb)
	addInteger[uint64](tb)
	addInteger[uintptr](tb)
	addOrdered[float32](tb)
	addOrdered[float64](tb)
	tb[Sum][reflect.Complex64], tb[Prod][reflect.Complex64] = sum[float32], complexProd[float32]
	tb[Sum][reflect.Complex128], tb[Prod][reflect.Complex128] = sum[float64], complexProd[float64]
	tb[LogicalAnd][reflect.Bool] = bitAnd[uint8]
	tb[LogicalOr][reflect.Bool] = bitOr[uint8]
	tb[LogicalXor][reflect.Bool] = bitXor[uint8]
	return tb
}

func addOrdered[T ordered](tb *table) {
	kind := reflect.TypeFor[T]().Kind()
	tb[Sum][kind], tb[Prod][kind] = sum[T], prod[T]
	tb[Min][kind], tb[Max][kind] = minimum[T], maximum[T]
	tb[MinLoc][kind], tb[MaxLoc][kind] = minLoc[T], maxLoc[T]
}

func addInteger[T integer](tb *table) {
	addOrdered[T](tb)
	kind := reflect.TypeFor[T]().Kind()
	tb[LogicalAnd][kind], tb[LogicalOr][kind], tb[LogicalXor][kind] = logicalAnd[T], logicalOr[T], logicalXor[T]
	tb[BitAnd][kind], tb[BitOr][kind], tb[BitXor][kind] = bitAnd[T], bitOr[T], bitXor[T]
}

// Each op has a loop of its own: taking the op as an argument would cost a call an element.

func sum[T ordered](dst, a, b []byte) {
	d, x, y := elements[T](dst, a, b)
	for i := range d {
		d[i] = canonical(x[i] + y[i])
	}
}

func prod[T ordered](dst, a, b []byte) {
	d, x, y := elements[T](dst, a, b)
	for i := range d {
		d[i] = canonical(x[i] * y[i])
	}
}

func minimum[T ordered](dst, a, b []byte) {
	d, x, y := elements[T](dst, a, b)
	for i := range d {
		d[i] = canonical(min(x[i], y[i]))
	}
}

func maximum[T ordered](dst, a, b []byte) {
	d, x, y := elements[T](dst, a, b)
	for i := range d {
		d[i] = canonical(max(x[i], y[i]))
	}
}

func logicalAnd[T integer](dst, a, b []byte) {
	d, x, y := elements[T](dst, a, b)
	for i := range d {
		d[i] = truth(x[i]) & truth(y[i])
	}
}

func logicalOr[T integer](dst, a, b []byte) {
	d, x, y := elements[T](dst, a, b)
	for i := range d {
		d[i] = truth(x[i] | y[i])
	}
}

func logicalXor[T integer](dst, a, b []byte) {
	d, x, y := elements[T](dst, a, b)
	for i := range d {
		d[i] = truth(x[i]) ^ truth(y[i])
	}
}

func truth[T integer](v T) T {
	if v != 0 {
		return 1
	}
	return 0
}

func bitAnd[T integer](dst, a, b []byte) {
	d, x, y := elements[T](dst, a, b)
	for i := range d {
		d[i] = x[i] & y[i]
	}
}

func bitOr[T integer](dst, a, b []byte) {
	d, x, y := elements[T](dst, a, b)
	for i := range d {
		d[i] = x[i] | y[i]
	}
}

func bitXor[T integer](dst, a, b []byte) {
	d, x, y := elements[T](dst, a, b)
	for i := range d {
		d[i] = x[i] ^ y[i]
	}
}

// complexProd works in float64, as Go does. Its conversions forbid the fused
// multiply-add that only some CPUs would use.
func complexProd[T float](dst, a, b []byte) {
	d, x, y := elements[[2]T](dst, a, b)
	for i := range d {
		xr, xi, yr, yi := float64(x[i][0]), float64(x[i][1]), float64(y[i][0]), float64(y[i][1])
		d[i][0] = canonical(T(float64(xr*yr) - float64(xi*yi)))
		d[i][1] = canonical(T(float64(xr*yi) + float64(xi*yr)))
	}
}

type loc[T ordered] struct {
	value T
	index int
}

func minLoc[T ordered](dst, a, b []byte) {
	d, x, y := elements[loc[T]](dst, a, b)
	for i := range d {
		d[i] = locate(min(x[i].value, y[i].value), x[i], y[i])
	}
}

func maxLoc[T ordered](dst, a, b []byte) {
	d, x, y := elements[loc[T]](dst, a, b)
	for i := range d {
		d[i] = locate(max(x[i].value, y[i].value), x[i], y[i])
	}
}

// locate pairs best with the lower index of the operands that have that value.
func locate[T ordered](best T, x, y loc[T]) loc[T] {
	if !same(x.value, best) || same(y.value, best) && y.index < x.index {
		return loc[T]{canonical(best), y.index}
	}
	return loc[T]{canonical(best), x.index}
}

// same is ==, except that all NaNs are the same and the two zeros are not.
func same[T ordered](v, w T) bool {
	if v == w {
		return v != 0 || math.Signbit(float64(v)) == math.Signbit(float64(w))
	}
	return isNaN(v) && isNaN(w)
}

func isNaN[T ordered](v T) bool { return v != v } //nolint:gocritic // true of a NaN alone
