//go:build !amd64 || race

package bulk

func copyLines(dst, src []byte) { copy(dst, src) }

func bypassLines(dst, src []byte) { copy(dst, src) }
