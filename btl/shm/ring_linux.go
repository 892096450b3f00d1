//go:build !portable

package shm

import (
	"sync/atomic"
	"unsafe"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/bulk"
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
	returned  atomic.Uint64 // the writer may reuse everything before this position
	starved   atomic.Uint32 // the writer sleeps until space is returned
	_         apart
	cold      atomic.Uint32 // the reader has stopped polling: post news in its mailbox
	_         apart
	readCosts [sizeClasses]readCosts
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

func (r *ring) at(pos uint64) unsafe.Pointer { return unsafe.Add(r.data, pos&r.mask) }

func (r *ring) stampAt(pos uint64) *atomic.Uint64 { return (*atomic.Uint64)(r.at(pos)) }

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

	// A burst is what is written between two polls. The next is likely as long as the last, so
	// its lines are fetched ahead: all at once, they take little longer than one.
	burst, burstStart uint64
	claimed           uint64 // the lines before this were fetched as this burst was written
	warm, warmEnd     uint64 // those between these are to be fetched while we wait
	bypassing         bool   // the last large frame went past the cache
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
	if stamp := mark(pos) | uint64(w.length); bulk.StoresInOrder {
		// An atomic store would ask for the line a second time, since the polling reader
		// takes it away as soon as the payload has landed.
		*(*uint64)(unsafe.Pointer(w.stampAt(pos))) = stamp
	} else {
		w.stampAt(pos).Store(stamp)
	}
	if w.pos = next; next-pos-1 > w.cellMask {
		w.littered = next + w.size()
	}
}

const (
	// maxAhead bounds the lines that are fetched on a guess, and how long that can delay a poll.
	maxAhead = 1 << 10
	// The lines of a short burst are fetched late, since the reader's CPU fetches them along with the one that it polls.
	shortBurst = maxAhead / 2
	// Past a page of a frame the hardware has seen the pattern, and more requests only delay the copy.
	maxClaim = 4 << 10
)

// claim fetches the lines of the reserved frame, and those that are likely to follow.
func (w *writer) claim() {
	from, to := max(w.claimed, w.pos), max(min(w.next, w.pos+maxClaim), min(w.burstStart+w.burst, w.pos+maxAhead, w.limit))
	if from < to {
		w.claimed = to
		prefetchWrite(w.at(from), to-from)
	}
}

func (w *writer) endBurst() {
	if burst := w.pos - w.burstStart; burst > 0 {
		w.burst, w.burstStart, w.claimed = burst, w.pos, w.pos
		// The reader polls the first two lines, and would take them back.
		if w.warm, w.warmEnd = max(w.warm, w.pos+2*(w.cellMask+1)), min(w.pos+burst, w.limit); w.bypassing && burst > largeFrame || burst <= shortBurst {
			w.warmEnd = 0
		}
	}
}

// warmUp takes some free lines away from the reader, and reports whether there may be more.
func (w *writer) warmUp() bool {
	if w.endBurst(); w.warm >= w.warmEnd {
		return false
	}
	n := min(w.warmEnd-w.warm, maxAhead/2, w.size()-w.warm&w.mask)
	prefetchWrite(w.at(w.warm), n)
	w.warm += n
	return true
}

