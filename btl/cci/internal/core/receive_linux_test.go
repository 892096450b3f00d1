package core

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl/cci/internal/link"
	"github.com/rankwire/rankwire/btl/cci/internal/sendq"
	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

// deadEnd is a link that sends nothing, for a test that feeds a connection itself.
type deadEnd struct{ link.Link }

func (deadEnd) Start(*sendq.Queue, link.Receiver) {}
func (deadEnd) Trust()                            {}
func (deadEnd) Flush()                            {}
func (deadEnd) Shutdown()                         {}
func (deadEnd) Close()                            {}

func record(kind wire.Kind, body []byte) []byte {
	b := make([]byte, wire.HeaderSize)
	wire.PutHeader(b, kind, len(body))
	return append(b, body...)
}

// outcome is all that a stream of records did to a connection.
type outcome struct {
	messages [][]byte
	outcomes []error
	memory   []byte // 16 guard bytes, a region of 16, a read's buffer of 16, 16 guard bytes
	cause    error
}

// feedStream gives a connection in the given state a stream, in pieces. The key
// of its region is all zeros, and when open it has a read and a write in flight.
func feedStream(t *testing.T, s state, stream []byte, piece int) outcome {
	e, _ := idleEndpoint(0, nil)
	memory, h := make([]byte, 64), new(events)
	e.Register(memory[16:32])
	e.regions.slots.Get(0).token = [16]byte{}
	c := e.newConn(deadEnd{}, min(s, awaitAnswer), time.Minute)
	c.handler = h
	if s == open {
		c.establish(e.terms(nil))
		require.NoError(t, c.Start(RMA{Local: memory[32:48]}))
		require.NoError(t, c.Start(RMA{Write: true, Local: []byte("data")}))
	}
	for data := range slices.Chunk(stream, piece) {
		c.feed(data)
	}
	c.release(link.ErrEnded)
	e.attend()
	require.Equal(t, 1, h.closed)
	return outcome{h.messages, h.outcomes, memory, h.cause}
}

func FuzzRecords(f *testing.F) {
	access := func(kind wire.Kind, offset, length int64) []byte {
		return record(kind, wire.Access{Offset: offset, Length: length}.Append(nil))
	}
	full := bytes.Repeat([]byte{7}, 16)
	for _, records := range [][][]byte{
		{record(wire.KindMessage, full), record(wire.KindKeepalive, nil), record(wire.KindGoodbye, nil), full},
		{record(wire.KindReadData, full), record(wire.KindDone, nil), record(wire.KindDenied, nil), record(wire.KindDone, nil)},
		{record(wire.KindReadData, full), record(wire.KindReadData, full)},
		{access(wire.KindWrite, 0, 16), record(wire.KindWriteData, full), access(wire.KindRead, 8, 8)},
		{access(wire.KindWrite, 8, 16), record(wire.KindWriteData, full), access(wire.KindWrite, 8, 8), record(wire.KindWriteData, full)},
		{access(wire.KindRead, 1<<63-1, 1<<63-1), access(wire.KindRead, -1, 1)},
		{record(wire.KindMessage, make([]byte, 601))},
		{record(wire.KindGreeting, wire.Greeting{}.Append(nil)), record(wire.KindRefusal, []byte{9})},
	} {
		f.Add(slices.Concat(records...), uint8(2))
	}
	f.Fuzz(func(t *testing.T, stream []byte, piece uint8) {
		whole := feedStream(t, open, stream, len(stream)+1)
		assert.Equal(t, whole, feedStream(t, open, stream, int(piece)+1), "how the stream is cut must not matter")
		assert.Len(t, whole.outcomes, 2)
		assert.Equal(t, make([]byte, 32), slices.Concat(whole.memory[:16], whole.memory[48:]))
		for s := range open {
			unproven := feedStream(t, s, stream, int(piece)+1)
			assert.Empty(t, unproven.messages)
			assert.Equal(t, make([]byte, 64), unproven.memory)
		}
	})
}

func TestAnswerWithoutTheSecretMakesNoConnection(t *testing.T) {
	answer := wire.Answer{Accepted: true, Terms: wire.Terms{MaxSend: 600, Keepalive: time.Minute}}
	stream := record(wire.KindAnswer, wire.Sign(answer.Append(nil), []byte("a guess"), wire.KindAnswer, wire.Nonce{}))
	assert.ErrorIs(t, feedStream(t, awaitAnswer, stream, 100).cause, wire.WrongSecret)
}

func TestPeerThatAsksWithoutReadingIsDropped(t *testing.T) {
	stream := bytes.Repeat(record(wire.KindRead, wire.Access{Length: 16}.Append(nil)), maxIssued+1)
	assert.ErrorIs(t, feedStream(t, open, stream, 1000).cause, wire.ErrMalformed)
}
