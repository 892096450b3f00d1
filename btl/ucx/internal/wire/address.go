package wire

import (
	"fmt"
	"hash/crc32"
)

const (
	addressHead = 17
	offerHead   = 17
)

// Address is what a module publishes.
type Address struct {
	Host     uint64 // equal where lifelines reach
	Instance uint64 // new each time a module opens
	Worker   []byte // the one for the network, if there is one
}

// Encode returns the address as peers get it.
func (a Address) Encode() []byte {
	return seal(append(le.AppendUint64(le.AppendUint64([]byte{version}, a.Host), a.Instance), a.Worker...))
}

// ParseAddress borrows b.
func ParseAddress(b []byte) (Address, error) {
	b, err := unseal(b, addressHead)
	if err != nil {
		return Address{}, err
	}
	return Address{Host: le.Uint64(b[1:]), Instance: le.Uint64(b[9:]), Worker: b[addressHead:]}, nil
}

// Offer is what each of two modules on a host tells the other, to make a link.
type Offer struct {
	Sender Address
	Link   uint64 // new for each link of the sender
	Domain uint64 // equal where UCX's shared memory reaches
	Worker []byte // the one for this link alone, or none to use the network
}

// Encode returns the offer as one message.
func (o Offer) Encode() []byte {
	b := le.AppendUint64(le.AppendUint64([]byte{version}, o.Link), o.Domain)
	return seal(append(appendSized(b, o.Worker), o.Sender.Encode()...))
}

// ParseOffer borrows b.
func ParseOffer(b []byte) (Offer, error) {
	b, err := unseal(b, offerHead)
	if err != nil {
		return Offer{}, err
	}
	worker, rest, ok := cutSized(b[offerHead:])
	if !ok {
		return Offer{}, ErrMalformed
	}
	sender, err := ParseAddress(rest)
	return Offer{Sender: sender, Link: le.Uint64(b[1:]), Domain: le.Uint64(b[9:]), Worker: worker}, err
}

// seal appends a checksum, because UCX reads its addresses without a length.
func seal(b []byte) []byte { return le.AppendUint32(b, crc32.ChecksumIEEE(b)) }

// unseal checks the version and the checksum, and returns at least head bytes.
func unseal(b []byte, head int) ([]byte, error) {
	if len(b) > 0 && b[0] != version {
		return nil, fmt.Errorf("the peer speaks ucx version %d and this rank %d: build all ranks with one release of Rankwire", b[0], version)
	}
	end := len(b) - crc32.Size
	if end < head || le.Uint32(b[end:]) != crc32.ChecksumIEEE(b[:end]) {
		return nil, ErrMalformed
	}
	return b[:end], nil
}
