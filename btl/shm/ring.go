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
// a small payload. No frame wraps: the last of a lap runs on into the slack.
//
// The unsafe casts below rely on a segment being 8-byte aligned, and on offsets
// being multiples of the cell size.

const (
	stampSize    = 8
	lengthBits   = 24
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
	data []byte
	size uint64
	cell uint64
	pos  uint64
}

// ringsAt returns the two ends that one side of a segment owns. Side is 0 or 1.
func ringsAt(segment []byte, g geometry, side int) (writer, reader) {
	at := func(i int) ring {
		return ring{
			control: (*control)(unsafe.Pointer(&segment[i*controlBytes/2])),
			data:    segment[controlBytes+i*g.ringBytes():][:g.ringBytes()],
			size:    uint64(g.Ring),
			cell:    uint64(g.Cell),
		}
	}
	return writer{ring: at(side), limit: uint64(g.Ring)}, reader{ring: at(1 - side)}
}

func (r *ring) stampAt(pos uint64) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(r.data)), pos&(r.size-1)))
}

// mark is the part of a stamp that names a position. Its top bit tells it from fresh memory.
func mark(pos uint64) uint64 { return pos>>6<<lengthBits | 1<<63 }

func marks(stamp, pos uint64) bool { return (stamp^mark(pos))>>lengthBits == 0 }

// after returns the position that follows a frame of n bytes at r.pos.
func (r *ring) after(n int) uint64 {
	return min((r.pos+stampSize+uint64(n)+r.cell-1)&-r.cell, r.pos|(r.size-1)+1)
}

func (r *ring) payload(n int) []byte {
	start := int(r.pos&(r.size-1)) + stampSize
	return r.data[start : start+n : start+n]
}

type writer struct {
	ring
	limit    uint64 // the end of the free space, as last read
	littered uint64 // before this position, a cell may start with last lap's payload
	next     uint64 // of the reserved frame
	length   int

	// The next burst of frames is likely as long as the last, so its lines are fetched while we wait.
	burstStart, warm, warmEnd uint64
}

// fits reports whether a frame of n bytes, and the stamp after it, have room.
func (w *writer) fits(n int) bool {
	w.length, w.next = n, w.after(n)
	if w.next < w.limit {
		return true
	}
	w.limit = w.returned.Load() + w.size
	return w.next < w.limit
}

// commit publishes the frame that fits last found room for.
func (w *writer) commit() {
	// The reader looks at the next cell at once: old payload there must not pass for a stamp.
	if w.next < w.littered && marks(w.stampAt(w.next).Load(), w.next) {
		w.stampAt(w.next).Store(0)
	}
	if w.next-w.pos > w.cell {
		w.littered = w.next + w.size
	}
	publish(w.stampAt(w.pos), mark(w.pos)|uint64(w.length))
	w.pos = w.next
}

// warmStep bounds how long fetching lines can delay a poll.
const warmStep = 512

// warmUp takes some free lines away from the reader, so that writing them will be quick.
// It reports whether there are more. The reader polls the first two, and keeps them.
func (w *writer) warmUp() bool {
	if burst := w.pos - w.burstStart; burst > 0 {
		w.burstStart, w.warm, w.warmEnd = w.pos, max(w.warm, w.pos+2*w.cell), min(w.pos+burst, w.limit)
	}
	if w.warm >= w.warmEnd {
		return false
	}
	at := w.warm & (w.size - 1)
	n := min(w.warmEnd-w.warm, warmStep, w.size-at)
	prefetchWrite(w.data[at:][:n])
	w.warm += n
	return true
}

type reader struct {
	ring
	lastReturned uint64
}

// peek returns the length of the next frame, if there is one.
func (r *reader) peek() (int, bool) {
	stamp := r.stampAt(r.pos).Load()
	return int(stamp & (1<<lengthBits - 1)), marks(stamp, r.pos)
}

// consume steps over a frame of n bytes, and reports whether giveBack is due.
// Space goes back in batches, since each return costs the writer a cache miss.
func (r *reader) consume(n int) bool {
	r.pos = r.after(n)
	return r.pos-r.lastReturned >= r.size/4
}

// giveBack reports whether the writer must be woken.
func (r *reader) giveBack() bool {
	r.lastReturned = r.pos
	r.returned.Store(r.pos)
	return r.starved.Load() != 0 && r.starved.Swap(0) != 0
}
