// Package wire encodes and parses all that btl/cci sends. Integers are little
// endian. A parser's result may share memory with its input.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// Version changes with any change to a format.
const Version = 3

// magic and the version start whatever a stranger sees first, in every version.
const (
	magic        = "RWCI"
	preambleSize = len(magic) + 1
)

// Errors of the parsers.
var (
	ErrMalformed = errors.New("malformed cci data")
	ErrVersion   = errors.New("the ranks were built with different versions of Rankwire")
)

func appendPreamble(b []byte) []byte { return append(append(b, magic...), Version) }

// reader takes fields off a buffer. Past its end it gives zeros, and remembers.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) require(ok bool) {
	if !ok && r.err == nil {
		r.err = ErrMalformed
	}
}

func (r *reader) bytes(n int) []byte {
	if len(r.rest) < n {
		r.require(false)
		return make([]byte, n)
	}
	b := r.rest[:n]
	r.rest = r.rest[n:]
	return b
}

func (r *reader) u8() uint8   { return r.bytes(1)[0] }
func (r *reader) u16() uint16 { return binary.LittleEndian.Uint16(r.bytes(2)) }
func (r *reader) u32() uint32 { return binary.LittleEndian.Uint32(r.bytes(4)) }
func (r *reader) u64() uint64 { return binary.LittleEndian.Uint64(r.bytes(8)) }

// i63 reads a 64-bit field that may not be negative.
func (r *reader) i63() int64 {
	v := int64(r.u64())
	r.require(v >= 0)
	return v
}

func (r *reader) flag() bool {
	v := r.u8()
	r.require(v <= 1)
	return v == 1
}

func (r *reader) preamble() {
	r.require(string(r.bytes(len(magic))) == magic)
	if v := r.u8(); r.err == nil && v != Version {
		r.err = fmt.Errorf("%w: the peer's cci wire format is version %d, ours is %d", ErrVersion, v, Version)
	}
}

// finish reports the first fault, counting bytes left over as one.
func (r *reader) finish() error {
	r.require(len(r.rest) == 0)
	return r.err
}

func appendFlag(b []byte, v bool) []byte {
	if v {
		return append(b, 1)
	}
	return append(b, 0)
}
