package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/internal/rank/view"
	"github.com/rankwire/rankwire/pml"
)

// chunkSize is the length and the alignment of what a rank writes or reads at once.
const chunkSize = 4 << 20

// Write puts the packed form of each rank's data at its extents, which hold as many bytes. Where ranks
// overlap the highest wins. Bytes between the extents keep their values, but may be written again.
func (f *File) Write(ctx context.Context, data view.Bytes, where []Extent) error {
	return f.transfer(ctx, &transfer{File: f, writing: true, data: data, own: newExtents(where)})
}

// Read is the reverse of Write.
func (f *File) Read(ctx context.Context, data view.Bytes, where []Extent) error {
	return f.transfer(ctx, &transfer{File: f, data: data, own: newExtents(where)})
}

// transfer is two-phase collective buffering. The chunks that the call touches are divided into a
// domain for each rank, which alone accesses the file there. In round i each rank has chunk i of
// its domain in a buffer, and trades pieces with the ranks that have bytes in it.
//
// A rank meets its partners one at a time, so it needs three buffers however many they are. It does so
// in ascending order, which cannot deadlock: the pair with the least sum of ranks is always ready.
type transfer struct {
	*File
	writing  bool
	data     view.Bytes
	own      extents
	whole    span // of all ranks' extents
	rounds   int
	partners []partner
	// trouble is the first error of the file. The rank goes on trading, so that nobody waits in vain.
	trouble error
}

type partner struct {
	rank    int
	extents extents // its own, as far as they reach into this rank's domain
	piece   piece   // of those, in this round
}

func (f *File) transfer(ctx context.Context, t *transfer) error {
	switch {
	case f.failed != nil:
		return f.failed
	case t.writing && f.draft == nil && !f.updating:
		return comm.Invalid("the file is open only for reading")
	}
	err := t.plan(ctx)
	if err == nil && t.writing {
		t.preallocate()
	}
	for round := t.next(0); err == nil && round < t.rounds; round = t.next(round + 1) {
		if ctx != nil && ctx.Err() != nil {
			err = ctx.Err()
		} else {
			err = t.run(ctx, round)
		}
	}
	if err != nil {
		return f.agree(ctx, err)
	}
	if err = f.verdict(ctx, t.trouble); err == nil && t.writing {
		f.Extend(t.whole.end)
	}
	return err
}

// plan divides the file, and tells each rank of the extents in its domain.
func (t *transfer) plan(ctx context.Context) error {
	own := t.own.cut(span{0, math.MaxInt}).file
	all, err := t.c.Allgather(ctx, callName, comm.AppendCounts(nil, own.start, own.end))
	if err != nil {
		return err
	}
	for s := range slices.Chunk(comm.ReadCounts(all), 2) {
		t.whole = t.whole.cover(span{s[0], s[1]})
	}
	if t.whole.size() == 0 {
		return nil
	}
	t.rounds = ((t.whole.end-1)/t.chunk-t.whole.start/t.chunk)/t.c.Group.Size() + 1
	var out []pml.Parcel
	lists := map[int][]byte{}
	for rank := range t.c.Group.Size() {
		if domain := t.chunks(rank, 0, t.rounds); t.own.cut(domain).packed.size() > 0 {
			out, lists[rank] = append(out, pml.Parcel{Rank: rank, Data: t.own.within(domain).encode()}), nil
		}
	}
	if err := t.c.Exchange(ctx, callName, element.Counts(), out, func(from, size int) []byte {
		lists[from] = make([]byte, size)
		return lists[from]
	}); err != nil {
		return err
	}
	for _, rank := range slices.Sorted(maps.Keys(lists)) {
		p := partner{rank: rank}
		if lists[rank] != nil {
			if p.extents, err = decodeExtents(lists[rank]); err != nil {
				return err
			}
		}
		t.partners = append(t.partners, p)
	}
	return nil
}

// preallocate gets the blocks of a large domain at once, which is quicker than page by page.
func (t *transfer) preallocate() {
	var used span
	bytes := 0
	for _, p := range t.partners {
		piece := p.extents.cut(t.chunks(t.c.Rank, 0, t.rounds))
		used, bytes = used.cover(piece.file), bytes+piece.packed.size()
	}
	if bytes >= max(t.chunk, used.size()) { // holes stay holes
		allocate(t.os, used)
	}
}

