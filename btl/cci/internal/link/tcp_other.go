//go:build !unix

package link

import (
	"errors"
	"fmt"
)

// NewTCP fails, as it needs Unix.
func NewTCP(*Clock) (Network, error) {
	return nil, fmt.Errorf("it needs Linux or macOS: %w", errors.ErrUnsupported)
}
