package binding

import (
	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/internal/rank/view"
	"github.com/rankwire/rankwire/pml"
)

// buffer is three arguments: an address, a count and a datatype.
type buffer struct {
	at    address
	count int
	*datatype
}

// data is a buffer that has not been checked, since the call may have no use for it on this rank.
type data struct {
	at       address
	count    int
	datatype abi.Handle
}

func (d data) inPlace() bool { return d.at == abi.InPlace }

func (d data) buffer() buffer {
	if p := &datatypes.predefined[uint8(d.datatype)]; p.handle == d.datatype && p.object != nil && uint(d.count) < 1<<31 {
		return buffer{d.at, d.count, p.object}
	}
	return d.scrutinize()
}

func (d data) scrutinize() buffer {
	if d.count == 0 && d.datatype == abi.DatatypeNull {
		d.datatype = abi.Byte
	}
	t := datatypes.get(d.datatype)
	if !t.committed {
		refuse(abi.ErrType, "it is not committed")
	}
	if !fits(nonNegative(d.count, "the count"), t.Size) {
		refuse(abi.ErrCount, "%d elements of %d bytes are too many", d.count, t.Size)
	}
	return buffer{d.at, d.count, t}
}

func (b buffer) size() int { return b.count * b.Size }

// part returns n elements from an index on.
func (b buffer) part(from, n int) buffer {
	return buffer{b.at + address(from*b.Extent()), n, b.datatype}
}

// blocks returns b and the like ones that follow it, n in all.
func (b buffer) blocks(n int) []buffer {
	all := make([]buffer, n)
	for i := range all {
		all[i] = b.part(i*b.count, b.count)
	}
	return all
}

// isPlain spots the usual buffer, whose memory is its bytes. Both are inlined, which view is too large for.
func (b buffer) isPlain() bool { return b.plain > 0 && int(b.at) >= firstAddress }
func (b buffer) bytes() []byte { return sliceAt(b.at, b.count*b.plain) }

func (b buffer) view() view.Bytes {
	if b.IsRun(b.count) {
		return view.Bytes{Data: bytesAt(b.at+address(b.True.Lower), b.size())}
	}
	if b.count == 0 {
		return view.Bytes{}
	}
	s := b.Shape(b.count)
	return view.Bytes{Data: bytesAt(b.at+address(s.Lower), s.Length()), Layout: s.Layout}
}

// describe fills in a message. It counts in bytes, since MPI lets one end inside an element.
func (b buffer) describe(m *pml.Buffer) *pml.Buffer {
	if m.Type, m.Elem = uint32(b.Signature), 1; b.isPlain() {
		m.Data = b.bytes()
	} else {
		v := b.view()
		m.Data, m.Layout = v.Data, v.Layout
	}
	return m
}

// packed returns b's own memory if that has no gaps.
func (b buffer) packed() []byte {
	if b.isPlain() {
		return b.bytes()
	}
	if v := b.view(); v.Layout == nil {
		return v.Data
	}
	return b.packedCopy()
}

func (b buffer) packedCopy() []byte {
	packed := make([]byte, b.size())
	b.view().Pack(packed, 0)
	return packed
}

func (b buffer) unpack(packed []byte) { b.view().Unpack(packed, 0) }

// next returns size bytes at a position in a packed buffer, and moves the position on.
func next(packed address, room int, position numbers, size int) []byte {
	at := position.get(0)
	if at < 0 || size > room-at {
		refuse(abi.ErrTruncate, "%d bytes from position %d on leave the %d of the packed buffer", size, at, room)
	}
	position.set(0, at+size)
	return bytesAt(packed+address(at), size)
}

func mpiPack(b buffer, packed address, room count, position counts, _ *communicator) {
	b.view().Pack(next(packed, room, position, b.size()), 0)
}

func mpiUnpack(packed address, room count, position counts, b buffer, _ *communicator) {
	b.unpack(next(packed, room, position, b.size()))
}

func mpiPackSize(n count, t *datatype, _ *communicator) count {
	return nonNegative(n, "the count") * t.Size
}

const external32 = "external32"

func mustBeExternal(representation string) {
	if representation != external32 {
		refuse(abi.ErrUnsupportedDatarep, "it is %q, and must be %q", representation, external32)
	}
}

func mpiPackExternal(representation string, b buffer, packed address, room aint, position aints) {
	mustBeExternal(representation)
	b.ToExternal(next(packed, room, position, b.count*b.ExternalSize()), b.packed(), b.count)
}

func mpiUnpackExternal(representation string, packed address, room aint, position aints, b buffer) {
	mustBeExternal(representation)
	b.unpackExternal(next(packed, room, position, b.count*b.ExternalSize()))
}

func (b buffer) unpackExternal(external []byte) {
	native := make([]byte, b.size())
	b.FromExternal(native, external, b.count)
	b.unpack(native)
}

func mpiPackExternalSize(representation string, n count, t *datatype) aint {
	mustBeExternal(representation)
	return nonNegative(n, "the count") * t.ExternalSize()
}
