//go:build !unix

package pmi

import (
	"errors"
	"fmt"
	"os"
)

// Pair fails: ranks run as processes only on Linux and macOS.
func Pair() (server, rank *os.File, err error) { return nil, nil, needUnix() }

func inherit(int) (socket *os.File, peer int, err error) { return nil, 0, needUnix() }

func needUnix() error {
	return fmt.Errorf("%w: ranks run as processes only on Linux and macOS", errors.ErrUnsupported)
}

func writeWith(*os.File, string, *os.File) error { return errors.ErrUnsupported }
