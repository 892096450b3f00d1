// Package typemap has the type maps of C's datatypes, and turns them into the core's layouts.
package typemap

import (
	"reflect"
	"sync/atomic"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/pml"
)

// Map is a sequence of numbers, each with a displacement. It never changes.
type Map struct {
	Size, Elements int
	Bounds, True   Range
	// Signature is the one that Go has for its numbers, if they are of one kind.
	Signature element.Signature
	// Unit is the predefined map of which it is a sequence, or nil. A predefined one is its own.
	Unit *Map
	// Number is nil unless it is one.
	Number *abi.Number
	Parts  []Part

	first                    element.Signature
	align                    int
	markedLower, markedUpper bool // the bound was set, and outranks those of data
	pattern                  pattern
	last                     atomic.Pointer[Shape]
}

// Range is from Lower up to Upper.
type Range struct{ Lower, Upper int }

// Length is the distance between its ends.
func (r Range) Length() int { return r.Upper - r.Lower }

// repeated covers n copies of r, each a stride after the last.
func (r Range) repeated(n, stride int) Range {
	return Range{r.Lower + min((n-1)*stride, 0), r.Upper + max((n-1)*stride, 0)}
}

// Part is Count blocks, Stride bytes apart, each with Length copies of a map.
type Part struct {
	Offset, Count, Stride, Length int
	Of                            *Map
}

// Block is a Part with one block.
func Block(offset, length int, of *Map) Part { return Part{offset, 1, 0, length, of} }

func (p Part) covers(r Range) Range {
	r = r.repeated(p.Length, p.Of.Extent()).repeated(p.Count, p.Stride)
	return Range{r.Lower + p.Offset, r.Upper + p.Offset}
}

// Extent is the distance from one element to the next.
func (m *Map) Extent() int { return m.Bounds.Length() }

// OfNumber returns a predefined map.
func OfNumber(n *abi.Number) *Map {
	m := &Map{Size: n.Size, Elements: 1, Bounds: Range{0, n.Size}, True: Range{0, n.Size}, Number: n, align: n.Size, pattern: pattern{regular: true, block: n.Size}}
	if isComplex(n.Kind) {
		m.align /= 2
	}
	if n.Kind != reflect.Uint8 && n.Kind != abi.Char {
		m.Signature = element.Signature(n.Kind)
	}
	m.first, m.Unit = m.Signature, m
	return m
}

// OfPair returns a predefined map, which lies as a C struct does.
func OfPair(value, index *Map) *Map {
	m := Struct(Block(0, 1, value), Block(max(value.Size, index.align), 1, index))
	m.Unit = m
	return m
}

// Marker returns the map of MPI_LB, or else of MPI_UB.
func Marker(lower bool) *Map { return &Map{markedLower: lower, markedUpper: !lower, align: 1} }

// New joins parts.
func New(parts ...Part) *Map {
	m, bounded := &Map{align: 1}, false
	for _, p := range parts {
		if of := p.Of; p.Count > 0 && p.Length > 0 && (of.Size > 0 || of.markedLower || of.markedUpper) {
			m.bound(p, bounded)
			if bounded = true; of.Size > 0 {
				m.add(p)
			}
		}
	}
	m.pattern = patternOf(m.Parts)
	return m
}

func (m *Map) bound(p Part, bounded bool) {
	r, of := p.covers(p.Of.Bounds), p.Of
	if !bounded || of.markedLower && !m.markedLower || of.markedLower == m.markedLower && r.Lower < m.Bounds.Lower {
		m.Bounds.Lower, m.markedLower = r.Lower, of.markedLower
	}
	if !bounded || of.markedUpper && !m.markedUpper || of.markedUpper == m.markedUpper && r.Upper > m.Bounds.Upper {
		m.Bounds.Upper, m.markedUpper = r.Upper, of.markedUpper
	}
}

func (m *Map) add(p Part) {
	r, of := p.covers(p.Of.True), p.Of
	if m.Parts == nil {
		m.True, m.Unit, m.Signature, m.first = r, of.Unit, of.Signature, of.first
	}
	if m.True = (Range{min(m.True.Lower, r.Lower), max(m.True.Upper, r.Upper)}); of.Unit != m.Unit {
		m.Unit = nil
	}
	if of.Signature != m.Signature {
		m.Signature = element.Signature(pml.Mixed(uint32(m.first)))
	}
	m.Size, m.Elements = m.Size+p.Count*p.Length*of.Size, m.Elements+p.Count*p.Length*of.Elements
	m.align, m.Parts = max(m.align, of.align), append(m.Parts, p)
}

// Struct is New with the padding that a C struct has at its end.
func Struct(parts ...Part) *Map {
	m := New(parts...)
	if m.Size == 0 && m.markedLower && !m.markedUpper {
		m.Bounds.Upper = 0 // nothing else sets it
	} else if rest := m.Extent() % m.align; rest > 0 && !m.markedUpper {
		m.Bounds.Upper += m.align - rest
	}
	return m
}

// Resized returns m with other bounds.
func (m *Map) Resized(lower, extent int) *Map {
	r := New(Block(0, 1, m))
	r.Bounds, r.markedLower, r.markedUpper = Range{lower, lower + extent}, true, true
	return r
}

// ElementsIn returns how many numbers lie in the first bytes of a sequence of m, and whether the last is whole.
func (m *Map) ElementsIn(bytes int) (n int, whole bool) {
	if m.Size == 0 {
		return 0, bytes == 0
	}
	n, bytes = bytes/m.Size*m.Elements, bytes%m.Size
	for _, p := range m.Parts {
		inside := min(bytes, p.Count*p.Length*p.Of.Size)
		more, whole := p.Of.ElementsIn(inside)
		if n, bytes = n+more, bytes-inside; bytes == 0 {
			return n, whole
		}
	}
	return n, bytes == 0
}

// BytesOf is the reverse of ElementsIn.
func (m *Map) BytesOf(elements int) (bytes int) {
	if m.Size == 0 {
		return 0
	}
	bytes, elements = elements/m.Elements*m.Size, elements%m.Elements
	for _, p := range m.Parts {
		if elements == 0 {
			break
		}
		inside := min(elements, p.Count*p.Length*p.Of.Elements)
		bytes, elements = bytes+p.Of.BytesOf(inside), elements-inside
	}
	return bytes
}

// EachRun visits the numbers of count elements in order, some of one type at a time.
func (m *Map) EachRun(count int, visit func(number *abi.Number, n int)) {
	if m.Unit != nil && m.Unit.Number != nil {
		visit(m.Unit.Number, count*m.Elements)
		return
	}
	for i := 0; i < count && m.Size > 0; i++ {
		for _, p := range m.Parts {
			p.Of.EachRun(p.Count*p.Length, visit)
		}
	}
}
