package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/rankwire/rankwire/pml"
)

// An agreement waits for every living rank, so none may skip one that the others enter. Hence
// an agreement that fails is a file's last, on all ranks.

// callName is what --check compares. Begin does that better, and always.
const callName = "File"

// verdict returns nil on all ranks, or else an error on all: the lowest rank's, unless they are cut off.
func (f *File) verdict(ctx context.Context, own error) error {
	first, err := f.firstError(ctx, own)
	if err = f.agree(ctx, err); err != nil {
		return err
	}
	if first != nil && f.draft != nil {
		_ = f.fail(fmt.Errorf("the file is given up, since an earlier call failed: %w", first))
	}
	return first
}

func (f *File) firstError(ctx context.Context, own error) (first, err error) {
	if own != nil && f.c.Group.Size() > 1 {
		own = fmt.Errorf("rank %d: %w", f.c.Rank, own)
	}
	return f.c.FirstReport(ctx, callName, own)
}

// agree follows messages, which gave this rank err. It fails on all ranks if they did on any.
func (f *File) agree(ctx context.Context, err error) error {
	if err != nil {
		f.c.PML.Revoke() // other ranks may be waiting for this one
		_, lost := f.c.Agree(ctx, false)
		return f.fail(cmp.Or(lost, err))
	}
	all, err := f.c.Agree(ctx, true)
	return f.heed(ctx, all, err)
}

// heed takes the outcome of an agreement in which this rank said yes.
func (f *File) heed(ctx context.Context, all bool, err error) error {
	if err != nil && ctx != nil && errors.Is(err, ctx.Err()) {
		// The others may yet succeed, and go on to the next. The vote counts, though nobody waits for it.
		f.c.PML.Revoke()
		_, _ = f.c.Agree(ctx, false)
	}
	if err == nil && all {
		return nil
	}
	return f.fail(cmp.Or(err, fmt.Errorf("%w: another rank has given up", pml.ErrRevoked)))
}

// fail ends the file's use, and returns why. A draft is dropped at once, since the program may never call Close.
func (f *File) fail(why error) error {
	if f.failed = why; f.os != nil {
		_, f.os = f.os.Close(), nil // its data is of no use
	}
	if d := f.draft; d != nil && d.temporary != "" {
		_ = os.Remove(d.temporary) // by every rank, since any other may be dead
	}
	return why
}
