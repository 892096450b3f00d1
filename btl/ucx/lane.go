//go:build ucx && cgo && linux && !portable

package ucx

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/ucx/internal/ucp"
	"github.com/rankwire/rankwire/btl/ucx/internal/wire"
)

const (
	// A rendezvous registers both buffers anew, which costs about as much as copying this.
	eagerLimit = 64 << 10
	maxRDMA    = 1 << 30
	maxPayload = ucp.BufferSize - wire.PacketHead - wire.RecordHead
	// window is how many packets may wait in UCX before a lane is busy.
	window = 16
)

var le = binary.LittleEndian

// lane is an endpoint, or a dial while it has no handler.
type lane struct {
	m          *module
	link       *link
	handler    btl.Handler
	peer       btl.Name
	id, remote uint32 // what this side and the peer call it

	out       *ucp.Buffer // the packet being filled, or nil
	filled    int
	sendSeq   uint32
	inFlight  int
	blocked   bool   // owed a Writable
	holding   bool   // in module.holding
	batchedAt uint64 // module.polls at the latest commit with Batch
	transfers int

	recvSeq uint32
	early   map[uint32][]byte // packets that overtook another, or the welcome

	err                       error // why it is ending
	deaf                      bool  // it was closed here, and delivers no more frames
	saidBye, gotBye, wasHeard bool
	timer                     *time.Timer
	successor                 []byte // a hello that waits for this lane to end
}

func (l *lane) Limits() btl.Limits {
	// A poll is a call into C, so even on one host this does not pass for shared memory.
	limits := btl.Limits{
		MaxPayload: maxPayload, EagerLimit: eagerLimit, MaxRDMA: maxRDMA,
		CPUCopy: l.link.local || !l.m.device, Latency: 2 * time.Microsecond, Bandwidth: 10e9,
	}
	if l.link.overTCP {
		// UCX would emulate it with messages, and abort the target of a peer that dies with a request under way.
		limits.MaxRDMA = 0
	}
	if !l.quick() {
		limits.Latency, limits.Bandwidth = 50*time.Microsecond, 1e9
	}
	return limits
}

// quick reports whether UCX has something better than sockets for the lane.
func (l *lane) quick() bool { return !l.link.overTCP }

func (l *lane) closed() bool { return l.err != nil || l.link.err != nil }

func (l *lane) Reserve(n int) ([]byte, error) {
	switch {
	case l.closed():
		return nil, btl.ErrClosed
	case uint(n) > maxPayload:
		return nil, fmt.Errorf("ucx: a frame of %d bytes is %w of %d", n, btl.ErrTooLarge, maxPayload)
	case l.filled+wire.RecordHead+n > ucp.BufferSize:
		l.send()
	}
	if l.out == nil && l.inFlight >= window {
		l.blocked = true
		return nil, btl.ErrBusy
	}
	l.startRecord(wire.Record(n))
	l.filled += n
	return l.out[l.filled-n : l.filled : l.filled], nil
}

func (l *lane) startRecord(r wire.Record) {
	if l.out == nil {
		l.out, l.filled = l.m.ucp.Buffer(), wire.PacketHead
	}
	le.PutUint16(l.out[l.filled:], uint16(r))
	l.filled += wire.RecordHead
}

// Commit holds a frame back only if it is not the first of a batch.
func (l *lane) Commit(flags btl.Flags) {
	m := l.m
	switch {
	case flags&btl.Batch == 0:
		l.send()
	case l.batchedAt != m.polls:
		l.batchedAt = m.polls
		l.send()
	case !l.holding:
		l.holding = true
		m.holding = append(m.holding, l)
		m.watcher.ring()
	}
}

// send sends the packet that is being filled, if there is one.
func (l *lane) send() {
	if l.out == nil {
		return
	}
	wire.PutHead(l.out[:], l.remote, l.sendSeq)
	l.sendSeq++
	if l.link.send(l.out, l.filled, l) {
		l.inFlight++
	}
	l.out, l.filled = nil, 0
}

// signal sends a record that is not a frame, whatever the window.
func (l *lane) signal(record wire.Record, words ...uint64) {
	l.send()
	l.startRecord(record)
	for _, word := range words {
		le.PutUint64(l.out[l.filled:], word)
		l.filled += 8
	}
	l.send()
}

func (l *lane) sent() {
	if l.inFlight--; l.blocked && l.inFlight <= window/2 && !l.closed() {
		l.blocked = false
		l.handler.Writable()
	}
}
