package pml

import "math/bits"

// The matcher's hash tables, for receives and messages that do not come in order.

// pattern says which parts of a key are wildcards.
type pattern uint8

const (
	exact pattern = iota
	anySource
	anyTag
	anyBoth
	patterns
)

func (k key) pattern() (p pattern) {
	if k.source == AnySource {
		p |= anySource
	}
	if k.tag == AnyTag {
		p |= anyTag
	}
	return p
}

// as returns the key of the receives with pattern p that k would match.
func (k key) as(p pattern) key {
	if p&anySource != 0 {
		k.source = AnySource
	}
	if p&anyTag != 0 {
		k.tag = AnyTag
	}
	return k
}

// receiveIndex has each receive under its own key, so a message is looked up under each pattern in use.
type receiveIndex struct {
	table[request]
	using [patterns]int
}

func (x *receiveIndex) add(r *request) {
	x.using[r.node.key.pattern()]++
	x.insert(&r.node)
}

// putBack is add for a receive that may be older than others.
func (x *receiveIndex) putBack(r *request) {
	x.add(r)
	r.node.moveBefore(func(other *request) bool { return other.order > r.order })
}

func (x *receiveIndex) remove(r *request) {
	x.using[r.node.key.pattern()]--
	x.delete(&r.node)
}

func (x *receiveIndex) find(k key) (earliest *request) {
	for p := range patterns {
		if x.using[p] == 0 {
			continue
		}
		if n := x.first(k.as(p)); n != nil && (earliest == nil || n.owner.order < earliest.order) {
			earliest = n.owner
		}
	}
	return earliest
}

// messageIndex has each message under anyBoth, which keeps their order, and under each
// other pattern once a receive has used it.
type messageIndex struct {
	tables [patterns]table[message]
	used   [patterns]bool
	size   int
}

func (x *messageIndex) add(m *message) {
	if m.hashed == nil {
		m.hashed = new([patterns]node[message])
	}
	x.size++
	x.used[anyBoth] = true
	for p := range patterns {
		if x.used[p] {
			x.insert(m, p)
		}
	}
}

// putBack is add for a message that may be older than others.
func (x *messageIndex) putBack(m *message) {
	x.add(m)
	for p := range patterns {
		if x.used[p] {
			m.hashed[p].moveBefore(func(other *message) bool { return other.order > m.order })
		}
	}
}

func (x *messageIndex) insert(m *message, p pattern) {
	m.hashed[p].key, m.hashed[p].owner = m.node.key.as(p), m
	x.tables[p].insert(&m.hashed[p])
}

// remove does nothing to a message that is not here.
func (x *messageIndex) remove(m *message) {
	if m.hashed == nil || m.hashed[anyBoth].list == nil {
		return
	}
	x.size--
	for p := range patterns {
		if x.used[p] {
			x.tables[p].delete(&m.hashed[p])
		}
	}
}

func (x *messageIndex) first(k key) *node[message] {
	p := k.pattern()
	if !x.used[p] {
		x.used[p] = true
		x.tables[anyBoth].each(func(m *message) { x.insert(m, p) })
	}
	return x.tables[p].first(k)
}

func (x *messageIndex) find(k key) *message {
	if n := x.first(k); n != nil {
		return n.owner
	}
	return nil
}

// table is a hash table in which equal keys stay in the order of their insertion.
type table[T any] struct {
	chains   []list[T]
	size     int
	visiting bool
}

const minChains = 64

func (t *table[T]) chain(k key) *list[T] {
	hi, lo := bits.Mul64(k.context^k.packed(), 0x9e3779b97f4a7c15)
	return &t.chains[(hi^lo>>32)&uint64(len(t.chains)-1)]
}

func (t *table[T]) insert(n *node[T]) {
	if t.size == len(t.chains) {
		t.resize(max(4*t.size, minChains))
	}
	t.size++
	t.chain(n.key).push(n)
}

func (t *table[T]) delete(n *node[T]) {
	t.size--
	n.unlink()
	t.shrink()
}

func (t *table[T]) shrink() {
	if len(t.chains) > minShrink && t.size < len(t.chains)/(4*shrinkRatio) && !t.visiting {
		t.resize(max(2<<bits.Len(uint(t.size)), minChains))
	}
}

func (t *table[T]) resize(chains int) {
	old := t.chains
	t.chains = make([]list[T], chains)
	for i := range old {
		for moved := old[i].first; moved != nil; moved = old[i].first {
			moved.unlink()
			t.chain(moved.key).push(moved)
		}
	}
}

// first returns the oldest entry with key k, or nil.
func (t *table[T]) first(k key) *node[T] {
	if t.size == 0 {
		return nil
	}
	return t.chain(k).first.seek(k)
}

func (n *node[T]) seek(k key) *node[T] {
	for n != nil && n.key != k {
		n = n.next
	}
	return n
}

// moveBefore puts n ahead of the first entry with its key that is younger.
func (n *node[T]) moveBefore(younger func(*T) bool) {
	chain := n.list
	for other := chain.first.seek(n.key); other != nil; other = other.next.seek(n.key) {
		if younger(other.owner) {
			n.unlink()
			chain.insertBefore(n, other)
			return
		}
	}
}

func (t *table[T]) each(visit func(*T)) {
	t.visiting = true
	for i := range t.chains {
		t.chains[i].each(visit)
	}
	t.visiting = false
	t.shrink()
}
