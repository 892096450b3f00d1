package pml

import (
	"encoding/binary"
	"math"
)

// Every frame starts with a kind byte and a 24-bit sequence number. Frames are
// numbered per peer, and are put back in that order. Little-endian.
//
//	eager    head, type:4 context:8 source:4 tag:4, payload
//	long     as eager, with size:8 before the first part of the payload
//	more     head, the next part of a long eager message
//	offer    as eager, with size:6 module:2 sender:8 and an RDMA key for a payload
//	data     head, 0:4 receiver:8 offset:8, payload
//	control  head, flag:2 module:2 sender:8 receiver:8 offset:8 length:8, RDMA key

// wireVersion is the flag of a hello, which stays in that place in every version.
const wireVersion = 1

type kind uint8

const (
	kindHello kind = iota + 1 // control: length is the sender's first credit
	kindEager
	kindLong
	kindMore
	kindOffer
	kindData
	kindAsk     // control: move this range, by Put if there is a key
	kindWrote   // control: length bytes were Put
	kindRetract // control: drop the offer if it is unmatched. Offset and length hold its key
	kindDecline // control: the offer was dropped, for the reason in flag, and length is the cause
	kindCredit  // control: length bytes are returned
	kindRevoke  // control: offset is the communicator, and length the cause
	kindBye     // control: no more messages will come
	kindAck     // control: length frames have come
)

// The flags of an ask.
const (
	askLast = 1 << iota
	askBypass
)

// Why an offer was declined.
const (
	declineRetracted = iota
	declineRevoked
	declineClosed
)

const (
	headSize    = 4
	eagerSize   = 24
	longSize    = 32
	offerSize   = 40
	dataSize    = 24
	controlSize = 40

	seqMask = 1<<24 - 1
	// maxMessage is what an offer's size can hold.
	maxMessage = 1<<48 - 1
)

var le = binary.LittleEndian

// headerSize returns how long a frame of kind k is at least.
func (k kind) headerSize() int {
	switch k {
	case kindEager, kindData:
		return eagerSize
	case kindLong:
		return longSize
	case kindMore:
		return headSize
	case kindHello, kindOffer, kindAsk, kindWrote, kindRetract, kindDecline, kindCredit, kindRevoke, kindBye, kindAck:
		return controlSize
	}
	return math.MaxInt
}

func head(k kind, seq uint64) uint32 { return uint32(k) | uint32(seq)<<8 }

func putEnvelope(frame []byte, k key, typ uint32) {
	_ = frame[eagerSize-1]
	le.PutUint32(frame[4:], typ)
	le.PutUint64(frame[8:], k.context)
	le.PutUint32(frame[16:], uint32(k.source))
	le.PutUint32(frame[20:], uint32(k.tag))
}

func readKey(frame []byte) key {
	_ = frame[eagerSize-1]
	return key{le.Uint64(frame[8:]), int32(le.Uint32(frame[16:])), int32(le.Uint32(frame[20:]))}
}

func readType(frame []byte) uint32 { return le.Uint32(frame[4:8]) }

// readEnvelope leaves the size to the caller. It reports whether the key is one that can be sent.
func readEnvelope(env *envelope, frame []byte) bool {
	env.key, env.typ, env.serial = readKey(frame), readType(frame), le.Uint32(frame)>>8
	return env.key.source|env.key.tag >= 0
}

func (k key) packed() uint64 { return uint64(uint32(k.source)) | uint64(k.tag)<<32 }

func unpackKey(context, packed uint64) key { return key{context, int32(packed), int32(packed >> 32)} }

// control is a frame that steers, rather than carries, messages.
type control struct {
	kind             kind
	flag, module     uint16
	sender, receiver Handle
	offset, length   uint64
	key              []byte
}

func (c *control) put(frame []byte) {
	le.PutUint16(frame[4:], c.flag)
	le.PutUint16(frame[6:], c.module)
	le.PutUint64(frame[8:], uint64(c.sender))
	le.PutUint64(frame[16:], uint64(c.receiver))
	le.PutUint64(frame[24:], c.offset)
	le.PutUint64(frame[32:], c.length)
	copy(frame[controlSize:], c.key)
}

func readControl(frame []byte) control {
	return control{
		kind: kind(frame[0]), flag: le.Uint16(frame[4:]), module: le.Uint16(frame[6:]),
		sender: Handle(le.Uint64(frame[8:])), receiver: Handle(le.Uint64(frame[16:])),
		offset: le.Uint64(frame[24:]), length: le.Uint64(frame[32:]), key: frame[controlSize:],
	}
}

// urgent reports whether the peer should handle c even while its program computes.
// The others only end something, which can wait until the program looks.
func (c *control) urgent() bool {
	return c.kind != kindCredit && c.kind != kindAck && c.kind != kindWrote && (c.kind != kindAsk || c.length > 0)
}
