package wire

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"

	"github.com/rankwire/rankwire/btl"
)

// Verdict is what a greeting says. From WrongRank on it is a refusal, and an error.
type Verdict uint8

// The verdicts.
const (
	Hello Verdict = iota
	Welcome
	WrongRank
	WrongSecret
	TooLate
)

func (v Verdict) Error() string {
	switch v {
	case WrongRank:
		return "another rank has that address"
	case WrongSecret:
		return "the two ranks do not share a secret"
	}
	return "the peer has given up the connection"
}

// GreetingHead is the part of a greeting that has a fixed size.
type GreetingHead struct {
	Lane             uint32 // 0, which tells a greeting from a packet
	Version          uint8
	Verdict          Verdict
	From, To         btl.Name
	ToInstance       uint64 // so that a proof is good for one module only
	FromLane, ToLane uint32 // a hello has no ToLane
}

// Greeting opens a lane, or refuses to.
type Greeting struct {
	GreetingHead
	Sender        Address
	signed, proof []byte
}

func prove(signed, secret []byte) []byte {
	mac := hmac.New(sha256.New, secret)
	mac.Write(signed)
	return mac.Sum(nil)
}

// Encode returns the whole greeting.
func (h GreetingHead) Encode(sender Address, secret []byte) []byte {
	h.Version = version
	b, _ := binary.Append(nil, le, h) // its size is fixed
	b = append(b, sender.Encode()...)
	return append(b, prove(b, secret)...)
}

// ParseGreeting borrows b.
func ParseGreeting(b []byte) (g Greeting, err error) {
	n, err := binary.Decode(b, le, &g.GreetingHead)
	end := len(b) - sha256.Size
	if err != nil || g.Version != version || end < n {
		return g, ErrMalformed
	}
	g.signed, g.proof = b[:end], b[end:]
	g.Sender, err = ParseAddress(b[n:end])
	return g, err
}

// ProvenBy reports whether the sender knows the secret.
func (g *Greeting) ProvenBy(secret []byte) bool {
	return len(secret) > 0 && hmac.Equal(g.proof, prove(g.signed, secret))
}
