//go:build !linux

package pmi

import (
	"errors"
	"fmt"
	"os"
)

// Pair fails: ranks run as processes only on Linux.
func Pair() (server, rank *os.File, err error) { return nil, nil, needLinux() }

func inherit(int) (socket *os.File, peer int, err error) { return nil, 0, needLinux() }

func needLinux() error {
	return fmt.Errorf("%w: ranks run as processes only on Linux", errors.ErrUnsupported)
}

func writeWith(*os.File, string, *os.File) error { return errors.ErrUnsupported }
