package wire

// The sizes of what comes before a packet's records, and before a record's body.
const (
	PacketHead = 8
	RecordHead = 2
)

// Record is the head of a record: the length of a frame, or one of the constants.
type Record uint16

// The records that are not frames.
const (
	Refusal Record = 0xfffc + iota
	Pull
	Heard
	Bye
)

// PutHead starts a packet.
func PutHead(packet []byte, lane, sequence uint32) {
	le.PutUint32(packet, lane)
	le.PutUint32(packet[4:], sequence)
}

// ParsePacket borrows b. Lane 0 means that b is for ParseGreeting.
func ParsePacket(b []byte) (lane, sequence uint32, records []byte, ok bool) {
	if len(b) < PacketHead {
		return 0, 0, nil, false
	}
	return le.Uint32(b), le.Uint32(b[4:]), b[PacketHead:], true
}

// Size is that of the record's body.
func (r Record) Size() int {
	switch r {
	case Refusal:
		return 8
	case Pull:
		return 24
	case Heard, Bye:
		return 0
	}
	return int(r)
}

// NextRecord takes the first record off records. It fails if that is cut short.
func NextRecord(records []byte) (r Record, body, rest []byte, ok bool) {
	if len(records) < RecordHead {
		return 0, nil, nil, false
	}
	r = Record(le.Uint16(records))
	end := RecordHead + r.Size()
	if end > len(records) {
		return 0, nil, nil, false
	}
	return r, records[RecordHead:end:end], records[end:], true
}
