package typemap

import (
	"encoding/binary"
	"reflect"
	"runtime"
	"slices"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
)

// The representation external32 is packed and big-endian, with a size of its own for each number.

// ExternalSize returns that of one element.
func (m *Map) ExternalSize() (size int) {
	m.EachRun(1, func(number *abi.Number, n int) { size += n * number.External })
	return size
}

// ToExternal converts the packed form of count elements.
func (m *Map) ToExternal(external, packed []byte, count int) {
	m.eachScalar(external, packed, count, func(kind reflect.Kind, outer, inner []byte) {
		if copy(outer, inner); isX87(kind) {
			x87ToQuad(outer)
		}
		slices.Reverse(outer)
	})
}

// FromExternal is the reverse of ToExternal.
func (m *Map) FromExternal(packed, external []byte, count int) {
	m.eachScalar(external, packed, count, func(kind reflect.Kind, outer, inner []byte) {
		sign := byte(0)
		if kind == reflect.Int64 && outer[0] >= 0x80 {
			sign = 0xff
		}
		for i := copy(inner, outer); i < len(inner); i++ {
			inner[i] = sign
		}
		if slices.Reverse(inner[:len(outer)]); isX87(kind) {
			quadToX87(inner)
		}
	})
}

// eachScalar takes a complex number for two.
func (m *Map) eachScalar(external, packed []byte, count int, convert func(kind reflect.Kind, outer, inner []byte)) {
	m.EachRun(count, func(number *abi.Number, n int) {
		outer, inner := number.External, number.Size
		if isComplex(number.Kind) {
			n, outer, inner = 2*n, outer/2, inner/2
		}
		for range n {
			convert(number.Kind, external[:outer], packed[:inner])
			external, packed = external[outer:], packed[inner:]
		}
	})
}

func isComplex(kind reflect.Kind) bool {
	return kind == reflect.Complex64 || kind == reflect.Complex128 || kind == abi.LongDoubleComplex || kind == abi.QuadComplex
}

// isX87 reports the 80-bit format. It has IEEE's 128-bit exponent, but spells out the leading 1.
func isX87(kind reflect.Kind) bool {
	return runtime.GOARCH == "amd64" && (kind == abi.LongDouble || kind == abi.LongDoubleComplex)
}

var le = binary.LittleEndian

func x87ToQuad(b []byte) {
	fraction, exponent := le.Uint64(b)<<1, uint64(le.Uint16(b[8:]))
	le.PutUint64(b, fraction<<48)
	le.PutUint64(b[8:], exponent<<48|fraction>>16)
}

func quadToX87(b []byte) {
	low, high := le.Uint64(b), le.Uint64(b[8:])
	fraction, exponent := (high<<16|low>>48)>>1, high>>48
	if exponent&0x7fff != 0 {
		fraction |= 1 << 63
	}
	le.PutUint64(b, fraction)
	le.PutUint64(b[8:], exponent)
}
