package typemap

import (
	"slices"

	"github.com/rankwire/rankwire/internal/mem/layout"
	"github.com/rankwire/rankwire/pml"
)

// pattern is a block that is repeated at ascending addresses, from the map's true lower bound on.
type pattern struct {
	regular bool
	block   int
	dims    []pml.Dim
}

func (p pattern) repeated(n, stride int) pattern {
	switch {
	case n == 1 || !p.regular:
	case p.dims == nil && stride == p.block:
		p.block *= n
	default:
		p.regular, p.dims = stride > 0, append(slices.Clip(p.dims), pml.Dim{Count: n, Stride: stride})
	}
	return p
}

func (p pattern) isRun() bool { return p.regular && p.dims == nil }

func (p Part) pattern() pattern {
	return p.Of.pattern.repeated(p.Length, p.Of.Extent()).repeated(p.Count, p.Stride)
}

// patternOf finds one in a lone part, and in parts that follow each other without a gap.
func patternOf(parts []Part) pattern {
	if len(parts) == 1 {
		return parts[0].pattern()
	}
	all, end := pattern{regular: true}, 0
	for i, p := range parts {
		own, start := p.pattern(), p.Offset+p.Of.True.Lower
		if !own.isRun() || i > 0 && start != end {
			return pattern{}
		}
		all.block, end = all.block+own.block, start+own.block
	}
	return all
}

// IsRun reports whether count elements are adjacent bytes, in order.
func (m *Map) IsRun(count int) bool {
	return m.Size == 0 || m.pattern.isRun() && (count <= 1 || m.Size == m.Extent())
}

// Span covers the data of count elements, of which there is some.
func (m *Map) Span(count int) Range { return m.True.repeated(count, m.Extent()) }

// EachBlock visits the adjacent bytes of count elements, in order.
func (m *Map) EachBlock(count int, visit func(offset, length int)) {
	start, end := 0, 0
	m.walk(0, count, func(offset, length int) {
		if offset != end && end > start {
			visit(start, end-start)
		}
		if offset != end {
			start = offset
		}
		end = offset + length
	})
	if end > start {
		visit(start, end-start)
	}
}

func (m *Map) walk(base, count int, visit func(offset, length int)) {
	switch {
	case count == 0 || m.Size == 0:
	case m.IsRun(count):
		visit(base+m.True.Lower, count*m.Size)
	default:
		for i := range count {
			if m.IsRun(1) {
				visit(base+i*m.Extent()+m.True.Lower, m.Size)
				continue
			}
			for _, p := range m.Parts {
				for j := range p.Count {
					p.Of.walk(base+i*m.Extent()+p.Offset+j*p.Stride, p.Length, visit)
				}
			}
		}
	}
}

// Shape is where some elements lie: the layout picks them out of their span.
type Shape struct {
	Range
	Layout *pml.Layout
	count  int
}

// Shape is for elements that are not a run. A map keeps its last, since an irregular one lists every block.
func (m *Map) Shape(count int) *Shape {
	if s := m.last.Load(); s != nil && s.count == count {
		return s
	}
	s := &Shape{Range: m.Span(count), count: count}
	if p := m.pattern.repeated(count, m.Extent()); p.regular {
		l, _ := layout.New(p.block, p.dims)
		s.Layout = (*pml.Layout)(l)
	} else {
		var offsets, ends []int
		packed := 0
		m.EachBlock(count, func(offset, length int) {
			packed += length
			offsets, ends = append(offsets, offset-s.Lower), append(ends, packed)
		})
		s.Layout = (*pml.Layout)(layout.Listed[pml.Dim](offsets, ends))
	}
	m.last.Store(s)
	return s
}
