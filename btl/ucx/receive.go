//go:build ucx && cgo && linux

package ucx

import (
	"bytes"
	"errors"
)

// maxEarly bounds the packets that wait for one which they overtook.
const maxEarly = 1 << 16

var errPeerClosed = errors.New("the peer has closed the connection")

// arrive drops packets for lanes that have ended.
func (m *module) arrive(packet []byte) {
	if len(packet) < packetHead {
		return
	}
	id := le.Uint32(packet)
	if id == 0 {
		m.greeted(packet)
		return
	}
	if m.latest == nil || m.latest.id != id {
		m.latest = m.lanes[id]
	}
	if m.latest != nil {
		m.latest.receive(le.Uint32(packet[4:]), packet[packetHead:])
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
	for len(records) >= recordHead {
		n := int(le.Uint16(records))
		records = records[recordHead:]
		switch {
		case n <= len(records):
			if !l.deaf {
				l.handler.Frame(records[:n:n])
			}
			records = records[n:]
		case n == recordPull && len(records) >= pullSize:
			l.onPull(le.Uint64(records), le.Uint64(records[8:]), le.Uint64(records[16:]))
			records = records[pullSize:]
		case n == recordRefusal && len(records) >= 8:
			l.m.refused(le.Uint64(records))
			records = records[8:]
		case n == recordBye:
			l.gotBye = true
			l.leave(errPeerClosed)
			l.signal(recordHeard)
		case n == recordHeard && l.saidBye:
			l.wasHeard = true
		default:
			l.reject()
			return
		}
	}
	if len(records) > 0 {
		l.reject()
	} else if l.gotBye && l.wasHeard {
		l.retire(l.err)
	}
}

// reject gives the peer up: frames after a damaged packet would come with a gap.
func (l *lane) reject() {
	l.deaf = true
	l.link.fail(errMalformed)
}
