//go:build ucx && cgo && linux && !portable

package ucx

import (
	"bytes"
	"errors"

	"github.com/rankwire/rankwire/btl/ucx/internal/wire"
)

// maxEarly bounds the packets that wait for one which they overtook.
const maxEarly = 1 << 16

var errPeerClosed = errors.New("the peer has closed the connection")

// arrive drops packets for lanes that have ended.
func (m *module) arrive(packet []byte) {
	id, seq, records, ok := wire.ParsePacket(packet)
	if !ok {
		return
	}
	if id == 0 {
		m.greeted(packet)
		return
	}
	if m.latest == nil || m.latest.id != id {
		m.latest = m.lanes[id]
	}
	if m.latest != nil {
		m.latest.receive(seq, records)
	}
}

// receive restores the order of packets, which UCX does not promise.
func (l *lane) receive(seq uint32, records []byte) {
	switch {
	case seq == l.recvSeq && l.handler != nil:
		l.deliver(records)
		l.catchUp()
	case seq-l.recvSeq >= maxEarly:
		l.reject()
	case l.early == nil:
		l.early = map[uint32][]byte{seq: bytes.Clone(records)}
	default:
		l.early[seq] = bytes.Clone(records)
	}
}

func (l *lane) catchUp() {
	for len(l.early) > 0 {
		records, ok := l.early[l.recvSeq]
		if !ok {
			return
		}
		delete(l.early, l.recvSeq)
		l.deliver(records)
	}
}

func (l *lane) deliver(records []byte) {
	l.recvSeq++
	for len(records) > 0 {
		r, body, rest, ok := wire.NextRecord(records)
		records = rest
		switch {
		case !ok, r == wire.Heard && !l.saidBye:
			l.reject()
			return
		case r == wire.Pull:
			l.onPull(le.Uint64(body), le.Uint64(body[8:]), le.Uint64(body[16:]))
		case r == wire.Refusal:
			l.m.refused(le.Uint64(body))
		case r == wire.Bye:
			l.gotBye = true
			l.leave(errPeerClosed)
			l.signal(wire.Heard)
		case r == wire.Heard:
			l.wasHeard = true
		case !l.deaf:
			l.handler.Frame(body)
		}
	}
	if l.gotBye && l.wasHeard {
		l.retire(l.err)
	}
}

// reject gives the peer up: frames after a damaged packet would come with a gap.
func (l *lane) reject() {
	l.deaf = true
	l.link.fail(wire.ErrMalformed)
}
