//go:build !linux || portable

package pml

import (
	"runtime"
)

// osYield stays within the process, since Go has no portable call that yields to another.
func osYield() { runtime.Gosched() }

func contextSwitches() int64 { return 0 }

func leaveCPU() {}
