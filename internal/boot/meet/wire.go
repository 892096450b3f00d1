// Package meet makes the first contact between two jobs. Over one TCP connection
// their roots prove that they share a secret, and introduce their sides.
//
//	listener                     dialler
//	  challenge ───────────────▶
//	  ◀───────────────────────── challenge, signed hello
//	  signed verdict ──────────▶
//	  ◀───────────────────────── signed confirmation
//	  signed seal ─────────────▶
//
// A dialler that is slow to confirm, while another waits, is told to wait for a later verdict.
// Each signature covers both challenges, so none can be replayed. The dialler
// signs first, so a stranger who calls gets nothing from which to guess the secret.
package meet

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// The magic and the version start a challenge in every version.
const (
	magic   = "RWJN"
	version = 2
)

const (
	nonceSize = 16
	// maxBody bounds what a stranger can make a listener hold.
	maxBody = 64 << 10
)

// Errors of a meeting.
var (
	ErrSecret    = errors.New("the two jobs were given different secrets")
	ErrVersion   = errors.New("the jobs were built with different versions of Rankwire")
	errMalformed = errors.New("the other side is not a Rankwire job")
)

// kind says what a signed record is.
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

// newChallenge returns a challenge as it is sent.
func newChallenge() []byte {
	var nonce [nonceSize]byte
	rand.Read(nonce[:])
	return append(append([]byte(magic), version), nonce[:]...)
}

func readChallenge(r io.Reader) ([]byte, error) {
	b := make([]byte, len(magic)+1+nonceSize)
	preamble, nonce := b[:len(magic)+1], b[len(magic)+1:]
	switch _, err := io.ReadFull(r, preamble); {
	case err != nil:
		return nil, err
	case string(preamble[:len(magic)]) != magic:
		return nil, errMalformed
	case preamble[len(magic)] != version:
		return nil, fmt.Errorf("%w: the other's joining protocol is version %d, ours is %d", ErrVersion, preamble[len(magic)], version)
	}
	_, err := io.ReadFull(r, nonce)
	return b, err
}

// signer writes and reads the records of one connection. A record is a kind,
// 24 bits of length, a body and a signature.
type signer struct {
	secret     string
	challenges []byte // the listener's, then the dialler's
}

const headerSize = 4

func (s signer) sign(record []byte) []byte {
	mac := hmac.New(sha256.New, []byte(s.secret))
	mac.Write(s.challenges)
	mac.Write(record)
	return mac.Sum(nil)
}

func (s signer) record(k kind, body []byte) []byte {
	b := append(binary.LittleEndian.AppendUint32(nil, uint32(k)|uint32(len(body))<<8), body...)
	return append(b, s.sign(b)...)
}

// read returns the next record, which must be of one of the wanted kinds.
func (s signer) read(r io.Reader, wanted ...kind) (kind, []byte, error) {
	b := make([]byte, headerSize)
	if _, err := io.ReadFull(r, b); err != nil {
		return 0, nil, err
	}
	k, n := kind(b[0]), int(binary.LittleEndian.Uint32(b)>>8)
	if n > maxBody || !slices.Contains(wanted, k) {
		return 0, nil, errMalformed
	}
	b = append(b, make([]byte, n+sha256.Size)...)
	if _, err := io.ReadFull(r, b[headerSize:]); err != nil {
		return 0, nil, err
	}
	if !hmac.Equal(s.sign(b[:headerSize+n]), b[headerSize+n:]) {
		return 0, nil, ErrSecret
	}
	return k, b[headerSize : headerSize+n], nil
}

// id is random, and the same on both sides. It does not depend on the secret, of
// which it would otherwise allow guesses.
func (s signer) id() uint64 {
	sum := sha256.Sum256(s.challenges)
	return binary.LittleEndian.Uint64(sum[:])
}
