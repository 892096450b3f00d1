//go:build !linux || portable

package file

import (
	"errors"
	"io/fs"
	"os"
)

func createUnnamed(string, fs.FileMode) (*os.File, string) { return nil, "" }
func openUnnamed(_, _ string) *os.File                     { return nil }
func link(*os.File, string) error                          { return errors.ErrUnsupported }
func keepOwner(*os.File, fs.FileInfo)                      {}
func allocate(*os.File, span)                              {}
