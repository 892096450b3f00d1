//go:build ucx && cgo && linux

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

// hostID is equal where abstract sockets reach. Without /proc no two ranks count as neighbours.
func hostID() uint64 {
	var network unix.Stat_t
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil || unix.Stat("/proc/self/ns/net", &network) != nil {
		return rand.Uint64()
	}
	sum := fnv.New64a()
	sum.Write(le.AppendUint64(boot, network.Ino))
	return sum.Sum64()
}

// populate faults pages in. Where the kernel cannot, registering does it.
func populate(data []byte) { _ = unix.Madvise(data, unix.MADV_POPULATE_WRITE) }
