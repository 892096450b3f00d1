// Package mpiio lets the ranks of a communicator write and read one file together, such
// as a checkpoint. The file holds the elements' bytes and nothing else, so any number of
// ranks can read it, and so can NumPy, C and MPI-IO.
//
// Every call is a collective, and all ranks get the same verdict: nil, or an *fs.PathError
// around the error of the lowest rank that has one. The ranks must share the file system.
package mpiio

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"math"
	"reflect"
	_ "unsafe" // for go:linkname

	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/internal/rank/file"
	"github.com/rankwire/rankwire/internal/rank/view"
	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/pml"
)

// File is a file that is being written, or read, from its start to its end. It is for one
// goroutine of each rank at a time. The context of its communicator bounds all its calls.
type File struct {
	core     *file.File // nil once it is closed
	ctx      context.Context
	name     string
	writing  bool
	position int
}

// Create starts a new file. The name appears, or is replaced, only when Close succeeds.
// A symbolic link is followed, and a file that is replaced passes on its mode.
func Create(c *mpi.Comm, name string) (*File, error) {
	return (&File{name: name, writing: true}).start("Create", c, file.Create)
}

// Open opens a file for reading.
func Open(c *mpi.Comm, name string) (*File, error) {
	return (&File{name: name}).start("Open", c, file.Open)
}

//go:linkname coreOf github.com/rankwire/rankwire/mpi.coreOf
func coreOf(c *mpi.Comm) (context.Context, *comm.Comm)

func (f *File) start(call string, c *mpi.Comm, open func(context.Context, *comm.Comm, string) (*file.File, error)) (_ *File, err error) {
	if c == nil {
		return nil, f.fail(call, comm.Invalid("the communicator is nil"))
	}
	var core *comm.Comm
	f.ctx, core = coreOf(c)
	if f.core, err = open(f.ctx, core, f.name); err != nil {
		return nil, f.fail(call, err)
	}
	return f, nil
}

// Write writes the ranks' slices in rank order, at the file's position, which moves on past all of them.
func Write[T any](f *File, src []T) error { return access(f, "Write", true, mpi.Whole(src), nil) }

// Read is the reverse of Write: the lengths of the ranks' slices divide what comes next.
// A file that is too short gives io.ErrUnexpectedEOF, and nothing is read.
func Read[T any](f *File, dst []T) error { return access(f, "Read", false, mpi.Whole(dst), nil) }

// WriteBox writes this rank's box of one row-major array, whose sides are dims. The box has its first
// corner at start, and the sides size, and src has its elements in row-major order. The array starts at
// the file's position, which moves on past it. Where boxes overlap the highest rank's counts,
// and what no box covers is zero.
func WriteBox[T any](f *File, src mpi.View[T], dims, start, size []int) error {
	return access(f, "WriteBox", true, src, &box{dims, start, size})
}

// ReadBox is the reverse of WriteBox. Boxes may overlap, as they do with ghost cells. A file
// that does not hold the whole array gives io.ErrUnexpectedEOF, and nothing is read.
func ReadBox[T any](f *File, dst mpi.View[T], dims, start, size []int) error {
	return access(f, "ReadBox", false, dst, &box{dims, start, size})
}

// Close frees f. A file from Create is made durable, and then takes its name. If Close or any call
// before it has failed, or the context has ended, the file is dropped, and the name keeps what it had.
func (f *File) Close() error {
	if err := f.checkOpen(); err != nil {
		return f.fail("Close", err)
	}
	err := f.core.Close(f.ctx)
	f.core = nil
	return f.fail("Close", err)
}

// access moves a box, or else a slice.
func access[T any](f *File, call string, writing bool, v mpi.View[T], b *box) error {
	if err := f.checkOpen(); err != nil {
		return f.fail(call, err)
	}
	t := reflect.TypeFor[T]()
	e, pointer := element.Of(t)
	r := request{terms: fmt.Sprintf("%s of %v", call, e.Signature), writing: writing, box: b}
	switch {
	case pointer != nil:
		r.refusal = comm.Invalid("the element type %v holds a pointer (%v): use numbers, and arrays and structs of them", t, pointer)
	case writing && !f.writing:
		r.refusal = comm.Invalid("the file is from Open, and can only be read")
	case !writing && f.writing:
		r.refusal = comm.Invalid("the file is from Create, and can only be written")
	default:
		if r.data, r.element = view.BytesOf(view.Of[T](v)), int(t.Size()); b != nil {
			r.terms += fmt.Sprintf(", %d bytes each, with dims %v", r.element, b.dims)
			r.refusal = b.check(r.element, v.Len(), maxSize-f.position)
		}
	}
	return f.fail(call, f.run(&r))
}

// request is a call without its type.
type request struct {
	terms   string // on which all ranks must agree
	refusal error
	writing bool
	data    view.Bytes
	element int
	box     *box
}

// maxSize leaves room for rounding offsets up.
const maxSize = math.MaxInt / 2

func (f *File) run(r *request) error {
	before, total, err := f.core.Begin(f.ctx, r.terms, r.data.Size(), r.refusal)
	if err != nil {
		return err
	}
	where := file.Extent{Offset: before, Length: r.data.Size()}
	if r.box != nil {
		where, total = r.box.extent(r.element)
	}
	where.Offset += f.position
	end, move := f.position+total, f.core.Write
	if !r.writing {
		if move = f.core.Read; end > f.core.Size() {
			return fmt.Errorf("%w: %d bytes are wanted from byte %d on, and the file has %d", io.ErrUnexpectedEOF, total, f.position, f.core.Size())
		}
	}
	if err := move(f.ctx, r.data, []file.Extent{where}); err != nil {
		return err
	}
	f.position = end
	f.core.Extend(end)
	return nil
}

func (f *File) checkOpen() error {
	switch {
	case f == nil:
		return comm.Invalid("the file is nil")
	case f.core == nil:
		return fmt.Errorf("%w: %w", pml.ErrInvalid, fs.ErrClosed)
	}
	return nil
}

// fail names the call and the file in err, which may be nil.
func (f *File) fail(call string, err error) error {
	switch {
	case err == nil:
		return nil
	case f == nil:
		return &fs.PathError{Op: "mpiio." + call, Path: "<nil>", Err: err}
	}
	return &fs.PathError{Op: "mpiio." + call, Path: f.name, Err: err}
}
