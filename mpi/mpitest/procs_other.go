//go:build !linux || portable

package mpitest

import "syscall"

func diesWithParent() *syscall.SysProcAttr { return nil }
