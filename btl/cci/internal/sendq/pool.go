package sendq

import "slices"

const (
	smallBlock = 4 << 10
	// MaxBlock is the most that Pool.Get and Queue.Reserve can give.
	MaxBlock = 272 << 10
	// spareBlocks of each size are kept; the collector gets the rest.
	spareBlocks = 32
)

// Pool lends blocks to all connections of an endpoint, so that an idle one holds none.
type Pool struct {
	// OnSpare, unless nil, is called when Trim comes to have something to give up.
	OnSpare func()

	small, large [][]byte
	unused       int  // large blocks that no Get has reached since the last Trim
	announced    bool // OnSpare was called, and Trim has not returned false since
}

func (p *Pool) class(n int) (*[][]byte, int) {
	if n <= smallBlock {
		return &p.small, smallBlock
	}
	return &p.large, MaxBlock
}

// Get returns an empty block with room for n bytes.
func (p *Pool) Get(n int) []byte {
	free, size := p.class(n)
	last := len(*free) - 1
	if last < 0 {
		return make([]byte, 0, size)
	}
	block := (*free)[last]
	(*free)[last], *free = nil, (*free)[:last]
	p.unused = min(p.unused, len(p.large))
	return block
}

// Put takes back a block that Get returned.
func (p *Pool) Put(block []byte) {
	if free, _ := p.class(cap(block)); len(*free) < spareBlocks {
		*free = append(*free, block[:0])
	}
	if len(p.large) > 0 && !p.announced && p.OnSpare != nil {
		p.announced = true
		p.OnSpare()
	}
}

// Trim gives up the large blocks that were not needed since the last Trim, and reports whether any are left.
func (p *Pool) Trim() (more bool) {
	p.large = slices.Delete(p.large, 0, p.unused)
	p.unused, p.announced = len(p.large), len(p.large) > 0
	return p.announced
}
