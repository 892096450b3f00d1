package rudp

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

// piece is a packet that came before its turn.
type piece struct {
	seq  uint64
	data []byte
}

// receiver puts packets in order, and knows what there is to acknowledge.
type receiver struct {
	next      uint64 // the first byte that has not come
	echo      uint32
	probe     uint32  // the stamp of the last padded probe
	early     []piece // sorted
	earlyCost int     // at most window, which an honest sender never exceeds
	window    int

	urgent bool          // acknowledge at the end of this batch
	ackAt  time.Duration // or else by then; 0 if nothing is owed
}

// ahead is the distance from next to seq, across a wrap too.
func (r *receiver) ahead(seq uint64) int64 { return int64(seq - r.next) }

func (r *receiver) stamped(stamp uint32) {
	if later(stamp, r.echo) {
		r.echo = stamp
	}
}

func (r *receiver) probed(p *wire.Packet) {
	r.stamped(p.Stamp)
	if p.Length > 0 {
		r.probe = p.Stamp
	}
}

func (r *receiver) arrived(p *wire.Packet, body []byte, now time.Duration, port Port) {
	r.stamped(p.Stamp)
	// The sender should hear at once of a gap, a mended gap and a repeat.
	r.urgent = r.urgent || p.AckNow || p.Seq != r.next || len(r.early) > 0
	if r.ackAt == 0 {
		r.ackAt = now + ackDelay
	}
	if r.ahead(p.Seq) > 0 {
		r.keep(p.Seq, body)
		return
	}
	r.deliver(p.Seq, body, port)
	for len(r.early) > 0 && r.ahead(r.early[0].seq) <= 0 {
		first := r.early[0]
		r.early[0] = piece{}
		r.early = r.early[1:]
		r.earlyCost -= len(first.data) + overhead
		if len(r.early) == 0 {
			r.early = nil
		}
		r.deliver(first.seq, first.data, port)
	}
}

// deliver hands over what is new in data, which starts at or before next.
func (r *receiver) deliver(seq uint64, data []byte, port Port) {
	if old := r.next - seq; old < uint64(len(data)) {
		r.next += uint64(len(data)) - old
		port.Deliver(data[old:])
	}
}

func (r *receiver) keep(seq uint64, data []byte) {
	cost := len(data) + overhead
	if r.ahead(seq) > int64(r.window) || r.earlyCost+cost > r.window {
		return
	}
	i, found := slices.BinarySearchFunc(r.early, r.ahead(seq), func(p piece, ahead int64) int {
		return cmp.Compare(r.ahead(p.seq), ahead)
	})
	if !found {
		r.early = slices.Insert(r.early, i, piece{seq, bytes.Clone(data)})
		r.earlyCost += cost
	}
}

// appendRanges lists the first runs that came early.
func (r *receiver) appendRanges(b []byte) []byte {
	rest := r.early
	for n := 0; n < wire.MaxRanges && len(rest) > 0; n++ {
		start := r.ahead(rest[0].seq)
		end := start
		for len(rest) > 0 && r.ahead(rest[0].seq) <= end {
			end = max(end, r.ahead(rest[0].seq)+int64(len(rest[0].data)))
			rest = rest[1:]
		}
		if end > 0 { // Deliver may acknowledge while pieces whose turn has come are listed
			b = wire.Range{Start: uint32(max(start, 0)), End: uint32(end)}.Append(b)
		}
	}
	return b
}
