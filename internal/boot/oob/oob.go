// Package oob is the out-of-band channel between a rank and the monitor of its job. It carries
// what PMI cannot: news of lost ranks, and what a rank is waiting for, has found or has done.
//
// A rank makes the socket itself, and hands one end to rankrun over its PMI socket. So a
// program that does not use Rankwire never sees one, a wrapper has no second descriptor to
// keep open, and the end of the stream tells of the death of the program inside a wrapper.
package oob

import (
	"bytes"
	"encoding/gob"
)

// Version changes whenever a message does. The framing never changes, so agents can relay any version.
const Version = 1

// Kind says what a message means, and what its Data holds.
type Kind byte

// Messages to a rank.
const (
	Lost  Kind = iota + 1 // a Loss
	Query                 // nothing. An Answer follows
)

// Messages from a rank.
const (
	Stalled Kind = iota + 16 // nothing. The rank has waited for its stall time, and nothing has moved
	Answer                   // a State
	Fault                    // text: what checking has found
	Trace                    // a Timeline
	Stats                    // the Totals since the last ones
	Bye                      // nothing. A stream that ends without it tells of a death
)

// Message is one frame.
type Message struct {
	Kind Kind
	Data []byte
}

// Loss names ranks that are dead.
type Loss struct {
	Ranks  []int
	Reason string // follows the word "it"
	Job    uint64 // theirs, or 0 for the receiver's. Only jobs that spawn or are spawned hear of others
}

type payload interface {
	Loss | State | Timeline | Totals
}

// Encode returns a message that holds v.
func Encode[T payload](kind Kind, v T) Message {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(v); err != nil {
		panic(err) // the types are plain data
	}
	return Message{kind, data.Bytes()}
}

// Decode is the inverse of Encode.
func Decode[T payload](m Message) (T, error) {
	var v T
	err := gob.NewDecoder(bytes.NewReader(m.Data)).Decode(&v)
	return v, err
}
