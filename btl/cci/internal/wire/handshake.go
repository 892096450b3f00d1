package wire

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/rankwire/rankwire/btl"
)

const (
	// MaxConnectPayload bounds the payload of a request, and of its answer.
	MaxConnectPayload = 1024
	// MaxHandshake bounds the body of a record from a peer that has proved nothing.
	MaxHandshake = 2048
)

// Nonce is a random number that is used once.
type Nonce [16]byte

// Greeting is the listener's first record: the challenge that a request must sign.
type Greeting struct {
	Nonce Nonce
	Limit Limit // what keeps the listener from going on
}

// Append encodes g.
func (g Greeting) Append(b []byte) []byte {
	return append(append(appendPreamble(b), g.Nonce[:]...), byte(g.Limit))
}

// Record encodes g with its header.
func (g Greeting) Record() []byte {
	b := g.Append(make([]byte, HeaderSize))
	PutHeader(b, KindGreeting, len(b)-HeaderSize)
	return b
}

// ParseGreeting is the inverse of Greeting.Append.
func ParseGreeting(b []byte) (Greeting, error) {
	r := reader{rest: b}
	r.preamble()
	g := Greeting{Nonce: Nonce(r.bytes(len(Nonce{}))), Limit: Limit(r.u8())}
	return g, r.finish()
}

// Terms are what each side brings to a connection.
type Terms struct {
	MaxSend   int
	Keepalive time.Duration
	Payload   []byte
}

func (t Terms) append(b []byte) []byte {
	b = binary.LittleEndian.AppendUint32(b, uint32(t.MaxSend))
	b = binary.LittleEndian.AppendUint64(b, uint64(t.Keepalive))
	b = binary.LittleEndian.AppendUint16(b, uint16(len(t.Payload)))
	return append(b, t.Payload...)
}

func (r *reader) terms() Terms {
	t := Terms{MaxSend: int(r.u32()), Keepalive: time.Duration(r.i63())}
	n := int(r.u16())
	r.require(t.MaxSend >= btl.MinPayload && t.Keepalive > 0 && n <= MaxConnectPayload)
	t.Payload = r.bytes(min(n, MaxConnectPayload))
	return t
}

func appendName(b []byte, n btl.Name) []byte {
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(b, n.Job), uint32(n.Rank))
}

func (r *reader) name() btl.Name { return btl.Name{Job: r.u64(), Rank: int32(r.u32())} }

// Proof shows that the sender of a record knows the secret.
type Proof [sha256.Size]byte

// prove signs a record, tied to its kind and to the other side's challenge.
func prove(secret []byte, kind Kind, challenge Nonce, signed []byte) Proof {
	mac := hmac.New(sha256.New, secret)
	mac.Write(append(appendPreamble(nil), byte(kind)))
	mac.Write(challenge[:])
	mac.Write(signed)
	return Proof(mac.Sum(nil))
}

// Sign appends the proof to an encoded Request or Answer.
func Sign(body, secret []byte, kind Kind, challenge Nonce) []byte {
	proof := prove(secret, kind, challenge, body)
	return append(body, proof[:]...)
}

// Verify reports whether Sign made body from the same secret, kind and challenge.
func Verify(body, secret []byte, kind Kind, challenge Nonce) bool {
	n := len(body) - len(Proof{})
	if n < 0 || len(secret) == 0 {
		return false
	}
	proof := prove(secret, kind, challenge, body[:n])
	return hmac.Equal(proof[:], body[n:])
}

// Request asks for a connection.
type Request struct {
	From, To btl.Name
	Nonce    Nonce // the challenge that the answer must sign
	Terms
}

// Append encodes q, ready for Sign.
func (q Request) Append(b []byte) []byte {
	b = appendName(appendName(appendPreamble(b), q.From), q.To)
	return q.append(append(b, q.Nonce[:]...))
}

// ParseRequest reads a signed request, without verifying it.
func ParseRequest(b []byte) (Request, error) {
	r := reader{rest: b}
	r.preamble()
	q := Request{From: r.name(), To: r.name(), Nonce: Nonce(r.bytes(len(Nonce{}))), Terms: r.terms()}
	r.bytes(len(Proof{}))
	return q, r.finish()
}

// Answer accepts or rejects a request whose proof was good.
type Answer struct {
	Accepted bool
	Terms
}

// Append encodes a, ready for Sign.
func (a Answer) Append(b []byte) []byte { return a.append(appendFlag(b, a.Accepted)) }

// ParseAnswer reads a signed answer, without verifying it.
func ParseAnswer(b []byte) (Answer, error) {
	r := reader{rest: b}
	a := Answer{Accepted: r.flag(), Terms: r.terms()}
	r.bytes(len(Proof{}))
	return a, r.finish()
}

// Refusal tells a dialler why its request got no answer.
type Refusal uint8

// The reasons for a refusal.
const (
	WrongRank Refusal = iota + 1
	WrongSecret
)

func (r Refusal) Error() string {
	switch r {
	case WrongRank:
		return "another rank listens there"
	case WrongSecret:
		return "the peer does not share our job's secret"
	}
	return fmt.Sprintf("refused with code %d", uint8(r))
}
