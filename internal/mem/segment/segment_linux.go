//go:build !portable

package segment

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"github.com/rankwire/rankwire/internal/mem/syslimit"
	"golang.org/x/sys/unix"
)

// New returns size bytes of zeros, which start on a page.
func New(size int) (Segment, Ref, error) {
	// Pages are taken as they are touched, when running out would kill the process.
	var host unix.Sysinfo_t
	if unix.Sysinfo(&host) == nil {
		if total := uint64(host.Totalram+host.Totalswap) * uint64(host.Unit); uint64(size) > total { //nolint:unconvert // narrower on 32-bit systems
			return Segment{}, Ref{}, fmt.Errorf("%d bytes are more than this host's memory of %d", size, total)
		}
	}
	fd, err := Create("rankwire-segment", size)
	if err != nil {
		return Segment{}, Ref{}, syslimit.Name(err)
	}
	var stat unix.Stat_t
	s := Segment{FD: fd}
	if err = os.NewSyscallError("fstat", unix.Fstat(fd, &stat)); err == nil {
		s.Data, err = Map(fd, size)
	}
	if err != nil {
		return Segment{}, Ref{}, errors.Join(syslimit.Name(err), unix.Close(fd))
	}
	return s, Ref{int32(os.Getpid()), int32(fd), stat.Ino, int64(size)}, nil
}

// Create returns an anonymous file of zeros, whose pages are only used once touched.
// Like Map it leaves a limit unnamed, for a caller that waits it out.
func Create(name string, size int) (fd int, err error) {
	if fd, err = unix.MemfdCreate(name, unix.MFD_CLOEXEC); err != nil {
		return -1, os.NewSyscallError("memfd_create", err)
	}
	if err := unix.Ftruncate(fd, int64(size)); err != nil {
		return -1, errors.Join(fmt.Errorf("sizing a segment to %d bytes: %w", size, os.NewSyscallError("ftruncate", err)), unix.Close(fd))
	}
	return fd, nil
}

// Map maps the first size bytes of a file, until Detach.
func Map(fd, size int) ([]byte, error) {
	memory, err := unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes: %w", size, os.NewSyscallError("mmap", err))
	}
	return memory, nil
}

// Release gives the pages back, even if other processes still map them.
func Release(s Segment) error {
	return errors.Join(
		unix.Fallocate(s.FD, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, int64(len(s.Data)+os.Getpagesize())),
		Leave(s))
}

// Leave is Release for a segment that others may still use: the pages go with the last of them.
func Leave(s Segment) error { return errors.Join(unix.Munmap(s.Data), unix.Close(s.FD)) }

// Attach maps a segment of a process on this host.
func Attach(ref Ref) ([]byte, error) {
	// In another PID namespace the number names a stranger, whose files are not even opened.
	path := fmt.Sprintf("/proc/%d/fd/%d", ref.PID, ref.FD)
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil || stat.Ino != ref.Inode || stat.Size != ref.Size || stat.Nlink != 0 {
		return nil, fmt.Errorf("%s is not the segment", path)
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Map(int(file.Fd()), int(ref.Size))
}

// Alias maps a segment of this process a second time.
func Alias(s Segment) ([]byte, error) {
	memory, err := Map(s.FD, len(s.Data))
	return memory, syslimit.Name(err)
}

// Blank lets go of the segment behind an Attach or an Alias, and leaves private zeros at its addresses.
func Blank(memory []byte) error {
	const flags = unix.MAP_FIXED | unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE
	_, err := unix.MmapPtr(-1, 0, unsafe.Pointer(&memory[0]), uintptr(len(memory)), unix.PROT_READ|unix.PROT_WRITE, flags)
	return syslimit.Name(os.NewSyscallError("mmap", err))
}

// Detach undoes Attach or Alias.
func Detach(memory []byte) error { return unix.Munmap(memory) }
