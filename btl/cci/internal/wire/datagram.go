package wire

import "encoding/binary"

const (
	// PacketHeaderSize is the size of an encoded Packet, less its body.
	PacketHeaderSize = 36
	// MinDatagram is the size that every IP path must carry.
	MinDatagram = 512
	// MaxDatagram is the most that UDP over IPv4 carries.
	MaxDatagram = 65507
	// MaxRanges bounds the ranges in one acknowledgement.
	MaxRanges = 48
	rangeSize = 8
)

// Open is the datagram that asks a listener for a link, and also its reply.
type Open struct {
	ID       uint64 // random; what packets to the sender must carry
	Echo     uint64 // in a reply, the request's ID
	Port     uint16 // in a reply, where the link's own socket is; 0 in a request
	Datagram int    // the largest datagram that the sender's route carries
	Window   int    // what the sender's socket can hold, in bytes
	Limit    Limit  // in a reply, what kept the listener from making a socket. Port is then 0
}

// Append encodes o.
func (o Open) Append(b []byte) []byte {
	b = binary.LittleEndian.AppendUint64(appendPreamble(b), o.ID)
	b = binary.LittleEndian.AppendUint64(b, o.Echo)
	b = binary.LittleEndian.AppendUint16(b, o.Port)
	b = binary.LittleEndian.AppendUint16(b, uint16(o.Datagram))
	return append(binary.LittleEndian.AppendUint32(b, uint32(o.Window)), byte(o.Limit))
}

// ParseOpen is the inverse of Open.Append.
func ParseOpen(b []byte) (Open, error) {
	r := reader{rest: b}
	r.preamble()
	o := Open{ID: r.u64(), Echo: r.u64(), Port: r.u16(), Datagram: int(r.u16()), Window: int(r.u32()), Limit: Limit(r.u8())}
	r.require(o.Datagram >= MinDatagram && o.Datagram <= MaxDatagram && o.Window > 0)
	return o, r.finish()
}

// VersionNotice is a listener's reply to an Open of another version. Nothing
// replies to a notice, which is how two listeners cannot be set talking for ever.
func VersionNotice() []byte { return appendPreamble(nil) }

// PacketKind says what a packet's body is.
type PacketKind uint8

// The kinds of packet.
const (
	PacketData  PacketKind = iota + 1 // bytes of the stream, from Seq on
	PacketAck                         // the ranges received beyond Ack
	PacketClose                       // empty: the sender is gone
	PacketProbe                       // padding, to try a size, or empty (a ping). It is acknowledged at once
)

// Packet is a datagram of an open link. It states its own length, so that
// datagrams which the kernel has joined (GRO) can be told apart.
type Packet struct {
	ID     uint64 // the receiver's
	Kind   PacketKind
	AckNow bool   // the sender waits for an acknowledgement
	Length int    // of the body
	Seq    uint64 // position of the body in the stream; it wraps
	Ack    uint64 // all of the opposite stream before this has arrived
	Stamp  uint32 // counts data and probes, repeats too; it wraps. In a PacketAck, the last padded probe to arrive
	Echo   uint32 // the latest stamp that has arrived
}

// Put writes the header into the first PacketHeaderSize bytes of b.
func (p *Packet) Put(b []byte) {
	b = binary.LittleEndian.AppendUint64(b[:0:PacketHeaderSize], p.ID)
	b = appendFlag(append(b, byte(p.Kind)), p.AckNow)
	b = binary.LittleEndian.AppendUint16(b, uint16(p.Length))
	b = binary.LittleEndian.AppendUint64(b, p.Seq)
	b = binary.LittleEndian.AppendUint64(b, p.Ack)
	b = binary.LittleEndian.AppendUint32(b, p.Stamp)
	binary.LittleEndian.PutUint32(b[len(b):PacketHeaderSize], p.Echo)
}

// Parse reads the first packet of b, and returns its body and what follows it.
func (p *Packet) Parse(b []byte) (body, rest []byte, err error) {
	if len(b) < PacketHeaderSize {
		return nil, nil, ErrMalformed
	}
	le := binary.LittleEndian
	*p = Packet{
		ID: le.Uint64(b), Kind: PacketKind(b[8]), AckNow: b[9] == 1, Length: int(le.Uint16(b[10:])),
		Seq: le.Uint64(b[12:]), Ack: le.Uint64(b[20:]), Stamp: le.Uint32(b[28:]), Echo: le.Uint32(b[32:]),
	}
	ok := b[9] <= 1 && p.Length <= len(b)-PacketHeaderSize
	switch p.Kind {
	case PacketData:
		ok = ok && p.Length > 0
	case PacketAck:
		ok = ok && p.Length%rangeSize == 0 && p.Length <= MaxRanges*rangeSize
	case PacketClose:
		ok = ok && p.Length == 0
	case PacketProbe:
	default:
		ok = false
	}
	if !ok {
		return nil, nil, ErrMalformed
	}
	b = b[PacketHeaderSize:]
	return b[:p.Length], b[p.Length:], nil
}

// Range is a run of the stream that arrived early, counted from the packet's Ack.
type Range struct{ Start, End uint32 }

// Append encodes r.
func (r Range) Append(b []byte) []byte {
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(b, r.Start), r.End)
}

// NextRange takes the first range off the body of an acknowledgement, which is not empty.
func NextRange(body []byte) (Range, []byte) {
	return Range{binary.LittleEndian.Uint32(body), binary.LittleEndian.Uint32(body[4:])}, body[rangeSize:]
}
