package file

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/pml"
)

// draft is a file that has yet to take its name. Where it can, it has no name at all until
// then, so that nothing is left even if every rank is killed.
type draft struct {
	target    string // absolute, and with no symbolic link
	temporary string // beside the target
	unnamed   bool
	written   bool        // by this rank
	self      fs.FileInfo // once it is durable
}

// Create starts an empty file, which takes the name when Close succeeds.
func Create(ctx context.Context, parent *comm.Comm, name string) (*File, error) {
	return start(ctx, parent, func(f *File) error {
		target, old, err := resolve(name)
		if _, _, err := f.Begin(ctx, fmt.Sprintf("Create of %q", name), 0, f.unseen(err)); err != nil {
			return err
		}
		f.draft = &draft{target: target}
		mode := fs.FileMode(0o666)
		if old != nil {
			mode = 0o600 // until it gets the old one's
		}
		if err := f.tryUnnamed(ctx, mode); err != nil || f.draft.unnamed {
			return err
		}
		return f.createNamed(ctx, mode)
	})
}

// resolve follows symbolic links, even to a file that is not there yet, for which old is nil.
func resolve(name string) (target string, old fs.FileInfo, err error) {
	const mostLinks = 40
	if name == "" {
		return "", nil, comm.Invalid("the name is empty")
	}
	from, err := os.Getwd()
	for range mostLinks {
		if !filepath.IsAbs(name) {
			if err != nil {
				return "", nil, err
			}
			name = from + string(filepath.Separator) + name // Join would drop a link before ".."
		}
		folder, base := filepath.Split(name)
		if from, err = filepath.EvalSymlinks(folder); err != nil {
			return "", nil, err
		}
		target = filepath.Join(from, base)
		switch old, err = os.Lstat(target); {
		case errors.Is(err, fs.ErrNotExist):
			return target, nil, nil
		case err != nil:
			return "", nil, err
		case old.Mode()&fs.ModeSymlink == 0:
			return target, old, checkRegular(target, old)
		}
		if name, err = os.Readlink(target); err != nil {
			return "", nil, err
		}
	}
	return "", nil, comm.Invalid("%s leads through more than %d symbolic links", target, mostLinks)
}

// tryUnnamed chooses the temporary name, and makes a file without it if all ranks can reach that.
func (f *File) tryUnnamed(ctx context.Context, mode fs.FileMode) error {
	d, folder := f.draft, filepath.Dir(f.draft.target)
	k := comm.Collective{Name: callName, Shape: comm.Shape{Element: element.Bytes()}}
	if f.c.Rank == 0 {
		var address string
		if hosts := f.c.Group.Hosts; slices.Min(hosts) == slices.Max(hosts) {
			f.os, address = createUnnamed(folder, mode)
		}
		k.Src = []byte(rand.Text() + " " + address)
	}
	offer, err := f.c.Bcastv(ctx, &k)
	if err != nil {
		return f.agree(ctx, err)
	}
	random, address, _ := strings.Cut(string(offer), " ")
	if d.temporary = filepath.Join(folder, ".rankwire-"+random); f.c.Rank > 0 {
		f.os = openUnnamed(folder, address)
	}
	var unreached error
	if f.os == nil {
		unreached = errors.ErrUnsupported
	}
	unreached, err = f.firstError(ctx, unreached)
	if d.unnamed = unreached == nil; !d.unnamed && f.os != nil {
		_ = f.os.Close() // it is empty
		f.os = nil
	}
	return f.agree(ctx, err)
}

// createNamed also proves that the ranks share the folder, since the name is random.
func (f *File) createNamed(ctx context.Context, mode fs.FileMode) (err error) {
	if f.c.Rank == 0 {
		f.os, err = os.OpenFile(f.draft.temporary, os.O_RDWR|os.O_CREATE|os.O_EXCL, mode)
	}
	if err := f.verdict(ctx, err); err != nil {
		return err
	}
	if f.c.Rank > 0 {
		f.os, err = os.OpenFile(f.draft.temporary, os.O_RDWR, 0)
	}
	return f.verdict(ctx, f.unseen(err))
}

// commit makes the file durable, and then gives it its name.
func (f *File) commit(ctx context.Context) error {
	if f.failed != nil {
		return f.failed
	}
	if _, _, err := f.Begin(ctx, "Close", 0, nil); err != nil {
		return err
	}
	if err := f.verdict(ctx, f.flush()); err != nil {
		return err
	}
	// A rank whose context ended has an error, though the others may have none. So they
	// agree again, and from here on nobody gives up.
	ctx = context.Background()
	if err := f.agree(ctx, nil); err != nil {
		return err
	}
	// The file is whole, so a death no longer fails the call. If the rank that
	// renames dies, nobody knows how far it came, and the next does it again.
	for renamer := 0; ; renamer++ {
		var own error
		if renamer == f.c.Rank {
			own = f.rename()
		}
		a, handle := f.c.PML.Agree(own == nil, 0)
		switch _, err := f.c.World.Engine.Wait(ctx, handle); {
		case err != nil:
			return err
		case !a.Voted(f.c.Rank):
			return fmt.Errorf("%w: the other ranks have given this one up", pml.ErrPeerLost)
		case !a.Yes():
			first, err := f.firstError(ctx, own)
			if err != nil {
				f.c.PML.Revoke() // other ranks may be waiting for this one
			}
			return cmp.Or(first, own, err)
		case a.Voted(renamer):
			return nil
		}
	}
}

// flush is this rank's share of making the file durable.
func (f *File) flush() (err error) {
	d := f.draft
	if f.c.Rank == 0 {
		err = f.os.Truncate(int64(f.size))
		if old, missing := os.Stat(d.target); missing == nil && err == nil {
			keepOwner(f.os, old)
			err = f.os.Chmod(old.Mode())
		}
	}
	if err == nil && (d.written || f.c.Rank == 0) {
		err = f.os.Sync()
	}
	if err == nil {
		d.self, err = f.os.Stat()
	}
	if err == nil && !d.unnamed {
		err, f.os = f.os.Close(), nil
	}
	return bare(err)
}

// rename may be repeated, by any rank.
func (f *File) rename() error {
	d := f.draft
	if now, err := os.Stat(d.target); err != nil || !os.SameFile(now, d.self) {
		if d.unnamed {
			if err := link(f.os, d.temporary); err != nil && !errors.Is(err, fs.ErrExist) {
				return err
			}
		}
		if err := os.Rename(d.temporary, d.target); err != nil {
			return err
		}
	}
	// Not every system can sync a folder, and the rename cannot be taken back.
	if folder, err := os.Open(filepath.Dir(d.target)); err == nil {
		_, _ = folder.Sync(), folder.Close()
	}
	return nil
}

// bare leaves out the path of an open file, which may be one that the program never gave.
func bare(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return os.NewSyscallError(e.Op, e.Err)
	}
	return err
}
