package link

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

// LimitOf returns the limit of the system that kept a socket from being made or watched, or 0.
func LimitOf(err error) (limit wire.Limit) {
	var errno syscall.Errno
	if errors.As(err, &limit) || !errors.As(err, &errno) {
		return limit
	}
	switch errno {
	case syscall.EMFILE:
		return wire.LimitDescriptors
	case syscall.ENFILE:
		return wire.LimitFiles
	case syscall.ENOMEM, syscall.ENOBUFS:
		return wire.LimitMemory
	case syscall.ENOSPC:
		return wire.LimitWatches
	case syscall.EADDRINUSE: // the kernel picks every port
		return wire.LimitPorts
	}
	return 0
}

// WithRemedy adds to an error the limit that caused it, unless there is none or it says so already.
func WithRemedy(err error) error {
	if limit := LimitOf(err); limit != 0 && !errors.Is(err, limit) {
		return fmt.Errorf("%w: %w", err, limit)
	}
	return err
}
