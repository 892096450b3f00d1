package binding

import (
	"sort"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	core "github.com/rankwire/rankwire/internal/rank/file"
)

// fileView tiles a file with a filetype. The bytes that it shows are counted from 0.
type fileView struct {
	displacement    int
	etype, filetype *datatype
	representation  string
	unit            int         // the bytes of an etype
	blocks          []fileBlock // of one tile
	ascending       bool        // no byte is shown twice, or out of order
}

type fileBlock struct{ offset, length, before int }

func byteView() fileView {
	return newView(0, datatypes.get(abi.Byte), datatypes.get(abi.Byte), "native")
}

func newView(displacement int, etype, filetype *datatype, representation string) fileView {
	switch {
	case representation != "native" && representation != "internal" && representation != external32:
		refuse(abi.ErrUnsupportedDatarep, "it is %q, and must be native, internal or %s", representation, external32)
	case representation == external32 && filetype.ExternalSize() != filetype.Size:
		refuse(abi.ErrUnsupportedDatarep, "in %s a filetype must not have MPI_LONG or MPI_WCHAR, whose sizes change", external32)
	case displacement < 0:
		refuse(abi.ErrArg, "the displacement is %d", displacement)
	case etype.Size == 0 && filetype.Size > 0, etype.Size > 0 && filetype.Size%etype.Size != 0:
		refuse(abi.ErrType, "a filetype of %d bytes is not made of etypes of %d", filetype.Size, etype.Size)
	case filetype.Size > 0 && filetype.Extent() <= 0:
		refuse(abi.ErrType, "a filetype must have a positive extent")
	}
	v := fileView{displacement, etype, filetype, representation, max(etype.Size, 1), nil, filetype.True.Length() <= filetype.Extent()}
	end, before := 0, 0
	filetype.EachBlock(1, func(offset, length int) {
		v.blocks, v.ascending = append(v.blocks, fileBlock{offset, length, before}), v.ascending && offset >= end
		end, before = offset+length, before+length
	})
	return v
}

// extents returns where size bytes lie, from one on.
func (v *fileView) extents(from, size int) (all []core.Extent) {
	t := v.filetype
	if size == 0 || t.Size == 0 {
		return nil
	}
	if t.IsRun(2) {
		return []core.Extent{{Offset: v.displacement + t.True.Lower + from, Length: size}}
	}
	tile, within := v.displacement+from/t.Size*t.Extent(), from%t.Size
	i := sort.Search(len(v.blocks), func(i int) bool { return v.blocks[i].before > within }) - 1
	for within -= v.blocks[i].before; size > 0; within = 0 {
		e := core.Extent{Offset: tile + v.blocks[i].offset + within, Length: min(v.blocks[i].length-within, size)}
		if n := len(all) - 1; n >= 0 && all[n].Offset+all[n].Length == e.Offset {
			all[n].Length += e.Length
		} else {
			all = append(all, e)
		}
		if size, i = size-e.Length, i+1; i == len(v.blocks) {
			tile, i = tile+t.Extent(), 0
		}
	}
	return all
}

// before returns how many bytes the view shows before a place in the file.
func (v *fileView) before(place int) int {
	t := v.filetype
	if place -= v.displacement; t.Size == 0 || place <= t.True.Lower {
		return 0
	}
	tiles := (place - t.True.Lower) / t.Extent()
	n := tiles * t.Size
	for _, b := range v.blocks {
		n += min(max(place-tiles*t.Extent()-b.offset, 0), b.length)
	}
	return n
}

func (f *file) mustAscend(t *datatype) {
	least := 0
	t.EachBlock(1, func(offset, length int) {
		if offset < least {
			refuse(abi.ErrIO, "the displacements of a view must ascend from 0, and in a file that may be written must not overlap")
		}
		if least = offset; f.mode&abi.ModeReadOnly == 0 {
			least += length
		}
	})
}

func mpiFileSetView(f *file, displacement aint, etype, filetype *datatype, representation string, _ *info) {
	if displacement == abi.DisplacementCurrent && f.mode&abi.ModeSequential != 0 {
		check(f.comm.Barrier(forever))
		displacement = mpiFileGetByteOffset(f, mpiFileGetPositionShared(f))
	}
	f.mustAscend(etype)
	f.mustAscend(filetype)
	f.view = newView(displacement, etype, filetype, representation)
	f.position.Store(0)
	f.setShared(0)
}

func mpiFileGetView(f *file, displacement *int, etype, filetype *abi.Handle, representation address) {
	*displacement, *etype, *filetype = f.view.displacement, f.view.etype.handOut(), f.view.filetype.handOut()
	putString(representation, f.view.representation, abi.MaxDatarep)
}

func mpiFileGetByteOffset(f *file, offset aint) aint {
	if at := f.view.extents(product(mustBePosition(offset), f.view.unit), 1); at != nil {
		return at[0].Offset
	}
	return f.view.displacement
}

//mpi:also File_get_type_extent_c
func mpiFileGetTypeExtent(f *file, t *datatype) aint {
	if f.view.representation == external32 && t.IsRun(2) {
		return t.ExternalSize()
	}
	return t.Extent()
}
