//go:build !linux || portable

package link

import (
	"errors"
	"fmt"
)

// NewUDP fails, as it needs Linux's calls.
func NewUDP(*Clock) (Network, error) {
	return nil, fmt.Errorf("it needs Linux, and a build without -tags portable: %w", errors.ErrUnsupported)
}
