package shm

import (
	"sync/atomic"
	"unsafe"
)

// A ring carries frames from one writer to one reader.
//
//	| stamp payload… | stamp payload……… | ………… | stamp payload | …slack… |
//	  cell             cell               cell    last cell
//
// Positions count bytes and only grow. A frame's stamp is stored last, and holds
// its position and length, so the reader polls one cache line, which also holds
// a small payload. No frame wraps: the last before the end runs on into the slack.
//
// The unsafe casts below rely on a segment being 8-byte aligned, and on offsets
// being multiples of the cell size.

const (
	stampSize    = 8
	lengthBits   = 24
	noFrame      = 1 << lengthBits
	controlBytes = 4096
)

// apart keeps words with different writers off one cache line, and off the line
// that the hardware fetches along with it.
type apart [124]byte

// control is the state of one ring, other than its frames.
type control struct {
	returned atomic.Uint64 // the writer may reuse everything before this position
	starved  atomic.Uint32 // the writer sleeps until space is returned
	_        apart
	cold     atomic.Uint32 // the reader has stopped polling: post news in its mailbox
	_        apart
}

// mailbox is the page that a rank shares with all its peers.
type mailbox struct {
	alert     atomic.Uint32 // the btl.Alert that the rank is armed with, or 0
	_         apart
	news      atomic.Uint64 // a bit for each group of cold rings that has frames
	_         apart
	forgotten atomic.Uint64 // how many lasting segments the rank has given up
}

func mailboxAt(page []byte) *mailbox { return (*mailbox)(unsafe.Pointer(&page[0])) }

type ring struct {
	*control
	data     unsafe.Pointer
	mask     uint64 // the size, less 1
	cellMask uint64
	pos      uint64
}

// ringsAt returns the two ends that one side of a segment owns. Side is 0 or 1.
func ringsAt(segment []byte, g geometry, side int) (writer, reader) {
	at := func(i int) ring {
		return ring{
			control:  (*control)(unsafe.Pointer(&segment[i*controlBytes/2])),
			data:     unsafe.Pointer(&segment[controlBytes+i*g.ringBytes():][:g.ringBytes()][0]),
			mask:     uint64(g.Ring - 1),
			cellMask: uint64(g.Cell - 1),
		}
	}
	return writer{ring: at(side), limit: uint64(g.Ring)}, reader{ring: at(1 - side), returnAt: uint64(g.Ring / 4)}
}

func (r *ring) stampAt(pos uint64) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Add(r.data, pos&r.mask))
}

func (r *ring) size() uint64 { return r.mask + 1 }

// mark is the part of a stamp that names a position. Its top bit tells it from fresh memory.
func mark(pos uint64) uint64 { return pos>>6<<lengthBits | 1<<63 }

// length is that of the frame which a stamp puts at pos. If it puts none, it is noFrame or more.
func length(stamp, pos uint64) uint64 { return stamp ^ mark(pos) }

// after returns the position that follows a frame of n bytes at r.pos.
func (r *ring) after(n int) uint64 {
	return min((r.pos+stampSize-1+uint64(n))|r.cellMask, r.pos|r.mask) + 1
}

// payload relies on n being at most the max payload, which the slack has room for.
func (r *ring) payload(n int) []byte {
	return (*[noFrame]byte)(unsafe.Add(r.data, r.pos&r.mask+stampSize))[:n:n]
}

type writer struct {
	ring
	limit    uint64 // the end of the free space, as last read
	littered uint64 // before this position, a cell may start with payload of the last pass
	next     uint64 // of the reserved frame
	length   int

	// The next burst of frames is likely as long as the last, so its lines are fetched while we wait.
	burstStart, warm, warmEnd uint64
}

// fits reports whether a frame of n bytes, and the stamp after it, have room.
func (w *writer) fits(n int) bool {
	w.length, w.next = n, w.after(n)
	if w.next >= w.limit {
		w.limit = w.returned.Load() + w.size()
	}
	return w.next < w.limit
}

// commit publishes the frame that fits last found room for.
func (w *writer) commit() {
	// The reader looks at the next cell at once: old payload there must not pass for a stamp.
	pos, next := w.pos, w.next
	if next < w.littered && length(w.stampAt(next).Load(), next) < noFrame {
		w.stampAt(next).Store(0)
	}
	publish(w.stampAt(pos), mark(pos)|uint64(w.length))
	if w.pos = next; next-pos-1 > w.cellMask {
		w.littered = next + w.size()
	}
}

// expectReply asks for the next cell, which then travels while the program makes its
// answer. That is a loss for a frame of several cells: the reader has it back before the stamp.
func (w *writer) expectReply() {
	prefetchWrite(unsafe.Slice((*byte)(unsafe.Add(w.data, w.pos&w.mask)), stampSize))
}

// warmStep bounds how long fetching lines can delay a poll.
const warmStep = 512

// warmUp takes some free lines away from the reader, so that writing them will be quick.
// It reports whether there are more. The reader polls the first two, and keeps them.
func (w *writer) warmUp() bool {
	if burst := w.pos - w.burstStart; burst > 0 {
		w.burstStart, w.warm, w.warmEnd = w.pos, max(w.warm, w.pos+2*(w.cellMask+1)), min(w.pos+burst, w.limit)
	}
	if w.warm >= w.warmEnd {
		return false
	}
	at := w.warm & w.mask
	n := min(w.warmEnd-w.warm, warmStep, w.size()-at)
	prefetchWrite(unsafe.Slice((*byte)(unsafe.Add(w.data, at)), n))
	w.warm += n
	return true
}

type reader struct {
	ring
	returnAt uint64 // the position at which giveBack is due
}

// peek returns the length of the next frame, or noFrame or more if there is none.
func (r *reader) peek() uint64 { return length(r.stampAt(r.pos).Load(), r.pos) }

func (r *reader) empty() bool { return r.peek() >= noFrame }

// take steps over a frame of n bytes, which stay good until giveBack.
func (r *reader) take(n int) []byte {
	frame := r.payload(n)
	r.pos = r.after(n)
	return frame
}

// giveBack reports whether the writer must be woken. Space goes back in batches, since
// each return costs the writer a cache miss.
func (r *reader) giveBack() bool {
	r.returnAt = r.pos + r.size()/4
	r.returned.Store(r.pos)
	return r.starved.Load() != 0 && r.starved.Swap(0) != 0
}
