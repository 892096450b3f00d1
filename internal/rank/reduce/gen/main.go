// Command gen writes the assembly kernels of package reduce. It is a module of its
// own, so that users of Rankwire never download avo.
package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	ymmBytes   = 32
	blockBytes = 128 // of one turn of the unrolled loop
	lineBytes  = 64
	// The hardware stops fetching at the end of a page, so the loop fetches ahead. A short
	// call does not: past its end lie lines of a ring that the peer is about to write.
	ahead     = 2048
	fetchFrom = 16 << 10
)

// combine emits x = x op y, for two YMM or two ZMM registers. It may change y.
type combine func(x, y reg.VecVirtual)

func main() {
	for _, k := range kernels() {
		emit(k.name+"AVX2", build.YMM, k.combine)
		emit(k.name+"AVX512", build.ZMM, k.combine)
	}
	build.Generate()
}

// emit writes a kernel: whole blocks in the widest registers, then the rest in YMM.
func emit(name string, widest func() reg.VecVirtual, op combine) {
	build.TEXT(name, build.NOSPLIT, "func(dst, a, b *byte, n int)")
	build.Pragma("noescape")
	param := func(name string) reg.Register { return build.Load(build.Param(name), build.GP64()) }
	dst, a, b, n := param("dst"), param("a"), param("b"), param("n")
	at := build.GP64()
	build.XORQ(at, at)
	fetchAt := build.GP64()
	build.MOVQ(operand.U32(ahead), fetchAt)
	build.CMPQ(n, operand.U32(fetchFrom))
	build.CMOVQLT(at, fetchAt)

	loop := func(label string, stride int, vector func() reg.VecVirtual) {
		end := build.GP64()
		build.MOVQ(n, end)
		build.ANDQ(operand.I8(-stride), end)
		build.CMPQ(at, end)
		build.JAE(operand.LabelRef(label + "Done"))
		build.Label(label)
		var results []reg.VecVirtual
		width := int(vector().Size())
		mem := func(base reg.Register, i int) operand.Mem {
			return operand.Mem{Base: base, Index: at, Scale: 1, Disp: i * width}
		}
		if stride == blockBytes {
			prefetchBlock(fetchAt, a, b, dst)
		}
		// Loads precede stores, which might otherwise seem to alias them.
		for i := range stride / width {
			x, y := vector(), vector()
			build.VMOVUPS(mem(a, i), x)
			build.VMOVUPS(mem(b, i), y)
			op(x, y)
			results = append(results, x)
		}
		for i, x := range results {
			build.VMOVUPS(x, mem(dst, i))
		}
		build.SUBQ(operand.I8(-stride), at) // 128 does not fit a byte, but -128 does
		build.CMPQ(at, end)
		build.JB(operand.LabelRef(label))
		build.Label(label + "Done")
	}
	loop("blocks", blockBytes, widest)
	loop("rest", ymmBytes, build.YMM)
	build.VZEROUPPER()
	build.RET()
}

// prefetchBlock fetches the block at an offset of each buffer, and advances the offset.
func prefetchBlock(at reg.Register, buffers ...reg.Register) {
	for _, base := range buffers {
		for line := 0; line < blockBytes; line += lineBytes {
			build.PREFETCHT0(operand.Mem{Base: base, Index: at, Scale: 1, Disp: line})
		}
	}
	build.SUBQ(operand.I8(-blockBytes), at)
}

type kernel struct {
	name    string
	combine combine
}

func kernels() []kernel {
	all := []kernel{
		{"and", plain(build.VANDPS)},
		{"or", plain(build.VORPS)},
		{"xor", plain(build.VXORPS)},
	}
	for _, family := range []struct {
		name    string
		byWidth [4]combine
	}{
		{"sumInt", [4]combine{plain(build.VPADDB), plain(build.VPADDW), plain(build.VPADDD), plain(build.VPADDQ)}},
		{"prodInt", [4]combine{prodInt8, plain(build.VPMULLW), plain(build.VPMULLD), native(build.VPMULLQ, prodInt64)}},
		{"minInt", [4]combine{plain(build.VPMINSB), plain(build.VPMINSW), plain(build.VPMINSD), native(build.VPMINSQ, lesser(signedAbove))}},
		{"maxInt", [4]combine{plain(build.VPMAXSB), plain(build.VPMAXSW), plain(build.VPMAXSD), native(build.VPMAXSQ, greater(signedAbove))}},
		{"minUint", [4]combine{plain(build.VPMINUB), plain(build.VPMINUW), plain(build.VPMINUD), native(build.VPMINUQ, lesser(unsignedAbove))}},
		{"maxUint", [4]combine{plain(build.VPMAXUB), plain(build.VPMAXUW), plain(build.VPMAXUD), native(build.VPMAXUQ, greater(unsignedAbove))}},
	} {
		for i, op := range family.byWidth {
			all = append(all, kernel{fmt.Sprint(family.name, 8<<i), op})
		}
	}
	f32, f64 := precision{build.VCMPPS, build.VPTERNLOGD}, precision{build.VCMPPD, build.VPTERNLOGQ}
	return append(all,
		kernel{"sumFloat32", f32.arithmetic(build.VADDPS)},
		kernel{"sumFloat64", f64.arithmetic(build.VADDPD)},
		kernel{"prodFloat32", f32.arithmetic(build.VMULPS)},
		kernel{"prodFloat64", f64.arithmetic(build.VMULPD)},
		kernel{"minFloat32", f32.extreme(build.VMINPS, build.VORPS)},
		kernel{"minFloat64", f64.extreme(build.VMINPD, build.VORPD)},
		kernel{"maxFloat32", f32.extreme(build.VMAXPS, build.VANDPS)},
		kernel{"maxFloat64", f64.extreme(build.VMAXPD, build.VANDPD)},
	)
}
