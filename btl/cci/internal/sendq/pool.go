package sendq

const (
	smallBlock = 4 << 10
	// MaxBlock is the most that Pool.Get and Queue.Reserve can give.
	MaxBlock = 272 << 10
	// spareBlocks of each size are kept; the collector gets the rest.
	spareBlocks = 32
)

// Pool lends blocks to all connections of an endpoint, so that an idle one holds none.
type Pool struct{ small, large [][]byte }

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
	*free = (*free)[:last]
	return block
}

// Put takes back a block that Get returned.
func (p *Pool) Put(block []byte) {
	if free, _ := p.class(cap(block)); len(*free) < spareBlocks {
		*free = append(*free, block[:0])
	}
}
