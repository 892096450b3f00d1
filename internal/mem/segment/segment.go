// Package segment makes memory outside the Go heap, which other ranks of the host can map.
// It has no name in any file system, so it goes with the last process that uses it.
package segment

// Segment is a shared mapping of the whole file FD. It converts to a btl.Segment.
type Segment struct {
	Data []byte
	FD   int
}

// Ref is how another process finds a segment. It is plain data.
type Ref struct {
	PID, FD int32
	Inode   uint64
	Size    int64
}
