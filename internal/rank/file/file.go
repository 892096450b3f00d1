// Package file has files that all the ranks of a communicator write or read together, without
// types: a rank names extents of the file, and the bytes that belong there.
//
// Every call is a collective that ends in an agreement, so all ranks get the same verdict. A rank
// with an error of its own therefore stays in step with the others until then. A context may be nil.
package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"math"
	"os"

	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/pml"
)

// File is one rank's side of a file. It is for one goroutine at a time.
type File struct {
	c        *comm.Comm // a duplicate of the one that it was made on
	os       *os.File
	draft    *draft // nil unless it is being written
	updating bool   // it is written in place
	size     int    // the same on all ranks
	chunk    int
	buffers  [3][]byte
	// failed ends the file's use: calls return it, and send nothing.
	failed error
}

func start(ctx context.Context, parent *comm.Comm, setUp func(*File) error) (*File, error) {
	c, err := parent.Dup(ctx)
	all, unsure := parent.Agree(ctx, err == nil)
	if err != nil {
		return nil, cmp.Or(unsure, err)
	}
	c.PML.Follow(parent.PML)
	f := &File{c: c, chunk: chunkSize}
	if err = f.heed(ctx, all, unsure); err == nil {
		err = setUp(f)
	}
	if err != nil {
		f.release(err)
		return nil, err
	}
	return f, nil
}

// Open opens a file for reading.
func Open(ctx context.Context, parent *comm.Comm, name string) (*File, error) {
	return start(ctx, parent, func(f *File) error {
		info, err := os.Stat(name) // first, since opening a pipe would block
		if err == nil {
			err = checkRegular(name, info)
		}
		if err == nil {
			f.os, err = os.Open(name)
		}
		if err == nil {
			info, err = f.os.Stat()
		}
		if _, _, err := f.Begin(ctx, fmt.Sprintf("Open of %q", name), 0, f.unseen(err)); err != nil {
			return err
		}
		f.size = int(info.Size())
		_, _, err = f.Begin(ctx, fmt.Sprintf("a file of %d bytes from %v (%s)", f.size, info.ModTime().UTC(), mustShare), 0, nil)
		return err
	})
}

// Over is for a file that each rank has opened itself, for reading and perhaps for writing in place.
// It sends nothing. Both c and the file stay the caller's, so it is not closed.
func Over(c *comm.Comm, opened *os.File) *File {
	return &File{c: c, os: opened, updating: true, size: math.MaxInt, chunk: chunkSize}
}

// Reserve makes a file at least so long, and asks for its blocks.
func Reserve(f *os.File, size int) error {
	stat, err := f.Stat()
	if allocate(f, span{0, size}); err != nil || stat.Size() >= int64(size) {
		return err
	}
	return f.Truncate(int64(size))
}

const mustShare = "all ranks must share the file system"

// unseen explains a name that this rank does not find. The error is heard only if rank 0 has none.
func (f *File) unseen(err error) error {
	if f.c.Rank > 0 && errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w, though rank 0 finds what it looks for: %s, and pass the same name", err, mustShare)
	}
	return err
}

func checkRegular(name string, info fs.FileInfo) error {
	if info.Mode().IsRegular() {
		return nil
	}
	return comm.Invalid("%s is not a regular file", name)
}

// Size is the file's length.
func (f *File) Size() int { return f.size }

// Extend makes a file that is being written at least so long, with zeros. It sends
// nothing, and all ranks pass the same.
func (f *File) Extend(size int) { f.size = max(f.size, size) }

// Begin starts a call of the program's. It fails if some rank passes a refusal, or other terms than
// rank 0. It returns the sums of the lower ranks' bytes, and of all.
func (f *File) Begin(ctx context.Context, terms string, bytes int, refusal error) (before, total int, err error) {
	if f.failed != nil {
		return 0, 0, f.failed
	}
	hash := fnv.New64a()
	fmt.Fprint(hash, wireVersion, terms)
	if refusal != nil {
		bytes = -1
	}
	data, err := f.c.Allgather(ctx, callName, comm.AppendCounts(nil, int(hash.Sum64()), bytes))
	if err != nil {
		return 0, 0, f.agree(ctx, err)
	}
	all, refused := comm.ReadCounts(data), false
	for rank := range f.c.Group.Size() {
		if rank == f.c.Rank {
			before = total
		}
		total, refused = total+all[2*rank+1], refused || all[2*rank+1] < 0
	}
	if !refused && all[2*f.c.Rank] != all[0] {
		refusal = fmt.Errorf("%w: unlike rank 0, it has %s", pml.ErrDisagree, terms)
	}
	return before, total, f.verdict(ctx, refusal)
}

// Close frees f. A file that is being written first takes its name, unless a call has failed.
func (f *File) Close(ctx context.Context) (err error) {
	if f.draft != nil {
		err = f.commit(ctx)
	} else {
		_, _, err = f.Begin(ctx, "Close", 0, nil)
	}
	f.release(err)
	return err
}

// release ignores errors, since the ranks have their verdict.
func (f *File) release(verdict error) {
	if verdict != nil {
		_ = f.fail(verdict)
	} else if f.os != nil {
		_ = f.os.Close()
	}
	_ = f.c.Close()
	*f = File{failed: fs.ErrClosed, c: f.c}
}
