// Package boot says what a rank needs of whatever has started its job. The packages below it
// provide that over PMI-1, over PMIx, and from a coordinator in rank 0.
package boot

import "io"

// Launcher is a rank's connection to its job. Any goroutine may call it.
type Launcher interface {
	Rank() int
	Size() int
	// Hosts returns a host number for each rank, or nil if that is unknown.
	Hosts() []int
	// LauncherPID returns the local process whose descendants are the host's ranks, or 0.
	LauncherPID() int

	// Put publishes a value under a key that no other rank uses.
	Put(key string, value []byte) error
	// Barrier returns once every rank has called it.
	Barrier() error
	// Get returns what a rank has Put before the last Barrier.
	Get(owner int, key string) ([]byte, error)
	// Prefetch hints that each key is about to be asked for.
	Prefetch(keys []string)

	// OpenOOB returns the channel to the job's monitor, or nil if there is none of this version.
	OpenOOB(version int) (io.ReadWriteCloser, error)
	// KeepGoing reports, after OpenOOB, that the job starts even without rank 0. All ranks may then Put one key.
	KeepGoing() bool

	// Abort asks for the job to be ended. If it returns, the caller exits.
	Abort(code int)
	// Finalize says that this rank has ended in good order, and disconnects.
	Finalize() error
}
