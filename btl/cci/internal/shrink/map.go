// Package shrink has a map that gives its memory back. Go's own stays as large as it ever was.
package shrink

import (
	"iter"
	"maps"
)

// least is the size up to which a map is not worth rebuilding.
const least = 64

// Map is for one goroutine. Its zero value is empty.
type Map[K comparable, V any] struct {
	items map[K]V
	peak  int
}

// Set is a Map without values.
type Set[K comparable] = Map[K, struct{}]

// Len is the number of keys.
func (m *Map[K, V]) Len() int { return len(m.items) }

// Get returns the zero value for a key that is missing.
func (m *Map[K, V]) Get(key K) V { return m.items[key] }

// Put adds or replaces a key's value.
func (m *Map[K, V]) Put(key K, value V) {
	if m.items == nil {
		m.items = map[K]V{}
	}
	m.items[key] = value
	m.peak = max(m.peak, len(m.items))
}

// Delete removes a key, if it is there.
func (m *Map[K, V]) Delete(key K) {
	delete(m.items, key)
	if m.peak > least && len(m.items) < m.peak/4 {
		smaller := make(map[K]V, len(m.items)) // maps.Clone would keep the size
		maps.Copy(smaller, m.items)
		m.items, m.peak = smaller, len(smaller)
	}
}

// All visits the items. The loop may delete the one that it is at, and no other.
func (m *Map[K, V]) All() iter.Seq2[K, V] { return maps.All(m.items) }
