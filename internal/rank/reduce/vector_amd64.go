package reduce

import (
	"reflect"
	"slices"

	"github.com/klauspost/cpuid/v2"
)

const (
	// step divides the length of every call of an assembly kernel.
	step = 32
	// maxCall bounds that length, since the runtime cannot preempt assembly.
	maxCall = 256 << 10
)

// assembly is a Func over n bytes, where n is a multiple of step.
type assembly = func(dst, a, b *byte, n int)

// supported lists the instruction sets that this CPU has, the fastest first.
func supported() []instructionSet {
	sets := []instructionSet{{"portable", portable}}
	if cpuid.CPU.Has(cpuid.AVX2) {
		sets = append(sets, instructionSet{"AVX2", func() *table { return vectorTable(false) }})
		if cpuid.CPU.Supports(cpuid.AVX512F, cpuid.AVX512BW, cpuid.AVX512DQ) {
			sets = append(sets, instructionSet{"AVX-512", func() *table { return vectorTable(true) }})
		}
	}
	slices.Reverse(sets)
	return sets
}

// vectorise makes a Func that leaves only the last few elements to tail.
func vectorise(body assembly, tail Func) Func {
	return func(dst, a, b []byte) {
		if len(dst) < step { // spares a lone element the loop's set-up
			tail(dst, a, b)
			return
		}
		for len(dst) >= step {
			n := min(len(dst), maxCall) &^ (step - 1)
			_, _ = a[n-1], b[n-1]
			preemptible(body, &dst[0], &a[0], &b[0], n)
			dst, a, b = dst[n:], a[n:], b[n:]
		}
		if len(dst) > 0 {
			tail(dst, a, b)
		}
	}
}

// preemptible exists for its prologue, which yields if the runtime has asked.
//
//go:noinline
func preemptible(body assembly, dst, a, b *byte, n int) { body(dst, a, b, n) }

func vectorTable(avx512 bool) *table {
	type kinds []reflect.Kind
	var integers kinds
	for kind := reflect.Int; kind <= reflect.Uintptr; kind++ {
		integers = append(integers, kind)
	}
	tb := portable()
	for _, k := range []struct {
		op           Op
		avx2, avx512 assembly
		kinds        kinds
	}{
		{Sum, sumInt8AVX2, sumInt8AVX512, kinds{reflect.Int8, reflect.Uint8}},
		{Sum, sumInt16AVX2, sumInt16AVX512, kinds{reflect.Int16, reflect.Uint16}},
		{Sum, sumInt32AVX2, sumInt32AVX512, kinds{reflect.Int32, reflect.Uint32}},
		{Sum, sumInt64AVX2, sumInt64AVX512, kinds{reflect.Int64, reflect.Int, reflect.Uint64, reflect.Uint, reflect.Uintptr}},
		{Sum, sumFloat32AVX2, sumFloat32AVX512, kinds{reflect.Float32, reflect.Complex64}},
		{Sum, sumFloat64AVX2, sumFloat64AVX512, kinds{reflect.Float64, reflect.Complex128}},
		{Prod, prodInt8AVX2, prodInt8AVX512, kinds{reflect.Int8, reflect.Uint8}},
		{Prod, prodInt16AVX2, prodInt16AVX512, kinds{reflect.Int16, reflect.Uint16}},
		{Prod, prodInt32AVX2, prodInt32AVX512, kinds{reflect.Int32, reflect.Uint32}},
		{Prod, prodInt64AVX2, prodInt64AVX512, kinds{reflect.Int64, reflect.Int, reflect.Uint64, reflect.Uint, reflect.Uintptr}},
		{Prod, prodFloat32AVX2, prodFloat32AVX512, kinds{reflect.Float32}},
		{Prod, prodFloat64AVX2, prodFloat64AVX512, kinds{reflect.Float64}},
		{Min, minInt8AVX2, minInt8AVX512, kinds{reflect.Int8}},
		{Min, minInt16AVX2, minInt16AVX512, kinds{reflect.Int16}},
		{Min, minInt32AVX2, minInt32AVX512, kinds{reflect.Int32}},
		{Min, minInt64AVX2, minInt64AVX512, kinds{reflect.Int64, reflect.Int}},
		{Min, minUint8AVX2, minUint8AVX512, kinds{reflect.Uint8}},
		{Min, minUint16AVX2, minUint16AVX512, kinds{reflect.Uint16}},
		{Min, minUint32AVX2, minUint32AVX512, kinds{reflect.Uint32}},
		{Min, minUint64AVX2, minUint64AVX512, kinds{reflect.Uint64, reflect.Uint, reflect.Uintptr}},
		{Min, minFloat32AVX2, minFloat32AVX512, kinds{reflect.Float32}},
		{Min, minFloat64AVX2, minFloat64AVX512, kinds{reflect.Float64}},
		{Max, maxInt8AVX2, maxInt8AVX512, kinds{reflect.Int8}},
		{Max, maxInt16AVX2, maxInt16AVX512, kinds{reflect.Int16}},
		{Max, maxInt32AVX2, maxInt32AVX512, kinds{reflect.Int32}},
		{Max, maxInt64AVX2, maxInt64AVX512, kinds{reflect.Int64, reflect.Int}},
		{Max, maxUint8AVX2, maxUint8AVX512, kinds{reflect.Uint8}},
		{Max, maxUint16AVX2, maxUint16AVX512, kinds{reflect.Uint16}},
		{Max, maxUint32AVX2, maxUint32AVX512, kinds{reflect.Uint32}},
		{Max, maxUint64AVX2, maxUint64AVX512, kinds{reflect.Uint64, reflect.Uint, reflect.Uintptr}},
		{Max, maxFloat32AVX2, maxFloat32AVX512, kinds{reflect.Float32}},
		{Max, maxFloat64AVX2, maxFloat64AVX512, kinds{reflect.Float64}},
		{BitAnd, andAVX2, andAVX512, integers},
		{BitOr, orAVX2, orAVX512, integers},
		{BitXor, xorAVX2, xorAVX512, integers},
		{LogicalAnd, andAVX2, andAVX512, kinds{reflect.Bool}},
		{LogicalOr, orAVX2, orAVX512, kinds{reflect.Bool}},
		{LogicalXor, xorAVX2, xorAVX512, kinds{reflect.Bool}},
	} {
		body := k.avx2
		if avx512 {
			body = k.avx512
		}
		for _, kind := range k.kinds {
			tb[k.op][kind] = vectorise(body, tb[k.op][kind])
		}
	}
	return tb
}
