//go:build !linux

package pml

import (
	"runtime"
)

// osYield stays within the process, since that is where all ranks are.
func osYield() { runtime.Gosched() }

func contextSwitches() int64 { return 0 }

func leaveCPU() {}
