// Package meet makes the first contact between two jobs. Over one TCP connection
// their roots prove that they share a secret, and introduce their sides.
//
//	listener                     dialler
//	  preamble ────────────────▶
//	  ◀───────────────────────── preamble
//	  ◀── TLS, by package psk ─▶
//	  ◀───────────────────────── hello
//	  verdict ─────────────────▶
//	  ◀───────────────────────── confirmation
//	  seal ────────────────────▶
//
// A dialler that is slow to confirm, while another waits, is told to wait for a later verdict.
// Only the preambles are in the clear. The identity that the dialler gives TLS is the meeting's id.
package meet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// The magic and the version are the preamble in every version.
const (
	magic   = "RWJN"
	version = 3
)

// maxBody bounds what the other side can make this one hold.
const maxBody = 64 << 10

// Errors of a meeting.
var (
	ErrSecret    = errors.New("the two jobs were given different secrets")
	ErrVersion   = errors.New("the jobs were built with different versions of Rankwire")
	errMalformed = errors.New("the other side is not a Rankwire job")
)

// kind says what a record is.
type kind uint8

const (
	kindHello    kind = iota + 1 // Hello
	kindAccepted                 // Hello
	kindRejected                 // the reason
	kindConfirm                  // empty
	kindSeal                     // empty
	kindLater                    // empty, in place of the seal
)

// Hello introduces one side.
type Hello struct {
	Size    int    // of its communicator
	Note    string // at most MaxText bytes
	Contact []byte // how to reach its root
	// Meeting is random, and the same on both sides. It is set in the Hello that comes.
	Meeting uint64
}

func (h Hello) encode() []byte {
	b := binary.LittleEndian.AppendUint32(nil, uint32(h.Size))
	b = binary.LittleEndian.AppendUint16(b, uint16(len(h.Note)))
	return append(append(b, h.Note...), h.Contact...)
}

func parseHello(b []byte) (Hello, error) {
	if len(b) < 6 {
		return Hello{}, errMalformed
	}
	size, n, rest := int32(binary.LittleEndian.Uint32(b)), int(binary.LittleEndian.Uint16(b[4:])), b[6:]
	if size < 1 || n > min(MaxText, len(rest)) {
		return Hello{}, errMalformed
	}
	return Hello{Size: int(size), Note: string(rest[:n]), Contact: rest[n:]}, nil
}

func preamble() []byte { return append([]byte(magic), version) }

func readPreamble(r io.Reader) error {
	b := preamble()
	switch _, err := io.ReadFull(r, b); {
	case err != nil:
		return err
	case string(b[:len(magic)]) != magic:
		return errMalformed
	case b[len(magic)] != version:
		return fmt.Errorf("%w: the other's joining protocol is version %d, ours is %d", ErrVersion, b[len(magic)], version)
	}
	return nil
}

// record encodes a kind, 24 bits of length and a body.
func record(k kind, body []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(nil, uint32(k)|uint32(len(body))<<8), body...)
}

// read returns the next record, which must be of one of the wanted kinds.
func read(r io.Reader, wanted ...kind) (kind, []byte, error) {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return 0, nil, err
	}
	k, n := kind(header[0]), int(binary.LittleEndian.Uint32(header[:])>>8)
	if n > maxBody || !slices.Contains(wanted, k) {
		return 0, nil, errMalformed
	}
	body := make([]byte, n)
	if _, err := io.ReadFull(r, body); err != nil {
		return 0, nil, err
	}
	return k, body, nil
}
