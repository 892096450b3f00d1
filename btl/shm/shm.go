// Package shm connects the ranks of one Linux host through shared memory.
//
// Two ranks share a segment with one ring each way, made when either first dials
// the other. Segments are anonymous, and travel over a Unix socket whose end also
// reports the peer's death, so nothing is left behind. RDMA is the kernel's copy
// between processes, where a probe finds that it is allowed.
package shm

// Options tune the module. The zero value gives the defaults.
type Options struct {
	// EagerLimit replaces the default: the size of the first data cache, and at least 32 KiB.
	// Only the default rises by itself, where that measures faster.
	EagerLimit int
	// NoRDMA keeps this rank from reading or writing the memory of its peers.
	NoRDMA bool
	// Bypass, unless it is nil, fixes whether large frames are written past the cache.
	// Otherwise that is measured, for each peer.
	Bypass *bool
	// LocalRanks is the number of ranks on the host. Rings shrink as it grows.
	LocalRanks int
	// Launcher is the pid of an ancestor of all the ranks. Under the Yama security
	// module, its descendants are allowed to copy from and to this process.
	Launcher int
}
