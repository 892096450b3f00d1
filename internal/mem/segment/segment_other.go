//go:build !linux || portable

package segment

import "errors"

// New returns heap memory, which no other process can map. The allocator aligns
// a block of this size for any element.
func New(size int) (Segment, Ref, error) {
	if err := checkRoom(size); err != nil {
		return Segment{}, Ref{}, err
	}
	return Segment{Data: make([]byte, size, max(size, 64)), FD: -1}, Ref{}, nil
}

// Release leaves the memory to the collector.
func Release(Segment) error { return nil }

// Leave is Release.
func Leave(Segment) error { return nil }

// Attach needs Linux.
func Attach(Ref) ([]byte, error) { return nil, errors.ErrUnsupported }

// Alias returns the same memory.
func Alias(s Segment) ([]byte, error) { return s.Data, nil }

// Blank leaves the memory as it is.
func Blank([]byte) error { return nil }

// Detach undoes Attach or Alias.
func Detach([]byte) error { return nil }
