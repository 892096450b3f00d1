// Package fifo is a growing ring, which allocates nothing in a steady state.
package fifo

// Queue is a first-in, first-out list. Its zero value is empty.
type Queue[T any] struct {
	ring    []T // its length is a power of two
	head, n int
}

// Len is the number of items.
func (q *Queue[T]) Len() int { return q.n }

// At returns the i-th oldest item. The pointer is good until the next Push.
func (q *Queue[T]) At(i int) *T { return &q.ring[(q.head+i)&(len(q.ring)-1)] }

// Push adds the newest item.
func (q *Queue[T]) Push(item T) {
	if q.n == len(q.ring) {
		ring := make([]T, max(4, 2*q.n))
		moved := copy(ring, q.ring[q.head:])
		copy(ring[moved:], q.ring[:q.head])
		q.ring, q.head = ring, 0
	}
	*q.At(q.n) = item
	q.n++
}

// Pop removes the oldest item.
func (q *Queue[T]) Pop() T {
	var zero T
	item := q.ring[q.head]
	q.ring[q.head] = zero
	q.head = (q.head + 1) & (len(q.ring) - 1)
	q.n--
	return item
}
