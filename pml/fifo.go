package pml

// fifo is a queue that reuses its memory. Its length is a power of two, or 0.
type fifo[T any] struct {
	items       []T
	first, size int
}

func (q *fifo[T]) len() int { return q.size }

func (q *fifo[T]) at(i int) *T { return &q.items[(q.first+i)&(len(q.items)-1)] }

func (q *fifo[T]) push(item T) {
	if q.size == len(q.items) {
		grown := make([]T, max(2*q.size, 4))
		n := copy(grown, q.items[q.first:])
		copy(grown[n:], q.items[:q.first])
		q.items, q.first = grown, 0
	}
	*q.at(q.size) = item
	q.size++
}

func (q *fifo[T]) pop() T {
	var zero T
	item := *q.at(0)
	*q.at(0) = zero
	q.first = (q.first + 1) & (len(q.items) - 1)
	q.size--
	return item
}
