//go:build !portable

package file

import (
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// createUnnamed returns a file in a folder but without a name, and an address for
// openUnnamed. It returns neither if the file system or /proc does not allow that.
func createUnnamed(folder string, mode fs.FileMode) (*os.File, string) {
	f, err := os.OpenFile(folder, os.O_RDWR|unix.O_TMPFILE, mode)
	if err != nil {
		return nil, ""
	}
	path := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), f.Fd())
	seen, errSeen := os.Stat(path)
	if own, err := f.Stat(); err != nil || errSeen != nil || !os.SameFile(own, seen) {
		_ = f.Close() // it is empty
		return nil, ""
	}
	return f, path + " " + identity(folder) + identity(path)
}

// openUnnamed returns nil unless this process sees the same folder, and the same file at the address.
func openUnnamed(folder, address string) *os.File {
	path, identities, _ := strings.Cut(address, " ")
	if identity(folder)+identity(path) != identities {
		return nil
	}
	f, _ := os.OpenFile(path, os.O_RDWR, 0) // the caller falls back on a named file
	return f
}

func identity(path string) string {
	var s unix.Stat_t
	if unix.Stat(path, &s) != nil {
		return ""
	}
	return fmt.Sprintf("%d:%d;", s.Dev, s.Ino)
}

// link gives an unnamed file a name.
func link(f *os.File, name string) error {
	path := fmt.Sprintf("/proc/self/fd/%d", f.Fd())
	return os.NewSyscallError("linkat", unix.Linkat(unix.AT_FDCWD, path, unix.AT_FDCWD, name, unix.AT_SYMLINK_FOLLOW))
}

// keepOwner gives f the group and the owner of another file, as far as this user may.
func keepOwner(f *os.File, old fs.FileInfo) {
	if s, ok := old.Sys().(*syscall.Stat_t); ok {
		_, _ = f.Chown(-1, int(s.Gid)), f.Chown(int(s.Uid), -1)
	}
}

// allocate is only a hint: the writes report a full disk.
func allocate(f *os.File, s span) {
	_ = unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, int64(s.start), int64(s.size()))
}
