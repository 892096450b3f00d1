package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
)

// The pattern differs for each sender, message and position, so a stale, repeated
// or misplaced byte shows.

const patternStep = 0x9e3779b97f4a7c15

func patternStart(sender int, message uint64) uint64 {
	return (message<<20 + uint64(sender)) * 0xbf58476d1ce4e5b9
}

func fill(buf []byte, sender int, message uint64) { fillFrom(buf, patternStart(sender, message)) }

// fillFrom returns the state that continues the pattern.
func fillFrom(buf []byte, state uint64) uint64 {
	for ; len(buf) >= 8; buf = buf[8:] {
		state += patternStep
		binary.LittleEndian.PutUint64(buf, state^state>>32)
	}
	for i := range buf {
		buf[i] = byte((state + patternStep) >> (56 - 8*i))
	}
	return state
}

func check(got []byte, size, sender int, message uint64) error {
	if len(got) != size {
		return fmt.Errorf("message %d from rank %d has %d bytes, not %d", message, sender, len(got), size)
	}
	var chunk [4096]byte
	state := patternStart(sender, message)
	for at := 0; at < size; at += len(chunk) {
		want := chunk[:min(len(chunk), size-at)]
		state = fillFrom(want, state)
		if bytes.Equal(got[at:][:len(want)], want) {
			continue
		}
		for i := range want {
			if got[at+i] != want[i] {
				return fmt.Errorf("message %d from rank %d: byte %d of %d is %#02x, not %#02x", message, sender, at+i, size, got[at+i], want[i])
			}
		}
	}
	return nil
}
