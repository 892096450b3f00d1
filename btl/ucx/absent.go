//go:build !ucx || !cgo || !linux || portable

package ucx

import (
	"errors"
	"fmt"

	"github.com/rankwire/rankwire/btl"
)

// HasDevice is false in a program that was built without UCX.
func HasDevice() bool { return false }

// Open fails, and says how to get the module.
func Open(btl.Config, Options) (btl.Module, error) {
	return nil, fmt.Errorf("this program was built without UCX: on Linux, install its headers "+
		"(Debian: libucx-dev) and build with CGO_ENABLED=1 and -tags ucx, without portable: %w", errors.ErrUnsupported)
}
