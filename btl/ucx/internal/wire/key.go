package wire

// The sizes of what a key, and each of its pieces, add to UCX's keys.
const (
	KeyHead   = 8
	PieceHead = 10
)

// Piece is a stretch of a peer's region that one registration opens.
type Piece struct {
	Length uint64
	Key    []byte
}

// StartKey appends the head of a key, for a region at that address.
func StartKey(key []byte, start uint64) []byte { return le.AppendUint64(key, start) }

// AppendPiece extends a key.
func AppendPiece(key []byte, p Piece) []byte {
	return append(le.AppendUint16(le.AppendUint64(key, p.Length), uint16(len(p.Key))), p.Key...)
}

// ParseKey appends a key's pieces to pieces. It also returns where they start, and their total length.
func ParseKey(key []byte, pieces []Piece) (_ []Piece, start, length uint64, err error) {
	if len(key) < KeyHead {
		return nil, 0, 0, ErrMalformed
	}
	start = le.Uint64(key)
	for rest := key[KeyHead:]; len(rest) > 0; {
		if len(rest) < PieceHead {
			return nil, 0, 0, ErrMalformed
		}
		n, end := le.Uint64(rest), PieceHead+int(le.Uint16(rest[8:]))
		if end == PieceHead || end > len(rest) || start+length+n < start+length {
			return nil, 0, 0, ErrMalformed
		}
		pieces, length, rest = append(pieces, Piece{n, rest[PieceHead:end]}), length+n, rest[end:]
	}
	return pieces, start, length, nil
}
