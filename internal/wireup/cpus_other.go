//go:build !linux

package wireup

import "math"

func runningTasks() int { return math.MaxInt }

func cpusOf(int) int { return 0 }
