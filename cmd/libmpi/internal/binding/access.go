package binding

import (
	"slices"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/cmd/libmpi/internal/typemap"
	"github.com/rankwire/rankwire/internal/rank/reduce"
	"github.com/rankwire/rankwire/internal/rank/rma"
	"github.com/rankwire/rankwire/pml"
)

// target is four arguments: a rank, a displacement, a count and a datatype.
type target struct {
	rank, displacement int
	buffer             // its address is not used
}

// locate returns where a target's displacement lies in the core's window, or false if there is nothing to do.
func (w *window) locate(t target) (rank, offset int, ok bool) {
	if t.rank == abi.ProcNull || t.size() == 0 {
		return 0, 0, false
	}
	p := w.part(t.rank)
	if t.displacement != int(int32(t.displacement)) && !fits(t.displacement, p.unit) {
		refuse(abi.ErrRMARange, "the displacement is %d", t.displacement)
	}
	offset = t.displacement * p.unit
	if span := t.Span(t.count); offset+span.Lower < 0 || offset+span.Upper > p.size {
		refuse(abi.ErrRMARange, "bytes %d to %d leave the %d of rank %d", offset+span.Lower, offset+span.Upper, p.size, t.rank)
	}
	return p.holder, p.start + offset, true
}

func mustFit(source, destination buffer) {
	if source.size() > destination.size() {
		refuse(abi.ErrTruncate, "%d bytes do not fit a buffer of %d", source.size(), destination.size())
	}
}

// operand returns the packed form of what is to be combined into a target.
func (t target) operand(origin buffer) []byte {
	if origin.Map != t.Map && origin.size() > 0 && t.unit != nil {
		if a, b := origin.Signature, t.Signature; a != b && a != pml.AnyType && b != pml.AnyType || origin.size()%t.unit.Size != 0 {
			refuse(abi.ErrType, "the origin is not made of %s, as the target is", t.unit.name)
		}
	}
	return origin.packed()
}

// eachBlock visits those of a target until so many bytes are passed. From counts them.
func (t target) eachBlock(size int, visit func(offset, from, length int)) {
	from := 0
	t.EachBlock(t.count, func(offset, length int) {
		if length = min(length, size-from); length > 0 {
			visit(offset, from, length)
			from += length
		}
	})
}

func mpiPut(origin buffer, t target, w *window) {
	rank, start, ok := w.locate(t)
	if !ok {
		return
	}
	if mustFit(origin, t.buffer); t.IsRun(t.count) {
		check(w.core.PutView(origin.view(), rank, start+t.True.Lower))
		return
	}
	t.scatter(origin.packed(), start, &rma.Scatter{Window: w.core, Rank: rank})
}

func (t target) scatter(packed []byte, start int, s *rma.Scatter) {
	t.eachBlock(len(packed), func(offset, from, length int) { check(s.Add(packed[from:][:length], start+offset)) })
	check(s.Send())
}

// Blocks that lie this close are got together with what is between them, which costs less than a round trip.
const maxGap, maxSpan = 4 << 10, 256 << 10

func mpiGet(origin buffer, t target, w *window) {
	rank, start, ok := w.locate(t)
	if !ok {
		return
	}
	if mustFit(t.buffer, origin); t.IsRun(t.count) && t.size() == origin.size() {
		check(w.core.GetView(origin.view(), rank, start+t.True.Lower))
		return
	}
	gap, packed := maxGap, make([]byte, 0, t.size())
	if w.flavor == abi.FlavorDynamic || w.core.Shared(rank) != nil {
		gap = -1
	}
	var near []typemap.Range
	var span []byte
	fetch := func() {
		lower, size := near[0].Lower, near[len(near)-1].Upper-near[0].Lower
		span = slices.Grow(span[:0], size)[:size]
		check(w.core.Get(span, size, rank, start+lower))
		for _, r := range near {
			packed = append(packed, span[r.Lower-lower:r.Upper-lower]...)
		}
		near = near[:0]
	}
	t.EachBlock(t.count, func(offset, length int) {
		if n := len(near); n > 0 && (offset < near[n-1].Upper || offset-near[n-1].Upper > gap || offset+length-near[0].Lower > maxSpan) {
			fetch()
		}
		near = append(near, typemap.Range{Lower: offset, Upper: offset + length})
	})
	fetch()
	origin.unpack(packed)
}

