package file

import (
	"slices"
	"sort"

	"github.com/rankwire/rankwire/internal/mem/layout"
	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/pml"
)

// Extent is Length bytes of a file from Offset on, and their repeats, the fastest first.
// The extents of one call, and the repeats of each, ascend and do not overlap.
type Extent struct {
	Offset, Length int
	Repeats        []pml.Dim
}

// extent is not empty.
type extent struct {
	layout.Layout[pml.Dim]
	start, end int // in the file
	packed     int // bytes in those before it
}

// extents maps the packed form of a rank's data to the file.
type extents []extent

func newExtents(list []Extent) (all extents) {
	packed := 0
	for _, e := range list {
		if e.Length == 0 || slices.ContainsFunc(e.Repeats, func(d pml.Dim) bool { return d.Count == 0 }) {
			continue
		}
		l, span := layout.New(e.Length, e.Repeats)
		if l == nil {
			l = &layout.Layout[pml.Dim]{Block: span, Dims: []pml.Dim{{Count: 1, Stride: span}}}
		}
		all = append(all, extent{*l, e.Offset, e.Offset + span, packed})
		packed += l.Size()
	}
	return all
}

// within returns those that reach into a range of the file.
func (x extents) within(r span) extents {
	x = x[sort.Search(len(x), func(i int) bool { return x[i].end > r.start }):]
	return x[:sort.Search(len(x), func(i int) bool { return x[i].start >= r.end })]
}

// holding returns the index of the extent with a byte of the packed form.
func (x extents) holding(offset int) int {
	return sort.Search(len(x), func(i int) bool { return x[i].packed > offset }) - 1
}

// place returns where in the file a byte of the packed form lies.
func (x extents) place(offset int) int {
	e := &x[x.holding(offset)]
	return e.start + e.Place(offset-e.packed)
}

// span is a range of bytes, without its end.
type span struct{ start, end int }

func (s span) size() int { return s.end - s.start }

// cover returns the least span that holds both.
func (s span) cover(t span) span {
	switch {
	case t.size() == 0:
		return s
	case s.size() == 0:
		return t
	}
	return span{min(s.start, t.start), max(s.end, t.end)}
}

// piece is what a rank has in a range of the file.
type piece struct {
	packed span
	file   span // from its first byte to its last
}

func (x extents) cut(r span) piece {
	if x = x.within(r); len(x) == 0 {
		return piece{}
	}
	first, last := &x[0], &x[len(x)-1]
	packed := span{first.packed + first.Before(r.start-first.start), last.packed + last.Before(r.end-last.start)}
	if packed.size() <= 0 {
		return piece{}
	}
	return piece{packed, span{x.place(packed.start), x.place(packed.end-1) + 1}}
}

// move copies between the packed form from an offset on, and a window that starts at a place in the file.
func (x extents) move(packed []byte, offset int, window []byte, place int, pack bool) {
	for i := x.holding(offset); len(packed) > 0; i++ {
		e := &x[i]
		n := min(len(packed), e.packed+e.Size()-offset)
		var at layout.Cursor[pml.Dim]
		at.Seek(&e.Layout, offset-e.packed)
		at.Move(&e.Layout, packed[:n], window, place-e.start, pack)
		packed, offset = packed[n:], offset+n
	}
}

// wireVersion starts a list of extents, and the terms of each call.
const wireVersion = 1

func (x extents) encode() []byte {
	data := comm.AppendCounts(nil, wireVersion)
	for _, e := range x {
		data = comm.AppendCounts(data, e.start, e.Block, len(e.Dims))
		for _, d := range e.Dims {
			data = comm.AppendCounts(data, d.Count, d.Stride)
		}
	}
	return data
}

func decodeExtents(data []byte) (extents, error) {
	v := comm.ReadCounts(data)
	if len(v) == 0 || v[0] != wireVersion {
		return nil, comm.Invalid("another rank's extents are not of version %d", wireVersion)
	}
	var list []Extent
	for v = v[1:]; len(v) > 0; v = v[3+2*v[2]:] {
		if len(v) < 3 || uint(v[2]) > uint(len(v)-3)/2 {
			return nil, comm.Invalid("another rank's extents are cut short")
		}
		e := Extent{Offset: v[0], Length: v[1]}
		for d := range slices.Chunk(v[3:3+2*v[2]], 2) {
			e.Repeats = append(e.Repeats, pml.Dim{Count: d[0], Stride: d[1]})
		}
		list = append(list, e)
	}
	return newExtents(list), nil
}
