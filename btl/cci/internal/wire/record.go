package wire

import "encoding/binary"

// Kind says what a record is. Both transports carry a stream of records.
type Kind uint8

// The first four kinds make up the handshake, and keep their numbers in every version.
const (
	KindGreeting  Kind = iota + 1 // Greeting
	KindRequest                   // Request
	KindAnswer                    // Answer
	KindRefusal                   // one Refusal byte
	KindMessage                   // the user's bytes
	KindRead                      // Access
	KindWrite                     // Access, whose bytes follow as KindWriteData
	KindReadData                  // the next bytes of the oldest unfinished operation
	KindWriteData                 // the next bytes of the latest write
	KindDone                      // empty: the oldest unfinished operation succeeded
	KindDenied                    // empty: it named no region, or left its bounds
	KindKeepalive                 // empty
	KindGoodbye                   // empty, and the last record
)

// HeaderSize is the size of a record's header: a kind, and 24 bits of length.
const HeaderSize = 4

// PutHeader writes the header of a record with n bytes of body.
func PutHeader(b []byte, kind Kind, n int) {
	binary.LittleEndian.PutUint32(b, uint32(kind)|uint32(n)<<8)
}

// ParseHeader reads the first HeaderSize bytes of b.
func ParseHeader(b []byte) (kind Kind, n int) {
	v := binary.LittleEndian.Uint32(b)
	return Kind(v), int(v >> 8)
}

// Sizes of an encoded Key and Access.
const (
	KeySize    = 4 + 16
	AccessSize = KeySize + 16
)

// Key opens a registered region.
type Key struct {
	Slot  uint32
	Token [16]byte // random
}

// Append encodes k.
func (k Key) Append(b []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(b, k.Slot), k.Token[:]...)
}

func (r *reader) key() Key { return Key{Slot: r.u32(), Token: [16]byte(r.bytes(16))} }

// ParseKey is the inverse of Key.Append.
func ParseKey(b []byte) (Key, error) {
	r := reader{rest: b}
	k := r.key()
	return k, r.finish()
}

// Access names the bytes that a read or a write is to touch.
type Access struct {
	Key            Key
	Offset, Length int64
}

// Append encodes a.
func (a Access) Append(b []byte) []byte {
	b = binary.LittleEndian.AppendUint64(a.Key.Append(b), uint64(a.Offset))
	return binary.LittleEndian.AppendUint64(b, uint64(a.Length))
}

// ParseAccess is the inverse of Access.Append.
func ParseAccess(b []byte) (Access, error) {
	r := reader{rest: b}
	a := Access{Key: r.key(), Offset: r.i63(), Length: r.i63()}
	return a, r.finish()
}
