//go:build !linux

package wireup

func cpusOf(int) int { return 0 }
