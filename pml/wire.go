package pml

import (
	"encoding/binary"
	"math"

	"github.com/rankwire/rankwire/btl"
)

// Every frame starts with a head: a kind byte and a 24-bit sequence number. Frames are
// numbered per peer, and are put back in that order. Little-endian. The unused bytes
// align payloads alike, since a copy from a ring is slower if its loads straddle lines.
//
//	eager    head, type:4 context:8 source:4 tag:4, payload
//	long     as eager, with size:8 and 24 unused bytes before the first part of the payload
//	more     head, 20 unused bytes, the next part of a long eager message
//	RTS      as eager, with size:6 module:2 sender:8 and an RDMA key for a payload
//	data     head, 0:4 receiver:8 offset:8, payload
//	control  head, flag:2 module:2 sender:8 receiver:8 offset:8 length:8, RDMA key

// wireVersion is the flag of a hello, which stays in that place in every version.
const wireVersion = 2

type kind uint8

const (
	kindHello kind = iota + 1 // control: length is the sender's first credit
	kindEager
	kindLong
	kindMore
	kindRTS
	kindTimedRTS // one that may be withdrawn
	kindData
	kindCTS        // control: move this range, by Put if there is a key
	kindFIN        // control: the receiver needs nothing more of the sender's buffer
	kindPutFIN     // control: length bytes were Put
	kindCancel     // control: drop the RTS if it is unmatched
	kindWithdraw   // control: drop the RTS, whose send has ended
	kindReject     // control: the RTS numbered length was dropped, for the reason in flag, and offset is the cause
	kindMatch      // control: confirm the RTS numbered length, for the attempt in offset
	kindUnmatch    // control: that RTS is unmatched again
	kindConfirm    // control: the RTS will not be withdrawn, during the attempt in offset
	kindCredit     // control: length bytes are returned
	kindBorrow     // control: a send needs length bytes of credit
	kindLoan       // control: length more bytes of credit, or none
	kindRecall     // control: give up length bytes of credit
	kindRefund     // control: length bytes are given up
	kindRevoke     // control: offset is the communicator, length the cause, and flag as in relay.go
	kindRelayed    // control: all beyond the sender know of that revocation
	kindNotRelayed // control: the sender no longer has that communicator
	kindAgree      // control: see statement.go
	kindBye        // control: the program has closed its world
	kindAck        // control: length frames have come
	kindGrant      // control: length more messages, whose size has offset bits, may be eager
)

// ctsLast is the flag of a CTS that no other follows.
const ctsLast = 1

// Why an RTS was rejected.
const (
	rejectCancelled = iota
	rejectRevoked
	rejectWorldClosed
	rejectCommClosed
)

const (
	headSize    = 4
	eagerSize   = 24
	longSize    = 56
	rtsSize     = 40
	dataSize    = 24
	controlSize = 40

	seqMask = 1<<24 - 1
	// maxMessage is what the size in an RTS can hold.
	maxMessage = 1<<48 - 1
)

var le = binary.LittleEndian

// headerSize returns how long a frame of kind k is at least.
func (k kind) headerSize() int {
	switch {
	case k == kindEager || k == kindMore || k == kindData:
		return eagerSize
	case k == kindLong:
		return longSize
	case k >= kindHello && k <= kindGrant:
		return controlSize
	}
	return math.MaxInt
}

func (k key) packed() uint64 { return uint64(uint32(k.source)) | uint64(k.tag)<<32 }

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

// flags has the peer handle c even while its program computes, unless c only ends
// something, which can wait until the program looks.
func (c *control) flags() btl.Flags {
	if c.kind == kindCredit || c.kind == kindAck || c.kind == kindGrant || c.kind == kindFIN || c.kind == kindPutFIN {
		return 0
	}
	return btl.Urgent
}
