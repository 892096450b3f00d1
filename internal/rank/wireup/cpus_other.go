//go:build !linux || portable

package wireup

import "math"

type runQueue struct{}

func (*runQueue) running() int { return math.MaxInt }

func cpusOf(int) int { return 0 }

func cpuQuota() float64 { return math.Inf(1) }
