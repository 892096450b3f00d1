package wire

import (
	"bytes"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl"
)

type encoder interface{ Append([]byte) []byte }

// fuzzParser checks that parse inverts Append on the seeds, refuses them when cut
// or padded, and accepts nothing that Append would not have written. The encoding
// is followed by unsigned bytes that the parser skips.
func fuzzParser[T encoder](f *testing.F, parse func([]byte) (T, error), unsigned int, seeds ...T) {
	for _, seed := range seeds {
		b := append(seed.Append(nil), make([]byte, unsigned)...)
		got, err := parse(b)
		require.NoError(f, err)
		require.Equal(f, seed, got)
		for n := range b {
			_, err := parse(b[:n])
			require.Error(f, err, "cut to %d bytes", n)
		}
		_, err = parse(append(bytes.Clone(b), 0))
		require.ErrorIs(f, err, ErrMalformed)
		f.Add(b)
		f.Add(bytes.Repeat([]byte{0xff}, len(b)))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		if v, err := parse(b); err == nil {
			assert.Equal(t, b[:len(b)-unsigned], v.Append(nil))
		}
	})
}

func someTerms(payload int) Terms {
	return Terms{MaxSend: 4096, Keepalive: time.Minute, Payload: bytes.Repeat([]byte{7}, payload)}
}

func FuzzGreeting(f *testing.F) { fuzzParser(f, ParseGreeting, 0, Greeting{Nonce{1, 2}, LimitFiles}) }
func FuzzKey(f *testing.F)      { fuzzParser(f, ParseKey, 0, Key{Slot: 3, Token: [16]byte{9}}) }
func FuzzLane(f *testing.F)     { fuzzParser(f, ParseLane, 0, Lane{1, 2, 65536, 125e6}) }
func FuzzAccess(f *testing.F)   { fuzzParser(f, ParseAccess, 0, Access{Key{Slot: 1}, 1 << 40, 5}) }

func FuzzRequest(f *testing.F) {
	from, to := btl.Name{Job: 1 << 63, Rank: 2}, btl.Name{Job: 5, Rank: 1 << 20}
	fuzzParser(f, ParseRequest, len(Proof{}), Request{from, to, Nonce{3}, someTerms(1)}, Request{Terms: someTerms(MaxConnectPayload)})
}

func FuzzAnswer(f *testing.F) {
	fuzzParser(f, ParseAnswer, len(Proof{}), Answer{true, someTerms(24)}, Answer{false, someTerms(MaxConnectPayload)})
}

func FuzzOpen(f *testing.F) {
	fuzzParser(f, ParseOpen, 0, Open{ID: 1, Datagram: MinDatagram, Window: 1}, Open{2, 1, 4000, MaxDatagram, 4 << 20, LimitPorts})
}

func FuzzAddress(f *testing.F) {
	fuzzParser(f, ParseAddress, 0, Address{}, Address{true, true, Place{1}, []Listener{
		{netip.MustParseAddrPort("127.0.0.1:9"), 1}, {netip.MustParseAddrPort("[fd00::1]:65535"), 70000},
	}})
}

func FuzzHeader(f *testing.F) {
	f.Add(uint8(KindMessage), uint32(0))
	f.Add(uint8(255), uint32(1<<24-1))
	f.Fuzz(func(t *testing.T, kind uint8, n uint32) {
		var b [HeaderSize]byte
		PutHeader(b[:], Kind(kind), int(n%(1<<24)))
		gotKind, gotN := ParseHeader(b[:])
		assert.Equal(t, Kind(kind), gotKind)
		assert.Equal(t, int(n%(1<<24)), gotN)
	})
}

func FuzzPacket(f *testing.F) {
	for _, p := range []Packet{
		{ID: 1, Kind: PacketData, AckNow: true, Length: 3, Seq: 2, Ack: 3, Stamp: 4, Echo: 5},
		{ID: 1, Kind: PacketAck, Length: 2 * rangeSize},
		{ID: 1, Kind: PacketClose},
		{ID: 1, Kind: PacketProbe, Length: 100, Stamp: 4},
	} {
		b := make([]byte, PacketHeaderSize+p.Length)
		p.Put(b)
		var got Packet
		_, _, err := got.Parse(b)
		require.NoError(f, err)
		require.Equal(f, p, got)
		f.Add(b[:len(b)-1])
		f.Add(append(b, b...))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var p Packet
		body, rest, err := p.Parse(b)
		if err != nil {
			return
		}
		again := make([]byte, PacketHeaderSize)
		p.Put(again)
		for p.Kind == PacketAck && len(body) > 0 {
			var r Range
			r, body = NextRange(body)
			again = r.Append(again)
		}
		assert.Equal(t, b, append(append(again, body...), rest...))
	})
}

func TestAnotherVersionIsNamed(t *testing.T) {
	b := Greeting{}.Append(nil)
	b[len(magic)]++
	_, err := ParseGreeting(b[:preambleSize])
	require.ErrorIs(t, err, ErrVersion)
	assert.ErrorContains(t, err, "version 4, ours is 3")
}

func TestOversizeConnectPayloadIsMalformed(t *testing.T) {
	_, err := ParseAnswer(Sign(Answer{Terms: someTerms(MaxConnectPayload + 1)}.Append(nil), []byte("s"), KindAnswer, Nonce{}))
	assert.ErrorIs(t, err, ErrMalformed)
}

func TestProofBindsSecretKindChallengeAndBody(t *testing.T) {
	secret := []byte("the job's secret")
	signed := Sign([]byte("body"), secret, KindRequest, Nonce{1})
	assert.True(t, Verify(signed, secret, KindRequest, Nonce{1}))
	assert.NotContains(t, string(signed), string(secret))
	assert.False(t, Verify(signed, []byte("another"), KindRequest, Nonce{1}))
	assert.False(t, Verify(signed, secret, KindAnswer, Nonce{1}))
	assert.False(t, Verify(signed, secret, KindRequest, Nonce{2}))
	assert.False(t, Verify(append([]byte("B"), signed[1:]...), secret, KindRequest, Nonce{1}))
	assert.False(t, Verify(Sign(nil, nil, KindRequest, Nonce{}), nil, KindRequest, Nonce{}), "no secret proves nothing")
}
