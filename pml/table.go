package pml

import "math/bits"

// Wildcards and the rank that is nobody.
const (
	AnySource = -1
	AnyTag    = -1
	ProcNull  = -2
)

// key is what a message is matched by. In a receive, source and tag may be wildcards.
type key struct {
	context     uint64
	source, tag int32
}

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

// node is an entry of a table, held inside its owner.
type node[T any] struct {
	key        key
	prev, next *node[T]
	chain      *chain[T]
	owner      *T
}

// table is a hash table in which equal keys stay in the order of their insertion.
type table[T any] struct {
	chains []chain[T]
	size   int
}

type chain[T any] struct{ first, last *node[T] }

func (t *table[T]) chain(k key) *chain[T] {
	hi, lo := bits.Mul64(k.context^(uint64(uint32(k.source))<<32|uint64(uint32(k.tag))), 0x9e3779b97f4a7c15)
	return &t.chains[(hi^lo>>32)&uint64(len(t.chains)-1)]
}

func (t *table[T]) insert(n *node[T]) {
	if t.size == len(t.chains) {
		t.grow()
	}
	t.size++
	c := t.chain(n.key)
	n.prev, n.next, n.chain = c.last, nil, c
	if c.last == nil {
		c.first = n
	} else {
		c.last.next = n
	}
	c.last = n
}

func (t *table[T]) grow() {
	old := *t
	*t = table[T]{chains: make([]chain[T], max(4*t.size, 64))}
	old.each(t.insert)
}

func (t *table[T]) remove(n *node[T]) {
	t.size--
	c := n.chain
	if n.prev == nil {
		c.first = n.next
	} else {
		n.prev.next = n.next
	}
	if n.next == nil {
		c.last = n.prev
	} else {
		n.next.prev = n.prev
	}
}

// find returns the oldest entry with key k, or nil.
func (t *table[T]) find(k key) *node[T] {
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

// each visits equal keys in order. The visitor may remove or move its node.
func (t *table[T]) each(visit func(*node[T])) {
	for _, c := range t.chains {
		for n := c.first; n != nil; {
			next := n.next
			visit(n)
			n = next
		}
	}
}
