//go:build linux && cgo

package main

/*
#include <pthread.h>
#include <stdio.h>
#define FROM_GO
#include "libmpi.h"
extern char **environ;
*/
import "C"

import (
	"os"
	"strings"
	"unsafe"

	"github.com/rankwire/rankwire/internal/rank/reduce"
)

type host struct{}

// Begin takes C's environment, since Go's is a copy from when the library was loaded.
func (host) Begin() {
	C.before_init()
	current := map[string]string{}
	for entry := C.environ; entry != nil && *entry != nil; entry = (**C.char)(unsafe.Add(unsafe.Pointer(entry), unsafe.Sizeof(entry))) {
		name, value, _ := strings.Cut(C.GoString(*entry), "=")
		current[name] = value
	}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if _, kept := current[name]; !kept {
			_ = os.Unsetenv(name) // these fail only for a name that no program can ask for
		}
	}
	for name, value := range current {
		if old, found := os.LookupEnv(name); !found || old != value {
			_ = os.Setenv(name, value)
		}
	}
}

func (host) Running()            { C.after_init() }
func (host) Finalized()          { C.after_finalize() }
func (host) Thread() uintptr     { return uintptr(C.pthread_self()) }
func (host) Flush()              { C.fflush(C.stdout) }
func (host) Free(memory uintptr) { C.release(C.uintptr_t(memory)) }
func (host) Unweighted() uintptr { return uintptr(C.unweighted()) }

func (host) Malloc(size, alignment int) uintptr {
	return uintptr(C.allocate(C.size_t(size), C.size_t(alignment)))
}

func (host) Invoke(function uintptr, a [6]uintptr) int32 {
	return int32(C.invoke(C.uintptr_t(function), C.uintptr_t(a[0]), C.uintptr_t(a[1]), C.uintptr_t(a[2]), C.uintptr_t(a[3]), C.uintptr_t(a[4]), C.uintptr_t(a[5])))
}

func chars(b []byte) *C.char { return (*C.char)(unsafe.Pointer(unsafe.SliceData(b))) }

func (host) CombineLongDoubles(op reduce.Op, isComplex bool, dst, a, b []byte) {
	which := [...]C.int{reduce.Sum: C.OP_SUM, reduce.Prod: C.OP_PROD, reduce.Min: C.OP_MIN, reduce.Max: C.OP_MAX}[op]
	C.combine_long_doubles(which, C.bool(isComplex), chars(dst), chars(a), chars(b), C.size_t(len(dst)))
}

func (host) CompareLongDoubles(a, b []byte) int {
	return int(C.compare_long_doubles(chars(a), chars(b)))
}
