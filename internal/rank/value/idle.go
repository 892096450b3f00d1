package value

import (
	"slices"
	"sync"
)

const (
	// maxIdle encoders are kept for each type, and as many decoders.
	maxIdle = 16
	// maxKeptBytes is the largest message after which its encoder, decoder or buffer is kept: each holds on to its room.
	maxKeptBytes = 32 << 10
)

// idle holds what nobody is using, so that the program's own encoders run under no lock.
type idle[E any] struct {
	mu    sync.Mutex
	items []*E // the latest last
}

// take removes the latest item that fits, or returns nil.
func (l *idle[E]) take(fits func(*E) bool) *E {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, item := range slices.Backward(l.items) {
		if fits(item) {
			l.items = slices.Delete(l.items, i, i+1)
			return item
		}
	}
	return nil
}

// put drops the item that has been idle for longest, if there is no room.
func (l *idle[E]) put(item *E) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.items) == maxIdle {
		l.items = slices.Delete(l.items, 0, 1)
	}
	l.items = append(l.items, item)
}
