// Package sendq holds the outgoing bytes of a connection until its link has no
// more need of them: for TCP once they are written, for UDP once acknowledged.
package sendq

import (
	"bytes"
	"sort"

	"github.com/rankwire/rankwire/internal/mem/fifo"
)

// Lender names whoever lent bytes to a queue. It is never zero.
type Lender uint64

// segment is a run of the stream: either a block of the pool, or other memory.
type segment struct {
	data   []byte
	start  int64 // position of data[0] in the stream
	pooled bool
	lender Lender // zero if the queue owns data
}

func (s *segment) end() int64 { return s.start + int64(len(s.data)) }

// Queue is a stream of bytes, some copied in and some borrowed. Positions count
// from the start of the stream: released <= sent <= end.
type Queue struct {
	pool                *Pool
	segments            fifo.Ring[segment]
	released, sent, end int64
	copied              int
}

// New returns an empty queue that takes its blocks from pool.
func New(pool *Pool) *Queue { return &Queue{pool: pool} }

// Sibling returns an empty queue that shares q's pool.
func (q *Queue) Sibling() *Queue { return New(q.pool) }

// Reserve appends n bytes, which the caller fills before the link next runs.
func (q *Queue) Reserve(n int) []byte {
	var last *segment
	if count := q.segments.Len(); count > 0 {
		last = q.segments.At(count - 1)
	}
	if last == nil || !last.pooled || cap(last.data)-len(last.data) < n {
		size := n
		if last != nil && last.pooled {
			size = MaxBlock // a burst has outgrown its block
		}
		q.segments.Push(segment{data: q.pool.Get(size), start: q.end, pooled: true})
		last = q.segments.At(q.segments.Len() - 1)
	}
	used := len(last.data)
	last.data = last.data[:used+n]
	q.end += int64(n)
	q.copied += n
	return last.data[used : used+n : used+n]
}

// Borrow appends data without copying it. It is read until it is released or given back.
func (q *Queue) Borrow(data []byte, from Lender) {
	q.segments.Push(segment{data: data, start: q.end, lender: from})
	q.end += int64(len(data))
}

// GiveBack replaces what was borrowed from a lender by a copy.
func (q *Queue) GiveBack(to Lender) { q.copyWhere(func(l Lender) bool { return l == to }) }

// GiveAllBack replaces everything that was borrowed by a copy.
func (q *Queue) GiveAllBack() { q.copyWhere(func(l Lender) bool { return l != 0 }) }

func (q *Queue) copyWhere(match func(Lender) bool) {
	for i := range q.segments.Len() {
		if s := q.segments.At(i); match(s.lender) {
			from := max(s.start, q.released)
			*s = segment{data: bytes.Clone(s.data[from-s.start:]), start: from}
		}
	}
}

// Piece returns the longest run of at most n bytes that is contiguous from
// position at, which must be held.
func (q *Queue) Piece(at int64, n int) []byte {
	s := q.segments.At(0)
	if at >= s.end() {
		s = q.segments.At(sort.Search(q.segments.Len(), func(i int) bool { return at < q.segments.At(i).end() }))
	}
	data := s.data[at-s.start:]
	return data[:min(n, len(data))]
}

// Sent is the position of the first byte that was never sent.
func (q *Queue) Sent() int64 { return q.sent }

// Unsent counts the bytes that were never sent.
func (q *Queue) Unsent() int { return int(q.end - q.sent) }

// Held counts the bytes that are not released.
func (q *Queue) Held() int { return int(q.end - q.released) }

// Copied counts the bytes in the pool's blocks.
func (q *Queue) Copied() int { return q.copied }

// Advance marks n more bytes as sent.
func (q *Queue) Advance(n int) { q.sent += int64(n) }

// Release forgets the bytes before position upTo, which were sent.
func (q *Queue) Release(upTo int64) {
	q.released = upTo
	for q.segments.Len() > 0 && q.segments.At(0).end() <= upTo {
		if s := q.segments.Pop(); s.pooled {
			q.copied -= len(s.data)
			q.pool.Put(s.data)
		}
	}
}

// Trim gives up the room that a burst has left in an empty queue.
func (q *Queue) Trim() {
	if q.segments.Len() == 0 {
		q.segments = fifo.Ring[segment]{}
	}
}

// Discard forgets everything, sent or not.
func (q *Queue) Discard() {
	q.sent = q.end
	q.Release(q.end)
}
