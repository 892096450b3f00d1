//go:build linux && cgo

// Command libmpi is Rankwire as a C library, which takes the place of MPICH's:
//
//	go build -buildmode=c-shared -o libmpi.so.12 ./cmd/libmpi
package main

/*
#cgo LDFLAGS: -ldl
#define FROM_GO
#include "libmpi.h"
*/
import "C"

import (
	"fmt"
	"os"
	"unsafe"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/binding"
)

func init() { binding.Attach(host{}) }

//export rankwireCall
func rankwireCall(index C.int, args *C.long) C.int {
	return C.int(binding.Call(int(index), (*binding.Args)(unsafe.Pointer(args))))
}

func main() {
	fmt.Fprintln(os.Stderr, "libmpi is a library. Build it with: go build -buildmode=c-shared -o libmpi.so.12 ./cmd/libmpi")
	os.Exit(2)
}
