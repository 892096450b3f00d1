//go:build ucx && cgo && linux

package ucx

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/ucx/internal/ucp"
)

// Everything is little-endian.
//
//	address   version:1 host:8 instance:8, the UCX address, checksum:4
//	packet    lane:4 sequence:4, records. The lane is the receiver's, and is not 0
//	record    length:2, a frame. Two lengths that no frame has stand for bye and its answer
//	pull      a third such length, then name:8 address:8 size:8
//	refusal   a fourth, then the name:8 of a pull
//	greeting  0:4 version:1, the rest of greetingHead, the sender's address, proof:32
//	key       start:8, pieces
//	piece     length:8 size:2, a UCX key of that size
const (
	version = 1

	addressHead = 17
	packetHead  = 8
	recordHead  = 2
	keyHead     = 8
	pieceHead   = 10

	maxPayload = ucp.BufferSize - packetHead - recordHead
	// maxAddress lets a greeting fit a packet.
	maxAddress = ucp.BufferSize - 128

	recordBye     = 0xffff
	recordHeard   = 0xfffe
	recordPull    = 0xfffd
	recordRefusal = 0xfffc
	pullSize      = 24
)

var (
	le = binary.LittleEndian

	errMalformed = errors.New("malformed ucx address, packet or key")
)

type address struct {
	host     uint64 // equal where lifelines reach
	instance uint64 // new each time a module opens
	worker   []byte
}

func (a address) encode() []byte {
	b := append(le.AppendUint64(le.AppendUint64([]byte{version}, a.host), a.instance), a.worker...)
	return le.AppendUint32(b, crc32.ChecksumIEEE(b))
}

// parseAddress insists on the checksum, because UCX reads its part without a length.
func parseAddress(b []byte) (address, error) {
	if len(b) > 0 && b[0] != version {
		return address{}, fmt.Errorf("the peer speaks ucx version %d and this rank %d: build all ranks with one release of Rankwire", b[0], version)
	}
	end := len(b) - crc32.Size
	if end <= addressHead || le.Uint32(b[end:]) != crc32.ChecksumIEEE(b[:end]) {
		return address{}, errMalformed
	}
	return address{host: le.Uint64(b[1:]), instance: le.Uint64(b[9:]), worker: b[addressHead:end]}, nil
}

// verdict is what a greeting says. From wrongRank on it is a refusal, and an error.
type verdict uint8

const (
	hello verdict = iota
	welcome
	wrongRank
	wrongSecret
	tooLate
)

func (v verdict) Error() string {
	switch v {
	case wrongRank:
		return "another rank has that address"
	case wrongSecret:
		return "the two ranks do not share a secret"
	}
	return "the peer has given up the connection"
}

type greetingHead struct {
	_                uint32
	Version          uint8
	Verdict          verdict
	From, To         btl.Name
	ToInstance       uint64 // so that a proof is good for one module only
	FromLane, ToLane uint32 // a hello has no ToLane
}

type greeting struct {
	greetingHead
	from          address
	signed, proof []byte
}

func prove(signed, secret []byte) []byte {
	mac := hmac.New(sha256.New, secret)
	mac.Write(signed)
	return mac.Sum(nil)
}

func (h greetingHead) encode(from address, secret []byte) []byte {
	h.Version = version
	b, _ := binary.Append(nil, le, h) // its size is fixed
	b = append(b, from.encode()...)
	return append(b, prove(b, secret)...)
}

func parseGreeting(b []byte) (g greeting, err error) {
	n, err := binary.Decode(b, le, &g.greetingHead)
	end := len(b) - sha256.Size
	if err != nil || g.Version != version || end < n {
		return g, errMalformed
	}
	g.signed, g.proof = b[:end], b[end:]
	g.from, err = parseAddress(b[n:end])
	return g, err
}

func (g *greeting) provenBy(secret []byte) bool {
	return len(secret) > 0 && hmac.Equal(g.proof, prove(g.signed, secret))
}

// piece is a stretch of a peer's region that one UCX key opens.
type piece struct {
	length uint64
	key    []byte
}

func appendPiece(key []byte, p piece) []byte {
	return append(le.AppendUint16(le.AppendUint64(key, p.length), uint16(len(p.key))), p.key...)
}

// parseKey appends a key's pieces to pieces. It also returns where they start, and their total length.
func parseKey(key []byte, pieces []piece) (_ []piece, start, length uint64, err error) {
	if len(key) < keyHead {
		return nil, 0, 0, errMalformed
	}
	for rest := key[keyHead:]; len(rest) > 0; {
		if len(rest) < pieceHead {
			return nil, 0, 0, errMalformed
		}
		n, end := le.Uint64(rest), pieceHead+int(le.Uint16(rest[8:]))
		if end == pieceHead || end > len(rest) || length+n < length {
			return nil, 0, 0, errMalformed
		}
		pieces, length, rest = append(pieces, piece{n, rest[pieceHead:end]}), length+n, rest[end:]
	}
	return pieces, le.Uint64(key), length, nil
}
