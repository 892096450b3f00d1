package pml

import (
	"errors"
	"slices"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/fifo"
)

// Frames may go down with a network lane. So while a peer has another lane, copies
// are kept until it acknowledges them, and are sent again if a lane is lost. The peer
// drops those that it has had, by their numbers.

// ackEvery is how many bytes of frames, with their overhead, one ack answers.
const (
	ackEvery      = 256 << 10
	frameOverhead = 64
)

type replay struct {
	keeping    bool
	copies     fifo.Ring[keptFrame]
	log        []byte // their bytes, after some that are acknowledged
	logStart   int64  // the position of log[0] among all bytes ever kept
	unsent     int    // how many of the copies, up to unsentEnd, are yet to go again
	unsentEnd  int    // an index in copies
	acked      uint64 // the peer has had every frame before this one
	unanswered int    // bytes that came since our last ack
}

type keptFrame struct {
	seq   uint64
	start int64
	size  int
}

var errLaneTooNarrow = errors.New("a lane broke, and its frames are too large for the others")

// reviewLanes picks the lane for frames, and decides whether to keep copies. They are
// also kept until the first ack, since the other lanes connect a moment after the first.
func (p *peer) reviewLanes() {
	if p.best != nil && !p.keeping {
		p.best.uncovered = p.sendSeq
	}
	p.best = p.lanes[0]
	for _, l := range p.lanes {
		if l.Latency < p.best.Latency || l.Latency == p.best.Latency && l.Bandwidth > p.best.Bandwidth {
			p.best = l
		}
	}
	p.keeping = !p.best.local && (len(p.lanes) > 1 || p.acked == 0)
	if !p.keeping && len(p.lanes) == 1 && p.unsent == 0 {
		p.copies, p.log = fifo.Ring[keptFrame]{}, nil
	}
	p.maxPayload = p.best.MaxPayload
	for _, l := range p.lanes {
		if p.keeping {
			p.maxPayload = min(p.maxPayload, l.MaxPayload)
		}
	}
	if p.greeted {
		p.oneFrame = min(p.best.EagerLimit, p.maxPayload-eagerSize)
		if p.best.CPUCopy {
			p.oneFrame = min(p.oneFrame, max(p.best.Fragment, 2*minFragment))
		}
	}
}

func (p *peer) keep(frame []byte) {
	p.copies.Push(keptFrame{p.sendSeq - 1, p.logStart + int64(len(p.log)), len(frame)})
	p.log = append(p.log, frame...)
}

// trimLog reuses the room of acknowledged frames, once it is worth moving the others for.
func (p *peer) trimLog() {
	dead := len(p.log)
	if p.copies.Len() > 0 {
		dead = int(p.copies.At(0).start - p.logStart)
	}
	if dead >= len(p.log)/2 {
		p.log = p.log[:copy(p.log, p.log[dead:])]
		p.logStart += int64(dead)
	}
}

// acknowledge counts a frame that came by a network lane.
func (p *peer) acknowledge(frame []byte) {
	if p.unanswered += len(frame) + frameOverhead; p.unanswered >= ackEvery {
		p.unanswered = 0
		p.send(control{kind: kindAck, length: p.recvSeq})
	}
}

func (p *peer) onAck(seq uint64) bool {
	if seq > p.sendSeq {
		return false
	}
	p.acked = max(p.acked, seq)
	for p.copies.Len() > 0 && p.copies.At(0).seq < seq {
		p.copies.Pop()
		p.unsentEnd = max(p.unsentEnd-1, 0)
	}
	p.unsent = min(p.unsent, p.unsentEnd)
	p.trimLog()
	p.reviewLanes()
	return true
}

// Lost gives the whole peer up only if no lane is left, or a frame may be lost for good.
func (l *lane) Lost(err error) {
	p := l.peer
	if p.lost {
		return
	}
	p.reviewLanes()
	p.lanes = slices.DeleteFunc(p.lanes, func(other *lane) bool { return other == l })
	if len(p.lanes) == 0 || l.local || l.uncovered > p.acked {
		p.lose(err)
		return
	}
	p.unsent, p.unsentEnd = p.copies.Len(), p.copies.Len()
	p.reviewLanes()
	p.flush()
}

// resend reports whether all the copies that were due have left.
func (p *peer) resend() bool {
	for ; p.unsent > 0; p.unsent-- {
		kept := p.copies.At(p.unsentEnd - p.unsent)
		if p.sendSeq-kept.seq > maxEarly/2 {
			continue // it arrived long ago, and by now its number could pass for a new one
		}
		if kept.size > p.best.MaxPayload {
			p.lose(errLaneTooNarrow)
			return false
		}
		frame, err := p.best.ep.Reserve(kept.size)
		if err != nil {
			return false
		}
		copy(frame, p.log[kept.start-p.logStart:])
		p.best.ep.Commit(btl.Urgent)
	}
	return true
}
