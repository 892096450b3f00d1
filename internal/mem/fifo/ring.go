package fifo

// Ring is a queue for one goroutine, which allocates nothing in a steady state. Its
// zero value is empty.
type Ring[T any] struct {
	items   []T // its length is a power of two
	head, n int
}

// Len is the number of items.
func (q *Ring[T]) Len() int { return q.n }

// At returns the i-th oldest item. The pointer is good until the next Push or Pop.
func (q *Ring[T]) At(i int) *T { return &q.items[(q.head+i)&(len(q.items)-1)] }

// Push adds the newest item.
func (q *Ring[T]) Push(item T) {
	if q.n == len(q.items) {
		q.resize(max(4, 2*q.n))
	}
	*q.At(q.n) = item
	q.n++
}

// Pop removes the oldest item.
func (q *Ring[T]) Pop() T {
	var zero T
	item := q.items[q.head]
	q.items[q.head] = zero
	q.head = (q.head + 1) & (len(q.items) - 1)
	if q.n--; len(q.items) > minShrink && q.n < len(q.items)/16 {
		q.resize(len(q.items) / 8)
	}
	return item
}

// minShrink is the most room that is kept after a burst.
const minShrink = 4096

func (q *Ring[T]) resize(size int) {
	items := make([]T, size)
	moved := copy(items[:q.n], q.items[q.head:])
	copy(items[moved:q.n], q.items)
	q.items, q.head = items, 0
}
