//go:build !linux

package segment

import (
	"errors"

	"github.com/rankwire/rankwire/btl"
)

// New returns heap memory, since all ranks are in this process. The allocator aligns
// a block of this size for any element.
func New(size int) (btl.Segment, Ref, error) {
	return btl.Segment{Data: make([]byte, size, max(size, 64)), FD: -1}, Ref{}, nil
}

// Release leaves the memory to the collector.
func Release(btl.Segment) error { return nil }

// Leave is Release.
func Leave(btl.Segment) error { return nil }

// Attach needs Linux.
func Attach(Ref) ([]byte, error) { return nil, errors.ErrUnsupported }

// Detach undoes Attach.
func Detach([]byte) error { return nil }
