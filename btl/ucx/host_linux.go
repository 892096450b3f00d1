//go:build ucx && cgo && linux && !portable

package ucx

import (
	"hash/fnv"
	"math/rand/v2"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// HasDevice reports whether this program has the module, and this host an RDMA
// device for it. It loads nothing.
func HasDevice() bool {
	// A container may see its host's devices in /sys and yet have none of their files.
	devices, _ := filepath.Glob("/dev/infiniband/uverbs*") // the pattern is sound
	return len(devices) > 0
}

// kernelID is equal in processes that share a kernel and these namespaces. Without /proc no two do.
func kernelID(namespaces ...string) uint64 {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	for _, name := range namespaces {
		var namespace unix.Stat_t
		if err != nil || unix.Stat("/proc/self/ns/"+name, &namespace) != nil {
			return rand.Uint64()
		}
		id = le.AppendUint64(id, namespace.Ino)
	}
	return hash(id)
}

func hash(b []byte) uint64 {
	sum := fnv.New64a()
	sum.Write(b)
	return sum.Sum64()
}

// populate faults pages in. Where the kernel cannot, registering does it.
func populate(data []byte) { _ = unix.Madvise(data, unix.MADV_POPULATE_WRITE) }
