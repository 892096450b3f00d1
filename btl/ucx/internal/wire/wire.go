// Package wire holds the formats that ucx modules exchange. It needs no cgo, so
// that its parsers can be fuzzed in any build.
//
// Everything is little-endian.
//
//	address   version:1 host:8 instance:8, the UCX address, checksum:4
//	offer     version:1 link:8 domain:8 size:2, a UCX address of that size, the sender's address, checksum:4
//	packet    lane:4 sequence:4, records. The lane is the receiver's, and is not 0
//	record    length:2, a frame. Two lengths that no frame has stand for bye and its answer
//	pull      a third such length, then name:8 address:8 size:8
//	refusal   a fourth, then the name:8 of a pull
//	greeting  0:4 version:1, the rest of GreetingHead, the sender's address, proof:32
//	key       start:8, pieces
//	piece     length:8, then for the network and for the host: size:2, a UCX key of that size
package wire

import (
	"encoding/binary"
	"errors"
)

const version = 2

var le = binary.LittleEndian

// ErrMalformed is what parsers return for bytes that no module sends.
var ErrMalformed = errors.New("malformed ucx address, packet or key")

func appendSized(b, field []byte) []byte {
	return append(le.AppendUint16(b, uint16(len(field))), field...)
}

func cutSized(b []byte) (field, rest []byte, ok bool) {
	if len(b) < 2 {
		return nil, nil, false
	}
	end := 2 + int(le.Uint16(b))
	if end > len(b) {
		return nil, nil, false
	}
	return b[2:end], b[end:], true
}
