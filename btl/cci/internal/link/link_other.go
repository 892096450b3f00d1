//go:build !linux

package link

import (
	"errors"
	"fmt"
)

// NewTCP fails, as it needs Linux.
func NewTCP(*Clock) (Network, error) {
	return nil, fmt.Errorf("the network transports need Linux: %w", errors.ErrUnsupported)
}

// NewUDP fails, as it needs Linux.
func NewUDP(clock *Clock) (Network, error) { return NewTCP(clock) }
