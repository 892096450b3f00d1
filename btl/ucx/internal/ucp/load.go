//go:build ucx && cgo && linux && !portable

package ucp

// #cgo LDFLAGS: -ldl
// #include <stdlib.h>
// #include "shim.h"
import "C"

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// required holds what a Go program cannot do without.
func required() map[string]string {
	return map[string]string{
		// Loading UCX installs signal handlers in place of Go's.
		"UCX_HANDLE_ERRORS": "",
		"UCX_ERROR_SIGNALS": "",
		"UCX_DEBUG_SIGNO":   "0",
		// Its caches learn of unmapped pages from hooks in libc, which Go does not call.
		"UCX_MEM_EVENTS":     "no",
		"UCX_MEMTYPE_CACHE":  "n",
		"UCX_RCACHE_ENABLE":  "n",
		"UCX_IB_REG_METHODS": "direct",
		"UCX_KNEM_RCACHE":    "n",
	}
}

// preferred holds defaults, which the user's own values replace.
func preferred() map[string]string {
	return map[string]string{
		// Endpoints that report failures get shared memory and single copies only with these.
		"UCX_MM_ERROR_HANDLING":     "y",
		"UCX_CMA_MEMORY_INVALIDATE": "y",
		// A queue in shared memory has one writer, and each neighbour has one. See MAX_LENT too.
		"UCX_MM_FIFO_SIZE":         "64",
		"UCX_MM_RX_BUFS_GROW":      "128",
		"UCX_KEEPALIVE_INTERVAL":   "1s",
		"UCX_USE_MT_MUTEX":         "y", // a registration holds the lock too long to spin on
		"UCX_LOG_FILE":             "stderr",
		"UCX_WARN_UNUSED_ENV_VARS": "n", // each release knows only some of these names
	}
}

// configure edits C's environment, which child processes of a Go program do not
// inherit. Only the first call writes, so no later one races with UCX's reading.
func configure() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	C.rw_lock_environment()
	defer C.rw_unlock_environment()
	for name, value := range required() {
		setenv(name, value, true)
	}
	for name, value := range preferred() {
		setenv(name, value, false)
	}
}

func setenv(name, value string, replace bool) {
	cName, cValue := C.CString(name), C.CString(value)
	defer C.free(unsafe.Pointer(cName))
	defer C.free(unsafe.Pointer(cValue))
	if old := C.getenv(cName); old == nil || replace && C.GoString(old) != value {
		C.setenv(cName, cValue, 1)
	}
}

// Open loads the library, by default the one that the dynamic linker finds, and starts it.
func Open(library string) (*Library, error) {
	configure()
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	path := C.CString(cmp.Or(library, "libucp.so.0"))
	defer C.free(unsafe.Pointer(path))
	var why [1024]C.char
	l := &Library{c: C.rw_load(path, C.int(epoll), &why[0], C.size_t(len(why))), epoll: epoll}
	if l.c == nil {
		unix.Close(epoll)
		return nil, fmt.Errorf("cannot load UCX (%s): install UCX 1.13 or later (Debian: libucx0), "+
			"or set RANKWIRE_UCX_LIBRARY to the path of its libucp.so.0", C.GoString(&why[0]))
	}
	if err := l.start(); err != nil {
		err = fmt.Errorf("UCX %s does not start: %w", C.GoString(C.rw_version(l.c)), err)
		l.Close()
		return nil, err
	}
	return l, nil
}
