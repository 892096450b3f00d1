//go:build !linux

package wireup

import "math"

type census struct{}

func (*census) running() int { return math.MaxInt }

func cpusOf(int) int { return 0 }