type reader struct {
	ring
	returnAt uint64 // the position at which giveBack is due
	// Here a burst is what comes between two of this rank's commits.
	burstStart, commits uint64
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

func (ep *endpoint) Reserve(n int) ([]byte, error) {
	if ep.closed || uint(n) > uint(ep.limits.MaxPayload) || !ep.out.fits(n) {
		return nil, ep.refuse(n)
	}
	w := &ep.out
	if n >= largeFrame {
		return ep.reserveLarge(n), nil
	}
	if max(w.burst, w.next-w.pos) > w.cellMask+1 {
		w.claim()
	}
	return w.payload(n), nil
}

// Commit leaves out the fence for a Batch, and looks again in the next Poll or Arm.
func (ep *endpoint) Commit(flags btl.Flags) {
	if ep.out.length >= largeFrame {
		ep.finishLarge()
	}
	ep.out.commit()
	m := ep.m
	if m.commits++; m.written != ep {
		if m.unfenced {
			m.unsettled = append(m.unsettled, m.written)
		}
		m.written = ep
	}
	if m.unfenced = flags == btl.Batch && !m.armed && len(m.unsettled) < maxUnsettled; !m.unfenced {
		// The fence waits for our line. The peer may have written too, and its line can come meanwhile.
		ep.in.peek()
		if fence(); len(m.unsettled) > 0 {
			m.settleEarlier()
		}
	}
	if ep.unheeded() {
		ep.announce(flags)
	}
}

// maxUnsettled is how many peers can share one fence, while their lines travel at the same time.
const maxUnsettled = 16

// unheeded reports whether the peer may not be polling our ring.
func (ep *endpoint) unheeded() bool { return ep.out.cold.Load()|ep.peerMailbox.alert.Load() != 0 }

// fence keeps later loads from passing a commit. An atomic store is one by itself.
func fence() {
	if bulk.StoresInOrder {
		new(atomic.Uint32).Add(1)
	}
}

// settle makes sure that the peer learns of a Batch, even if it fell asleep just then.
func (m *module) settle() {
	if m.unfenced {
		m.unfenced = false
		fence()
		if m.settleEarlier(); m.written.unheeded() {
			m.written.announce(0)
		}
	}
}

func (m *module) settleEarlier() {
	for _, ep := range m.unsettled {
		if ep.unheeded() {
			ep.announce(0)
		}
	}
	m.unsettled = m.unsettled[:0]
}

// Poll looks at the rings last, so that nothing stands between a frame and its answer.
func (m *module) Poll(sink btl.Sink) (worked bool) {
	if m.polls++; m.hasEvents.Load() || m.mailbox.news.Load() != 0 || len(m.blocked)|len(m.copies.jobs) != 0 || m.polls%sweepEvery == 0 {
		worked = m.attend(sink)
	}
	for i := 0; i < len(m.hot); i++ {
		if ep := m.hot[i]; !ep.in.empty() && !ep.closed {
			ep.deliver(ep.in.peek())
			worked = true
		}
	}
	switch {
	case m.unfenced:
		m.settle()
		m.written.out.endBurst()
	case !worked && m.written != nil && !m.written.out.warmUp():
		m.written = nil
	}
	return worked
}

// One poll takes at most so many frames, or a quarter, of one ring, so that other peers get their turn.
const framesPerPoll = 64

// deliver hands up the next frame, which has n bytes, and those that follow until the engine has enough.
func (ep *endpoint) deliver(n uint64) {
	ep.active = true
	if r, w := &ep.in, &ep.out; r.commits != ep.m.commits {
		burst := r.pos - r.burstStart
		r.burstStart, r.commits = r.pos, ep.m.commits
		// If no more frames are likely, the lines for an answer can travel while the program makes
		// it. Any sooner, and the peer, which polls them, would have them back before they are written.
		if w.endBurst(); burst <= n+stampSize+r.cellMask && w.burst <= shortBurst {
			prefetchWrite(w.at(w.pos), w.burst)
		}
		if burst > r.cellMask+1 {
			prefetchRead(r.at(r.pos), min(burst, maxAhead))
		}
	}
	for frames := 1; n < noFrame; frames++ {
		var enough bool
		if n <= uint64(ep.limits.MaxPayload) {
			enough = ep.handler.Frame(ep.in.take(int(n)))
		} else {
			enough = ep.deliverTimed(n)
		}
		if ep.in.pos >= ep.in.returnAt {
			if ep.in.giveBack() {
				ep.wakePeer()
			}
			return
		}
		if enough || frames == framesPerPoll || ep.closed {
			return
		}
		n = ep.in.peek()
	}
}