// chunks returns the range of the file that a rank has from one round until another.
func (t *transfer) chunks(rank, from, until int) span {
	first := t.whole.start/t.chunk + rank*t.rounds
	return span{(first + from) * t.chunk, (first + until) * t.chunk}
}

// next returns the first round, from this one on, in which this rank has work.
func (t *transfer) next(round int) int {
	first := t.rounds
	consider := func(x extents, rank int) {
		rest := t.chunks(rank, round, first)
		if p := x.cut(rest); p.packed.size() > 0 {
			first = round + (p.file.start-rest.start)/t.chunk
		}
	}
	for _, p := range t.partners {
		consider(t.own, p.rank)
		consider(p.extents, t.c.Rank)
	}
	return first
}

func (t *transfer) run(ctx context.Context, round int) error {
	chunk := t.chunks(t.c.Rank, round, round+1)
	var used span
	users, longest := 0, 0
	for i := range t.partners {
		p := &t.partners[i]
		if p.piece = p.extents.cut(chunk); p.piece.packed.size() > 0 {
			used, users, longest = used.cover(p.piece.file), users+1, max(longest, p.piece.packed.size())
		}
	}
	// A chunk that is one run of this rank's memory needs no buffer.
	own := t.own.cut(chunk).packed
	inPlace := users == 1 && own.size() == used.size() && t.data.Layout == nil
	var window []byte
	if inPlace {
		window = t.data.Data[own.start:own.end]
	} else {
		window = t.buffer(0, used.size())
	}
	if !t.writing || longest < used.size() {
		t.load(window, used)
	}
	for i := range t.partners {
		p := &t.partners[i]
		if inPlace && p.rank == t.c.Rank {
			continue
		}
		var from, to side = inMemory{t.data, t.own.cut(t.chunks(p.rank, round, round+1)).packed}, inWindow{p, window, used.start}
		if !t.writing {
			from, to = to, from
		}
		if err := t.trade(ctx, p.rank, to, from); err != nil {
			return err
		}
	}
	if t.writing {
		t.store(window, used)
	}
	return nil
}

func (f *File) buffer(which, size int) []byte {
	if cap(f.buffers[which]) < size {
		f.buffers[which] = make([]byte, min(2*size, f.chunk))
	}
	return f.buffers[which][:size]
}

// load fills a window from the file. For a write, there are zeros beyond its end.
func (t *transfer) load(window []byte, s span) {
	if t.trouble != nil {
		return
	}
	n, err := 0, io.EOF
	if !t.writing || s.start < t.size {
		n, err = t.os.ReadAt(window, int64(s.start))
	}
	switch {
	case !errors.Is(err, io.EOF):
		t.trouble = bare(err)
	case t.writing:
		clear(window[n:])
	default:
		t.trouble = fmt.Errorf("%w: the file ends before byte %d", io.ErrUnexpectedEOF, s.end)
	}
}

func (t *transfer) store(window []byte, s span) {
	if t.trouble != nil || len(window) == 0 {
		return
	}
	_, err := t.os.WriteAt(window, int64(s.start))
	if t.trouble = bare(err); t.draft != nil {
		t.draft.written = true
	}
}

// trade sends one side's piece to a rank, which may be this one, and receives the other's.
func (t *transfer) trade(ctx context.Context, rank int, to, from side) error {
	if to.size() == 0 && from.size() == 0 {
		return nil
	}
	out, in, self := from.adjacent(), to.adjacent(), rank == t.c.Rank
	if out == nil && from.size() > 0 {
		if self && in != nil {
			from.pack(in)
			return nil
		}
		out = t.buffer(1, from.size())
		from.pack(out)
	}
	if self {
		to.unpack(out)
		return nil
	}
	staged := in == nil && to.size() > 0
	if staged {
		in = t.buffer(2, to.size())
	}
	timed := ctx != nil && ctx.Done() != nil
	_, err := t.c.PML.Sendrecv(ctx, &pml.Buffer{Data: out, Elem: 1, Timed: timed}, rank, 0, &pml.Buffer{Data: in, Elem: 1, Timed: timed}, rank, 0)
	if err == nil && staged {
		to.unpack(in)
	}
	return err
}
