//go:build !linux

package mpitest

import "syscall"

func diesWithParent() *syscall.SysProcAttr { return nil }
