package wire

import (
	"crypto/sha256"
	"hash/crc32"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The targets also try their input with a right checksum or proof, which a fuzzer would never find.

func unsealed(b []byte) []byte { return b[:len(b)-crc32.Size] }

func FuzzAddress(f *testing.F) {
	f.Add(unsealed(Address{Host: 1, Instance: 2, Worker: []byte("worker")}.Encode()))
	f.Fuzz(func(t *testing.T, b []byte) {
		for _, b := range [][]byte{b, seal(slices.Clone(b))} {
			if a, err := ParseAddress(b); err == nil {
				assert.Equal(t, b, a.Encode())
			}
		}
	})
}

func FuzzOffer(f *testing.F) {
	f.Add(unsealed(Offer{Sender: Address{Instance: 1, Worker: []byte("shared")}, Link: 2, Domain: 3, Worker: []byte("own")}.Encode()))
	f.Fuzz(func(t *testing.T, b []byte) {
		for _, b := range [][]byte{b, seal(slices.Clone(b))} {
			if o, err := ParseOffer(b); err == nil {
				assert.Equal(t, b, o.Encode())
			}
		}
	})
}

func FuzzGreeting(f *testing.F) {
	secret := []byte("secret")
	seed := GreetingHead{Verdict: Welcome, FromLane: 7}.Encode(Address{Worker: []byte("worker")}, secret)
	f.Add(seed[:len(seed)-sha256.Size])
	f.Fuzz(func(t *testing.T, b []byte) {
		for _, b := range [][]byte{b, slices.Concat(b, prove(b, secret))} {
			if g, err := ParseGreeting(b); err == nil && g.ProvenBy(secret) {
				assert.Equal(t, b, g.Encode(g.Sender, secret))
				assert.False(t, g.ProvenBy([]byte("another")))
			}
		}
	})
}

func FuzzPacket(f *testing.F) {
	seed := make([]byte, PacketHead)
	for _, r := range []Record{5, 0, Pull, Refusal, Bye, Heard} {
		seed = append(le.AppendUint16(seed, uint16(r)), make([]byte, r.Size())...)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, b []byte) {
		lane, sequence, records, ok := ParsePacket(b)
		if !ok {
			require.Less(t, len(b), PacketHead)
			return
		}
		again := make([]byte, PacketHead)
		PutHead(again, lane, sequence)
		for {
			r, body, rest, ok := NextRecord(records)
			if !ok {
				break
			}
			require.Len(t, body, r.Size())
			require.Equal(t, len(body), cap(body), "a handler could write into the next record")
			again, records = append(le.AppendUint16(again, uint16(r)), body...), rest
		}
		assert.Equal(t, b, append(again, records...))
	})
}

func FuzzKey(f *testing.F) {
	for _, start := range []uint64{0, math.MaxUint64 - 9} {
		f.Add(AppendPiece(AppendPiece(StartKey(nil, start), Piece{9, [2][]byte{[]byte("one")}}), Piece{1 << 30, [2][]byte{[]byte("two"), []byte("three")}}))
	}
	f.Fuzz(func(t *testing.T, key []byte) {
		pieces, start, length, err := ParseKey(key, nil)
		if err != nil {
			return
		}
		again, end := StartKey(nil, start), start
		for _, p := range pieces {
			require.GreaterOrEqual(t, end+p.Length, end, "the region wraps around")
			again, end = AppendPiece(again, p), end+p.Length
		}
		assert.Equal(t, key, again)
		assert.Equal(t, start+length, end)
	})
}