// update combines a packed operand into a target, and fills old unless that is nil. With NoOp there is no operand.
func (w *window) update(old, operand []byte, t target, o *op) {
	rank, start, ok := w.locate(t)
	if !ok {
		return
	}
	u := t.unit
	if o.function != 0 {
		refuse(abi.ErrOp, "a window takes only predefined ones")
	}
	if u == nil || o.builtin < reduce.Ops && u.inMemory[o.builtin] == nil {
		o.refuse(t.datatype)
	}
	if u.IsRun(1) && !t.IsRun(t.count) {
		if o.builtin == reduce.NoOp {
			operand = old // it gives only the lengths
		}
		t.scatter(operand, start, &rma.Scatter{Window: w.core, Rank: rank, Kind: u.kind, Op: o.builtin, Old: old})
		return
	}
	cut := func(b []byte, from, length int) []byte {
		if b == nil {
			return nil
		}
		return b[from:][:length]
	}
	t.eachBlock(max(len(old), len(operand)), func(offset, from, length int) {
		if u.IsRun(1) {
			check(w.core.Update(cut(old, from, length), cut(operand, from, length), length, rank, start+offset, u.kind, o.builtin))
			return
		}
		// A pair with a gap spans two blocks. It is updated whole where its first begins.
		for at := (u.Size - from%u.Size) % u.Size; at < length; at += u.Size {
			w.updatePair(cut(old, from+at, u.Size), cut(operand, from+at, u.Size), rank, start+offset+at, u, o)
		}
	})
}

func (w *window) updatePair(old, operand []byte, rank, offset int, u *unit, o *op) {
	value, index := u.Parts[0].Of.Size, u.Parts[1].Offset
	in, out := make([]byte, u.True.Length()), make([]byte, u.True.Length())
	if operand != nil {
		copy(in, operand[:value])
		copy(in[index:], operand[value:])
	}
	if check(w.core.Update(out, in, len(in), rank, offset, u.kind, o.builtin)); old != nil {
		copy(old, out[:value])
		copy(old[value:], out[index:])
	}
}

func mpiAccumulate(origin buffer, t target, o *op, w *window) {
	if t.rank != abi.ProcNull && o.builtin != reduce.NoOp {
		mustFit(origin, t.buffer)
		w.update(nil, t.operand(origin), t, o)
	}
}

func mpiGetAccumulate(origin data, result buffer, t target, o *op, w *window) {
	if t.rank == abi.ProcNull {
		return
	}
	mustFit(t.buffer, result)
	var operand []byte
	if o.builtin != reduce.NoOp {
		if operand = t.operand(origin.buffer()); len(operand) != t.size() {
			refuse(abi.ErrTruncate, "the origin has %d bytes, and the target %d", len(operand), t.size())
		}
	}
	old := make([]byte, t.size())
	w.update(old, operand, t, o)
	result.unpack(old)
}

func mpiFetchAndOp(origin, result address, t *datatype, rank int, displacement aint, o *op, w *window) {
	mpiGetAccumulate(data{origin, 1, t.handle}, buffer{result, 1, t}, target{rank, displacement, buffer{0, 1, t}}, o, w)
}

func mpiCompareAndSwap(origin, expected, result address, t *datatype, rank int, displacement aint, w *window) {
	if t.Number == nil {
		refuse(abi.ErrType, "it must be one number")
	}
	if rank, offset, ok := w.locate(target{rank, displacement, buffer{0, 1, t}}); ok {
		check(w.core.Swap(bytesAt(result, t.Size), slices.Concat(bytesAt(expected, t.Size), bytesAt(origin, t.Size)), rank, offset, t.unit.kind))
	}
}

func mpiRput(origin buffer, t target, w *window) abi.Handle {
	mpiPut(origin, t, w)
	return w.endedRequest(emptyStatus)
}

func mpiRget(origin buffer, t target, w *window) abi.Handle {
	mpiGet(origin, t, w)
	return w.endedRequest(emptyStatus)
}

func mpiRaccumulate(origin buffer, t target, o *op, w *window) abi.Handle {
	mpiAccumulate(origin, t, o, w)
	return w.endedRequest(emptyStatus)
}

func mpiRgetAccumulate(origin data, result buffer, t target, o *op, w *window) abi.Handle {
	mpiGetAccumulate(origin, result, t, o, w)
	return w.endedRequest(emptyStatus)
}
