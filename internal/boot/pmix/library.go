//go:build pmix

package pmix

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"unsafe"

	"github.com/ebitengine/purego"
)

// These follow pmix_common.h, whose layouts have not changed since version 2, on 64-bit systems.
type (
	proc struct {
		namespace [256]byte
		rank      uint32
	}
	// value is a pmix_value_t that holds a number.
	value struct {
		kind   uint16
		_      [3]uint16
		number uint32
		_      [5]uint32
	}
	// bytesValue is one that holds a pmix_byte_object_t.
	bytesValue struct {
		kind uint16
		data *byte
		size int
		_    uint64
	}
	info struct {
		key   [512]byte
		_     uint64 // flags
		value value
	}
)

const (
	kindBool, kindUint32, kindBytes = 1, 14, 27

	scopeGlobal = 3
	wildcard    = 1<<32 - 2
)

func flag(key string) *info {
	i := &info{value: value{kind: kindBool, number: 1}}
	copy(i.key[:], key)
	return i
}

// library has the functions of libpmix, which any thread may call.
type library struct {
	init     func(self *proc, infos *info, n int) int32
	finalize func(infos *info, n int) int32
	abort    func(code int32, message string, procs *proc, n int) int32
	put      func(scope uint8, key string, v *bytesValue) int32
	commit   func() int32
	fence    func(procs *proc, nProcs int, infos *info, n int) int32
	get      func(owner *proc, key string, infos *info, n int, v **value) int32
	describe func(status int32) string
	free     func(unsafe.Pointer)
}

// load prefers the launcher's own copy, which is sure to speak its protocol.
func load(path string) (*library, error) {
	path = cmp.Or(path, ancestorsLibrary(), "libpmix.so.2")
	handle, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_GLOBAL) // its plugins need its symbols
	if err != nil {
		return nil, fmt.Errorf("cannot load libpmix: %w: set RANKWIRE_PMIX_LIBRARY to its path", err)
	}
	l := new(library)
	for name, field := range map[string]any{
		"PMIx_Init": &l.init, "PMIx_Finalize": &l.finalize, "PMIx_Abort": &l.abort, "PMIx_Put": &l.put, "PMIx_Commit": &l.commit,
		"PMIx_Fence": &l.fence, "PMIx_Get": &l.get, "PMIx_Error_string": &l.describe, "free": &l.free,
	} {
		address, err := purego.Dlsym(handle, name)
		if err != nil {
			return nil, fmt.Errorf("%s is not libpmix, since it lacks %s: set RANKWIRE_PMIX_LIBRARY to its path", path, name)
		}
		purego.RegisterFunc(field, address)
	}
	return l, nil
}

// ancestorsLibrary returns the libpmix that the nearest ancestor has mapped, or "".
func ancestorsLibrary() string {
	library, parent := regexp.MustCompile(`(?m) (/.*/libpmix\.so[.0-9]*)$`), regexp.MustCompile(`PPid:\s*([0-9]+)`)
	for pid := fmt.Sprint(os.Getppid()); ; {
		maps, _ := os.ReadFile("/proc/" + pid + "/maps")
		if found := library.FindSubmatch(maps); found != nil {
			if _, err := os.Stat(string(found[1])); err == nil { // a container may lack it
				return string(found[1])
			}
		}
		status, _ := os.ReadFile("/proc/" + pid + "/status")
		found := parent.FindSubmatch(status)
		if found == nil {
			return ""
		}
		pid = string(found[1])
	}
}

func (l *library) check(call string, status int32) error {
	if status == 0 {
		return nil
	}
	return fmt.Errorf("%s: %s", call, l.describe(status))
}
