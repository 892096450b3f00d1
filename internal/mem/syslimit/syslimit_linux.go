//go:build !portable

package syslimit

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// MayPass reports whether err is a shortage, which ends when something else is released.
func MayPass(err error) bool {
	var errno unix.Errno
	errors.As(err, &errno)
	switch errno {
	case unix.EMFILE, unix.ENFILE, unix.ETOOMANYREFS, unix.ENOBUFS, unix.ENOMEM, unix.ENOSPC:
		return true
	}
	return false
}

// Name adds the limit and its remedy to an os.SyscallError. It returns other errors as they are.
func Name(err error) error {
	var call *os.SyscallError
	if errors.As(err, &call) {
		if remedy := remedyFor(call); remedy != "" {
			return fmt.Errorf("%w: %s", err, remedy)
		}
	}
	return err
}

func remedyFor(call *os.SyscallError) string {
	var errno unix.Errno
	switch errors.As(call, &errno); {
	case errno == unix.EMFILE:
		return fmt.Sprintf("the process may open %d files: raise that limit (ulimit -n)", OpenFiles())
	case errno == unix.ETOOMANYREFS:
		return fmt.Sprintf("this user's processes may have %d descriptors in flight: resume those that are stopped, or raise that limit (ulimit -n)", OpenFiles())
	case errno == unix.ENFILE:
		return "the host has too many open files: raise its limit (sysctl fs.file-max)"
	case errno == unix.EFBIG:
		return fmt.Sprintf("a file, and so shared memory, may have %d bytes: raise that limit (ulimit -f)", soft(unix.RLIMIT_FSIZE))
	case errno == unix.ENOSPC && call.Syscall == "epoll_ctl":
		return "this user watches too many descriptors: raise that limit (sysctl fs.epoll.max_user_watches)"
	case errno != unix.ENOMEM && errno != unix.ENOBUFS:
		return ""
	}
	if call.Syscall == "mmap" {
		if limit, reached := mappingLimit(); reached {
			return fmt.Sprintf("the process may have %d mappings: raise that limit (sysctl vm.max_map_count)", limit)
		}
		if limit := soft(unix.RLIMIT_AS); limit != unix.RLIM_INFINITY {
			return fmt.Sprintf("the process may map %d KiB: raise that limit (ulimit -v)", limit>>10)
		}
	}
	return "the host or the cgroup is out of memory: give the job more, or start fewer ranks here"
}

// OpenFiles is the process's limit on descriptors. The kernel also holds against it
// those that all the user's processes have sent, and nobody has received yet.
func OpenFiles() int { return int(min(soft(unix.RLIMIT_NOFILE), math.MaxInt32)) }

func soft(resource int) uint64 {
	limit := unix.Rlimit{Cur: unix.RLIM_INFINITY}
	_ = unix.Getrlimit(resource, &limit) // only fails for an unknown resource
	return limit.Cur
}

// mappingLimit allocates little, since at the limit the heap may be unable to grow.
func mappingLimit() (limit int, reached bool) {
	const releasedSince = 16
	text, _ := os.ReadFile("/proc/sys/vm/max_map_count") // no text is no number
	limit, err := strconv.Atoi(string(bytes.TrimSpace(text)))
	if err != nil {
		return 0, false
	}
	maps, err := os.Open("/proc/self/maps")
	if err != nil {
		return 0, false
	}
	defer maps.Close()
	mappings := 0
	for lines := bufio.NewScanner(maps); lines.Scan(); {
		mappings++
	}
	return limit, mappings+releasedSince >= limit
}
