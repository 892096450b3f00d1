//go:build !linux || portable

package shm

import (
	"errors"
	"fmt"

	"github.com/rankwire/rankwire/btl"
)

// Open fails: the module needs Linux.
func Open(btl.Config, Options) (btl.Module, error) {
	return nil, fmt.Errorf("shm needs Linux, and a build without -tags portable: %w", errors.ErrUnsupported)
}
