package binding

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/internal/rank/comm"
	core "github.com/rankwire/rankwire/internal/rank/file"
	"github.com/rankwire/rankwire/internal/rank/reduce"
	"github.com/rankwire/rankwire/internal/rank/rma"
	"github.com/rankwire/rankwire/internal/rank/view"
)

// How data moves between memory and a file.

type direction bool

const reading, writing direction = false, true

type company bool

const alone, together company = false, true

// sizeOf returns the bytes that a buffer takes in the file.
func (f *file) sizeOf(b buffer) int {
	if f.view.representation == external32 {
		return b.count * b.ExternalSize()
	}
	return b.size()
}

// etypes returns how far a buffer moves a pointer.
func (f *file) etypes(d direction, b buffer) int {
	if f.mustAllow(d); f.sizeOf(b)%f.view.unit != 0 {
		refuse(abi.ErrType, "%d bytes are not a whole number of etypes of %d", f.sizeOf(b), f.view.unit)
	}
	return f.sizeOf(b) / f.view.unit
}

// at moves a buffer at an offset of the view.
func (f *file) at(d direction, with company, offset int, b buffer) abi.Status {
	where := f.view.extents(product(mustBePosition(offset), f.view.unit), f.etypes(d, b)*f.view.unit)
	memory, external := b.view(), f.view.representation == external32
	if external {
		if memory = (view.Bytes{Data: make([]byte, f.sizeOf(b))}); d == writing {
			b.ToExternal(memory.Data, b.packed(), b.count)
		}
	}
	if d == writing {
		defer f.written.Store(true)
	}
	var moved int
	if with == together && f.interleaves(d, where) {
		moved = f.moveTogether(d, memory, where)
	} else {
		moved = f.moveAlone(d, memory, where)
	}
	if external && moved > 0 {
		if b.count = moved / b.ExternalSize(); d == reading {
			b.unpackExternal(memory.Data)
		}
		moved = b.size()
	}
	s := emptyStatus
	s.Set(moved, false)
	return s
}

func lengthOf(where []core.Extent) (n int) {
	for _, e := range where {
		n += e.Length
	}
	return n
}

// interleaves reports, as a collective, whether the ranks' extents are many and leave no gap. Only then
// does collective buffering pay, and write no byte that the call does not name. It cannot read past the end.
func (f *file) interleaves(d direction, where []core.Extent) bool {
	lower, upper, end := math.MaxInt, 0, math.MaxInt
	if d == reading {
		end = mpiFileGetSize(f) // others may still be writing, so the last rank to come knows best
	}
	if n := len(where); n > 0 {
		lower, upper = where[0].Offset, where[n-1].Offset+where[n-1].Length
	}
	own := comm.AppendCounts(nil, lower, upper, lengthOf(where), len(where), flag(f.view.ascending && !f.atomic), end)
	total, most, fit := 0, 0, true
	for v := range slices.Chunk(comm.ReadCounts(must(f.comm.Allgather(forever, "File", own))), 6) {
		lower, upper, total, most, fit = min(lower, v[0]), max(upper, v[1]), total+v[2], max(most, v[3]), fit && v[4] == 1
		end = max(end, v[5])
	}
	return fit && most > 1 && total >= upper-lower && upper <= end
}

func (f *file) moveTogether(d direction, memory view.Bytes, where []core.Extent) int {
	if d == writing {
		checkIO(f.core.Write(forever, memory, where))
	} else {
		checkIO(f.core.Read(forever, memory, where))
	}
	return lengthOf(where)
}

// maxPiece bounds the packed copy of memory that has gaps.
const maxPiece = 4 << 20

func (f *file) moveAlone(d direction, memory view.Bytes, where []core.Extent) (moved int) {
	if f.atomic {
		check(f.shared.Lock(context.Background(), 0, rma.LockMode(flag(d == writing))))
		defer func() { check(f.shared.Unlock(0)) }()
	}
	var room []byte
	if memory.Layout != nil {
		room = make([]byte, min(maxPiece, memory.Size()))
	}
	for _, e := range where {
		for e.Length > 0 {
			piece := room[:min(len(room), e.Length)]
			if memory.Layout == nil {
				piece = memory.Data[moved:][:e.Length]
			}
			n, err := f.movePiece(d, memory, moved, piece, e.Offset)
			if moved, e.Offset, e.Length = moved+n, e.Offset+n, e.Length-n; errors.Is(err, io.EOF) {
				return moved
			}
			checkIO(err)
		}
	}
	return moved
}

// movePiece goes by way of piece, which is the memory itself if that has no gaps.
func (f *file) movePiece(d direction, memory view.Bytes, from int, piece []byte, place int) (int, error) {
	if d == writing {
		if memory.Layout != nil {
			memory.Pack(piece, from)
		}
		return f.os.WriteAt(piece, int64(place))
	}
	n, err := f.os.ReadAt(piece, int64(place))
	if memory.Layout != nil {
		memory.Unpack(piece[:n], from)
	}
	return n, err
}

// atOwn moves a buffer at this rank's pointer. It takes its range first, so that threads get one each.
func (f *file) atOwn(d direction, with company, b buffer) abi.Status {
	n, moved := f.etypes(d, b), 0
	start := int(f.position.Add(int64(n))) - n
	defer func() { f.position.Add(int64(moved - n)) }()
	s := f.at(d, with, start, b)
	if moved = n; s.Bytes() != b.size() {
		moved = s.Bytes() * (f.sizeOf(b) / b.count) / b.Size / f.view.unit
	}
	return s
}

func (f *file) atShared(d direction, b buffer) abi.Status {
	return f.at(d, alone, f.moveShared(reduce.Sum, f.etypes(d, b)), b)
}

// inOrder is a collective that moves the ranks' buffers at the shared pointer, one after the other.
func (f *file) inOrder(d direction, b buffer) abi.Status {
	gather := func(own int) []int {
		return comm.ReadCounts(must(f.comm.Allgather(forever, "FileOrdered", comm.AppendCounts(nil, own))))
	}
	before, total, start := 0, 0, 0
	for rank, n := range gather(f.etypes(d, b)) {
		if total += n; rank < f.comm.Rank {
			before += n
		}
	}
	if f.comm.Rank == 0 {
		start = f.moveShared(reduce.Sum, total)
	}
	return f.at(d, together, gather(start)[0]+before, b)
}

// begin keeps the outcome of a split collective, which has done all its work.
func (f *file) begin(do func() abi.Status) {
	if f.split != nil {
		refuse(abi.ErrIO, "another split collective has not ended")
	}
	f.split = new(do())
}

//mpi:also File_write_all_end File_read_at_all_end File_write_at_all_end File_read_ordered_end File_write_ordered_end
func mpiFileReadAllEnd(f *file, _ address) abi.Status {
	s := f.split
	if f.split = nil; s == nil {
		refuse(abi.ErrIO, "no split collective has begun")
	}
	return *s
}
