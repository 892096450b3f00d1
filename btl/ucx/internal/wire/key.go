package wire

const keyHead = 8

// Piece is a stretch of a peer's region that one registration opens.
type Piece struct {
	Length uint64
	Keys   [2][]byte // for the network and for the host. One that the peer does not use is empty
}

// StartKey appends the head of a key, for a region at that address.
func StartKey(key []byte, start uint64) []byte { return le.AppendUint64(key, start) }

// AppendPiece extends a key.
func AppendPiece(key []byte, p Piece) []byte {
	return appendSized(appendSized(le.AppendUint64(key, p.Length), p.Keys[0]), p.Keys[1])
}

// ParseKey appends a key's pieces to pieces. It also returns where they start, and their total length.
func ParseKey(key []byte, pieces []Piece) (_ []Piece, start, length uint64, err error) {
	if len(key) < keyHead {
		return nil, 0, 0, ErrMalformed
	}
	start = le.Uint64(key)
	for rest := key[keyHead:]; len(rest) > 0; {
		var p Piece
		var ok bool
		if p, rest, ok = cutPiece(rest); !ok || start+length+p.Length < start+length {
			return nil, 0, 0, ErrMalformed
		}
		pieces, length = append(pieces, p), length+p.Length
	}
	return pieces, start, length, nil
}

func cutPiece(b []byte) (p Piece, rest []byte, ok bool) {
	if len(b) < 8 {
		return p, nil, false
	}
	p.Length = le.Uint64(b)
	if p.Keys[0], rest, ok = cutSized(b[8:]); ok {
		p.Keys[1], rest, ok = cutSized(rest)
	}
	return p, rest, ok
}
