package binding

import (
	"cmp"
	"errors"
	"io/fs"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/internal/rank/comm"
	core "github.com/rankwire/rankwire/internal/rank/file"
	"github.com/rankwire/rankwire/internal/rank/reduce"
	"github.com/rankwire/rankwire/internal/rank/rma"
)

// file is written in place, unlike one of package mpiio.
type file struct {
	os       *os.File
	core     *core.File
	comm     *comm.Comm  // a duplicate
	shared   *rma.Window // rank 0's part is the shared pointer, and its lock makes accesses atomic
	path     string
	mode     int
	view     fileView
	position atomic.Int64 // in etypes
	atomic   bool
	written  atomic.Bool // since the last sync
	split    *abi.Status // of the split collective that has begun
	object
}

var files = table[file]{null: abi.FileNull, class: abi.ErrFile}

func checkIO(err error) {
	if err != nil {
		panic(failureOf(err, abi.ErrIO))
	}
}

func mpiFileOpen(c *communicator, name string, mode int, hints *info, h *address) {
	*h = 0
	f := &file{mode: mode, view: byteView()}
	f.handler = noFile.errhandler()
	defer func() {
		if failed := recover(); failed != nil {
			if failed, ours := failed.(*failure); ours {
				failed.owner = &noFile
			}
			panic(failed)
		}
	}()
	modes := comm.ReadCounts(must(c.mustBeIntra().core.Allgather(forever, "FileOpen", comm.AppendCounts(nil, mode))))
	switch readOnly := mode&abi.ModeReadOnly != 0; {
	case slices.Min(modes) != slices.Max(modes):
		refuse(abi.ErrNotSame, "their modes are %v", modes)
	case bits.OnesCount(uint(mode&(abi.ModeReadOnly|abi.ModeWriteOnly|abi.ModeReadWrite))) != 1:
		refuse(abi.ErrAmode, "it needs just one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR")
	case readOnly && mode&(abi.ModeCreate|abi.ModeExclusive) != 0, mode&abi.ModeReadWrite != 0 && mode&abi.ModeSequential != 0:
		refuse(abi.ErrAmode, "the parts of %d exclude each other", mode)
	}
	f.open(c.core, name, hints)
	f.comm = must(c.core.Dup(forever))
	f.core, f.shared = core.Over(f.comm, f.os), must(rma.NewMixed(f.comm, "FileOpen", &rma.Mixed{Kernel: windowKernel, Size: 8}))
	if mode&abi.ModeAppend != 0 {
		f.position.Store(int64(mpiFileGetSize(f)))
		f.setShared(mpiFileGetPosition(f))
	}
	f.handle = files.add(f)
	*h = address(f.handle)
}

// open lets rank 0 create the file before the others look for it.
func (f *file) open(c *comm.Comm, name string, hints *info) {
	f.hints.entries = []entry{{"filename", name}, {"file_perm", "0666"}}
	f.hints.update(hints)
	text, _ := f.hints.get("file_perm")
	permissions, err := strconv.ParseUint(text, 8, 9)
	if err == nil {
		f.path, err = filepath.Abs(name)
	}
	flags := os.O_RDWR // collective buffering may read what it writes
	if f.mode&abi.ModeReadOnly != 0 {
		flags = os.O_RDONLY
	}
	if c.Rank == 0 && err == nil {
		creation := os.O_CREATE*flag(f.mode&abi.ModeCreate != 0) | os.O_EXCL*flag(f.mode&abi.ModeExclusive != 0)
		f.os, err = os.OpenFile(name, flags|creation, fs.FileMode(permissions))
	}
	if err = c.FirstError(forever, "FileOpen", err); err == nil {
		if c.Rank != 0 {
			f.os, err = os.OpenFile(name, flags, 0)
		}
		err = c.FirstError(forever, "FileOpen", err)
	}
	if err != nil && f.os != nil {
		_ = f.os.Close() // nothing was written
	}
	checkIO(err)
}

