// Package fifo has two first-in, first-out lists that grow as needed. Their users
// bound them by flow control of their own.
package fifo

import "sync"

// Queue has any number of senders, which never block, and one receiver. It is for event
// loops that must stay responsive.
type Queue[T any] struct {
	ready chan struct{}
	mu    sync.Mutex
	items []T
}

// New returns an empty queue.
func New[T any]() *Queue[T] { return &Queue[T]{ready: make(chan struct{}, 1)} }

// Put appends item.
func (q *Queue[T]) Put(item T) {
	q.mu.Lock()
	q.items = append(q.items, item)
	q.mu.Unlock()
	select {
	case q.ready <- struct{}{}:
	default:
	}
}

// Ready fires when Take may have something to return.
func (q *Queue[T]) Ready() <-chan struct{} { return q.ready }

// Take removes and returns all items, oldest first.
func (q *Queue[T]) Take() []T {
	q.mu.Lock()
	defer q.mu.Unlock()
	items := q.items
	q.items = nil
	return items
}
