package binding

import (
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"syscall"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/pml"
)

// failure is why a call ends early.
type failure struct {
	class abi.Class
	text  string
	code  int32   // if a function of the program has returned it
	owner *object // whose handler it goes to, if no argument says
}

func refuse(class abi.Class, format string, args ...any) {
	panic(&failure{class: class, text: fmt.Sprintf(format, args...)})
}

func check(err error) {
	if err != nil {
		panic(failureOf(err, abi.ErrOther))
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// checkCode takes what a function of the program has returned.
func checkCode(code int32) {
	if code != 0 {
		panic(&failure{code: code})
	}
}

var causes = []struct {
	err   error
	class abi.Class
}{
	{pml.ErrTruncate, abi.ErrTruncate}, {pml.ErrTypeMismatch, abi.ErrType}, {pml.ErrDisagree, abi.ErrNotSame},
	{pml.ErrPeerLost, abi.ErrProcAborted}, {pml.ErrInvalid, abi.ErrArg},
	{fs.ErrNotExist, abi.ErrNoSuchFile}, {fs.ErrExist, abi.ErrFileExists}, {fs.ErrPermission, abi.ErrAccess},
	{syscall.ENOSPC, abi.ErrNoSpace}, {syscall.EDQUOT, abi.ErrQuota}, {syscall.EROFS, abi.ErrReadOnly},
	{syscall.ENAMETOOLONG, abi.ErrBadFile}, {syscall.EISDIR, abi.ErrBadFile}, {syscall.ENOTDIR, abi.ErrBadFile},
	{syscall.ENOMEM, abi.ErrNoMem},
}

func failureOf(err error, otherwise abi.Class) *failure {
	f := &failure{class: otherwise, text: explain(err)}
	for _, cause := range causes {
		if errors.Is(err, cause.err) {
			f.class = cause.class
			break
		}
	}
	return f
}

// explain adds the peer, the tag and the sizes to an error of the engine.
func explain(err error) string {
	f, ok := errors.AsType[*pml.Failure](err)
	if !ok || f.Source < 0 {
		return err.Error()
	}
	switch own := element.Signature(f.Own); {
	case f.Kind == pml.Sending:
		return fmt.Sprintf("%d bytes to rank %d with tag %d: %v", f.Stored, f.Source, f.Tag, err)
	case f.Kind != pml.Receiving && (errors.Is(err, pml.ErrInvalid) || errors.Is(err, pml.ErrTruncate) || errors.Is(err, pml.ErrTypeMismatch)):
		return fmt.Sprintf("rank %d differs in the collective, the length, the type, the root or the op", f.Source)
	case f.Kind != pml.Receiving:
		return fmt.Sprintf("with rank %d: %v", f.Source, err)
	case errors.Is(err, pml.ErrTruncate):
		return fmt.Sprintf("%d bytes came from rank %d with tag %d for a buffer of %d", f.Size, f.Source, f.Tag, f.Stored)
	case errors.Is(err, pml.ErrTypeMismatch):
		return fmt.Sprintf("%d bytes of %v came from rank %d with tag %d for a buffer of %v", f.Size, element.Signature(f.Type), f.Source, f.Tag, own)
	}
	return fmt.Sprintf("from rank %d with tag %d: %v", f.Source, f.Tag, err)
}

// A code is a class and a serial number. The texts of the latest are kept.
var codes = struct {
	sync.Mutex
	serial int32
	latest [128]describedCode
	added  []describedCode // from LastCode+1 on. Here the code is the class
	last   int32           // the attribute MPI_LASTUSEDCODE
}{last: abi.LastCode}

type describedCode struct {
	code int32
	text string
}

const classMask = 1<<abi.ClassBits - 1

func (f *failure) codeIn(call string) int32 {
	if f.code != 0 {
		return f.code
	}
	if f.class == abi.ErrInStatus && f.text == "" {
		return int32(f.class)
	}
	codes.Lock()
	defer codes.Unlock()
	codes.serial = codes.serial%(abi.LastCode>>abi.ClassBits) + 1
	code := codes.serial<<abi.ClassBits | int32(f.class)
	codes.latest[int(codes.serial)%len(codes.latest)] = describedCode{code, fmt.Sprintf("%s: %v: %s", call, f.class, f.text)}
	return code
}

// describe returns the class and the text of a code.
func describe(code int) (class int, text string) {
	codes.Lock()
	defer codes.Unlock()
	switch i := code - abi.LastCode - 1; {
	case code < 0 || i >= len(codes.added):
		return int(abi.ErrUnknown), fmt.Sprintf("%v %d", abi.ErrUnknown, code)
	case i >= 0:
		return int(codes.added[i].code), codes.added[i].text
	}
	if kept := codes.latest[code>>abi.ClassBits%len(codes.latest)]; code != 0 && int(kept.code) == code {
		return code & classMask, kept.text
	}
	return code & classMask, abi.Class(code & classMask).String()
}

//mpi:anytime
func mpiErrorClass(code int) int {
	class, _ := describe(code)
	return class
}

//mpi:anytime
func mpiErrorString(code int, text address) (length int) {
	_, s := describe(code)
	return putString(text, s, abi.MaxErrorString)
}

func mpiAddErrorClass() int { return mpiAddErrorCode(0) }

func mpiAddErrorCode(class int) int {
	codes.Lock()
	defer codes.Unlock()
	if codes.last++; class == 0 {
		class = int(codes.last)
	}
	codes.added = append(codes.added, describedCode{code: int32(class)})
	return int(codes.last)
}

func mpiAddErrorString(code int, text string) {
	codes.Lock()
	defer codes.Unlock()
	if code <= abi.LastCode || code > int(codes.last) {
		refuse(abi.ErrArg, "the program has not added the code %d", code)
	}
	codes.added[code-abi.LastCode-1].text = text
}
