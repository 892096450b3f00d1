package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// instruction takes its operands in Go's order: the destination is last.
type instruction func(...operand.Op)

func isZMM(x reg.VecVirtual) bool { return x.Size() > ymmBytes }

// like returns a new register as wide as x.
func like(x reg.VecVirtual) reg.VecVirtual {
	if isZMM(x) {
		return build.ZMM()
	}
	return build.YMM()
}

func plain(op instruction) combine {
	return func(x, y reg.VecVirtual) { op(y, x, x) }
}

// native is for an instruction that AVX2 lacks.
func native(op instruction, avx2 combine) combine {
	return func(x, y reg.VecVirtual) {
		if isZMM(x) {
			op(y, x, x)
		} else {
			avx2(x, y)
		}
	}
}

// prodInt8 multiplies the even and the odd bytes apart, as 16-bit words.
func prodInt8(x, y reg.VecVirtual) {
	even, eight := like(x), operand.U8(8)
	build.VPMULLW(y, x, even)
	build.VPSLLW(eight, even, even)
	build.VPSRLW(eight, even, even)
	build.VPSRLW(eight, x, x)
	build.VPSRLW(eight, y, y)
	build.VPMULLW(y, x, x)
	build.VPSLLW(eight, x, x)
	build.VPADDB(even, x, x)
}

// prodInt64 adds up the products of 32-bit halves.
func prodInt64(x, y reg.VecVirtual) {
	xHigh, yHigh, half := like(x), like(x), operand.U8(32)
	build.VPSRLQ(half, x, xHigh)
	build.VPSRLQ(half, y, yHigh)
	build.VPMULUDQ(y, xHigh, xHigh)
	build.VPMULUDQ(x, yHigh, yHigh)
	build.VPADDQ(yHigh, xHigh, xHigh)
	build.VPSLLQ(half, xHigh, xHigh)
	build.VPMULUDQ(y, x, x)
	build.VPADDQ(xHigh, x, x)
}

// comparison returns a register whose 64-bit lanes have the sign bit set where x > y.
type comparison func(x, y reg.VecVirtual) reg.VecVirtual

func signedAbove(x, y reg.VecVirtual) reg.VecVirtual {
	above := like(x)
	build.VPCMPGTQ(y, x, above)
	return above
}

// unsignedAbove reverses the signed answer where the top bits differ.
func unsignedAbove(x, y reg.VecVirtual) reg.VecVirtual {
	above := signedAbove(x, y)
	build.VPXOR(x, above, above)
	build.VPXOR(y, above, above)
	return above
}

func lesser(above comparison) combine {
	return func(x, y reg.VecVirtual) { build.VBLENDVPD(above(x, y), y, x, x) }
}

func greater(above comparison) combine {
	return func(x, y reg.VecVirtual) { build.VBLENDVPD(above(x, y), x, y, x) }
}

// precision holds the instructions that depend on a float's width.
type precision struct{ compare, ternary instruction }

// findNaNs notes the lanes where x or y is a NaN. The function that it returns sets
// all the bits of those lanes of x.
func (p precision) findNaNs(x, y reg.VecVirtual) (mark func()) {
	const unordered, allOnes = operand.U8(3), operand.U8(0xff)
	if isZMM(x) {
		mask := build.K()
		p.compare(unordered, y, x, mask)
		return func() { p.ternary(allOnes, x, x, mask, x) }
	}
	mask := like(x)
	p.compare(unordered, y, x, mask)
	return func() { build.VORPS(mask, x, x) }
}

func (p precision) arithmetic(op instruction) combine {
	return func(x, y reg.VecVirtual) {
		op(y, x, x)
		p.findNaNs(x, x)()
	}
}

// extreme is min or max. Given two zeros, the instruction returns a fixed one of
// its operands, so it runs both ways round and merge settles the sign.
func (p precision) extreme(op, merge instruction) combine {
	return func(x, y reg.VecVirtual) {
		markNaNs, swapped := p.findNaNs(x, y), like(x)
		op(x, y, swapped)
		op(y, x, x)
		merge(swapped, x, x)
		markNaNs()
	}
}