func mpiFileClose(h *address) {
	f := files.get(abi.Handle(*h))
	err := errors.Join(f.sync(), f.os.Close(), f.shared.Close(forever))
	if f.mode&abi.ModeDeleteOnClose != 0 && f.comm.Rank == 0 {
		err = errors.Join(err, os.Remove(f.path))
	}
	err = cmp.Or(f.comm.FirstError(forever, "FileClose", err), f.comm.Close())
	*h = 0
	if files.remove(new(f.handle)); err != nil {
		failed := failureOf(err, abi.ErrIO)
		failed.owner = &f.object
		panic(failed)
	}
}

func mpiFileDelete(name string, _ *info) { checkIO(os.Remove(name)) }

func (f *file) sync() error {
	if !f.written.Swap(false) {
		return nil
	}
	return f.os.Sync()
}

func mpiFileSync(f *file) { checkIO(f.sync()) }

func mpiFileGetSize(f *file) aint {
	stat, err := f.os.Stat()
	checkIO(err)
	return int(stat.Size())
}

// onRankZero is a collective in which that rank acts once all have come.
func (f *file) onRankZero(name string, do func() error) {
	err := f.comm.Barrier(forever)
	if f.comm.Rank == 0 && err == nil {
		err = do()
	}
	checkIO(f.comm.FirstError(forever, name, err))
}

func (f *file) mustAllow(d direction) {
	if d == writing && f.mode&abi.ModeReadOnly != 0 {
		refuse(abi.ErrReadOnly, "%s is open only for reading", f.path)
	}
	if d == reading && f.mode&abi.ModeWriteOnly != 0 {
		refuse(abi.ErrAccess, "%s is open only for writing", f.path)
	}
}

func mpiFileSetSize(f *file, size aint) {
	f.mustAllow(writing)
	f.onRankZero("FileSetSize", func() error { return f.os.Truncate(int64(size)) })
}

func mpiFilePreallocate(f *file, size aint) {
	f.mustAllow(writing)
	f.onRankZero("FilePreallocate", func() error { return core.Reserve(f.os, size) })
}

func mpiFileGetAmode(f *file) int        { return f.mode }
func mpiFileGetGroup(f *file) abi.Handle { return group(f.comm.Group.Members).register() }
func mpiFileGetAtomicity(f *file) bool   { return f.atomic }

func mpiFileSetAtomicity(f *file, atomic bool) {
	f.atomic = atomic
	check(f.comm.Barrier(forever))
}

// moveShared applies an op to the shared pointer, and returns its old value.
func (f *file) moveShared(o reduce.Op, operand int) int {
	old := make([]byte, 8)
	check(f.shared.Update(old, comm.AppendCounts(nil, operand), len(old), 0, 0, datatypes.get(abi.Offset).unit.kind, o))
	return comm.ReadCounts(old)[0]
}

func (f *file) setShared(position int) {
	f.onRankZero("FileSeekShared", func() error {
		f.moveShared(reduce.Replace, position)
		return nil
	})
}

func mpiFileGetPosition(f *file) aint       { return int(f.position.Load()) }
func mpiFileGetPositionShared(f *file) aint { return f.moveShared(reduce.Sum, 0) }

func (f *file) seek(current, offset, whence int) int {
	switch whence {
	case abi.SeekSet:
	case abi.SeekCur:
		offset += current
	case abi.SeekEnd:
		offset += (f.view.before(mpiFileGetSize(f)) + f.view.unit - 1) / f.view.unit
	default:
		refuse(abi.ErrArg, "whence is %d", whence)
	}
	return mustBePosition(offset)
}

func mustBePosition(offset int) int {
	if offset < 0 {
		refuse(abi.ErrArg, "the offset %d lies before the view", offset)
	}
	return offset
}

func mpiFileSeek(f *file, offset aint, whence int) {
	f.position.Store(int64(f.seek(mpiFileGetPosition(f), offset, whence)))
}

func mpiFileSeekShared(f *file, offset aint, whence int) {
	check(f.comm.Barrier(forever))
	f.setShared(f.seek(mpiFileGetPositionShared(f), offset, whence))
}
