package comm

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"reflect"
	"syscall"

	"github.com/rankwire/rankwire/internal/rank/coll"
	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/internal/rank/reduce"
	"github.com/rankwire/rankwire/pml"
)

// Report is an error on its way to other ranks: its text, and what errors.Is finds in it.
type Report struct {
	Text   string
	Causes uint32 // a bit for each of commonCauses
	Errno  syscall.Errno
}

func commonCauses() []error {
	return []error{
		context.Canceled, context.DeadlineExceeded,
		pml.ErrInvalid, pml.ErrPeerLost, pml.ErrRevoked, pml.ErrTruncate, pml.ErrTypeMismatch,
		io.EOF, io.ErrUnexpectedEOF, fs.ErrNotExist, fs.ErrExist, fs.ErrPermission, fs.ErrClosed, errors.ErrUnsupported,
	}
}

// ReportOf is for an error that is not nil.
func ReportOf(err error) Report {
	r := Report{Text: err.Error()}
	r.Errno, _ = errors.AsType[syscall.Errno](err)
	for i, cause := range commonCauses() {
		if errors.Is(err, cause) {
			r.Causes |= 1 << i
		}
	}
	return r
}

func (r Report) Error() string { return r.Text }

func (r Report) Unwrap() (causes []error) {
	for i, cause := range commonCauses() {
		if r.Causes&(1<<i) != 0 {
			causes = append(causes, cause)
		}
	}
	if r.Errno != 0 {
		causes = append(causes, r.Errno)
	}
	return causes
}

// FirstError returns the error of the lowest rank that has one: there as it is, and elsewhere as a Report.
// An error of the collective itself comes first.
func (c *Comm) FirstError(ctx context.Context, name string, own error) error {
	first, err := c.FirstReport(ctx, name, own)
	if err != nil {
		return err
	}
	return first
}

// FirstReport is FirstError with the two kinds of error apart.
func (c *Comm) FirstReport(ctx context.Context, name string, own error) (first, err error) {
	lowest := c.Group.Size()
	if own != nil {
		lowest = c.Rank
	}
	buf := AppendCounts(nil, lowest)
	k := Collective{Shape: Shape{Allreduce, element.Counts(), pml.ProcNull, len(buf)}, Name: name, Op: coll.Builtin(reduce.Min, reflect.Int64), Dst: buf, Src: buf}
	if err := c.Run(ctx, &k); err != nil {
		return nil, err
	}
	if lowest = ReadCounts(buf)[0]; lowest == c.Group.Size() {
		return nil, nil
	}
	k = Collective{Shape: Shape{Element: element.Bytes(), Root: lowest}, Name: name}
	if c.Rank == lowest {
		r := ReportOf(own)
		k.Src = append(le.AppendUint32(le.AppendUint32(nil, r.Causes), uint32(r.Errno)), r.Text...)
	}
	data, err := c.Bcastv(ctx, &k)
	if err != nil || c.Rank == lowest {
		return own, err
	}
	return Report{string(data[8:]), le.Uint32(data), syscall.Errno(le.Uint32(data[4:]))}, nil
}
