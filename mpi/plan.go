package mpi

import (
	"errors"
	"fmt"

	"github.com/rankwire/rankwire/internal/mem/bulk"
	"github.com/rankwire/rankwire/internal/rank/coll"
	"github.com/rankwire/rankwire/pml"
)

// plan is a collective on its way to the engine. A plan function checks the arguments
// and builds the schedule, and then every collective passes through Comm.run or Comm.start,
// but for the short cut in trade.go, which is closed while anything is checked or traced.
type plan struct {
	name     string
	element  element
	root     int // or ProcNull
	op       Op
	bytes    int // of the buffer, or of one rank's block, or -1 if that may differ between ranks
	schedule *coll.Builder
}

func planFor(name string, root int, op Op) plan {
	return plan{name: name, root: root, op: op}
}

func planAll(name string) plan { return planFor(name, ProcNull, Op{}) }

// build gives p an empty schedule, once the arguments have passed.
func (c *Comm) build(p *plan, bytes int) *coll.Builder {
	if p.bytes = bytes; p.schedule == nil {
		p.schedule = c.world.builders.Get(c.layout, uint32(p.element.signature), p.element.size)
	}
	return p.schedule
}

// run runs p, unless making it gave err.
func (c *Comm) run(p *plan, err error) error {
	err = c.runAndKeep(p, err)
	c.release(p)
	return err
}

// runAndKeep is run, but leaves the schedule's scratch readable until release.
func (c *Comm) runAndKeep(p *plan, err error) error {
	if err = c.admit(p, nil, err); err != nil {
		return err
	}
	if err := c.pml.Run(c.ctx, &p.schedule.Schedule); err != nil {
		return c.explain(p.name, err)
	}
	return nil
}

// start is run without the wait. input is what the program must not change meanwhile.
func (c *Comm) start(p *plan, input []byte, err error) Request {
	if err = c.admit(p, input, err); err != nil {
		c.release(p)
		return c.refused(p.name, err)
	}
	return Request{c, c.pml.Start(&p.schedule.Schedule), p.name}
}

// admit is the last check before anything is sent.
func (c *Comm) admit(p *plan, input []byte, err error) error {
	if err == nil && c.ctx != nil {
		if err = c.ctx.Err(); err != nil {
			c.Revoke() // the other ranks may have started
		}
	}
	if c.world.Settings.Check && err == nil {
		p.schedule.Claim = p.claim(input)
	}
	return c.fail(p.name, err)
}

func (c *Comm) release(p *plan) {
	if p.schedule != nil {
		c.world.builders.Put(p.schedule)
		p.schedule = nil
	}
}

// explainPiece says how a message of a collective did not fit. It may be a piece of a buffer.
func explainPiece(e element, result *pml.Result) error {
	switch err := result.Err; {
	case errors.Is(err, ErrInvalid) && !errors.Is(err, pml.ErrDisagree):
		result.Source = ProcNull // no step is to blame
		return err
	case errors.Is(err, ErrTruncate):
		return fmt.Errorf("%w: the ranks' lengths or calls differ: %s came where %s were due", err, e.amount(result.Size), e.amount(result.Stored))
	case errors.Is(err, ErrTypeMismatch):
		return fmt.Errorf("%w: the other rank's elements are not %v, or its call differs", err, e.signature)
	case errors.Is(err, pml.ErrDisagree):
		return fmt.Errorf("%w in the collective, the length, the type, the root or the op", err)
	default:
		return err
	}
}

// rooted finds the element of a collective with a root.
func rooted[T any](c *Comm, p *plan) (err error) {
	if p.element, err = elementOf[T](c.world); err != nil {
		return err
	}
	return c.checkRank("root", p.root)
}

func (c *Comm) checkRank(name string, rank int) error {
	if uint(rank) >= uint(c.size) {
		return invalid("%s is %d, and must be from 0 to %d", name, rank, c.size-1)
	}
	return nil
}

// paired reports whether two buffers are as long as each other, and either apart or the same.
func paired[T any](dst, src []T) bool {
	return len(dst) == len(src) && (!bulk.Overlap(bytesOf(dst), bytesOf(src)) || &dst[0] == &src[0])
}

func checkPair[T any](dst, src []T) error {
	switch {
	case paired(dst, src):
		return nil
	case len(dst) != len(src):
		return invalid("dst has %d elements and src %d, and they must have as many", len(dst), len(src))
	}
	return invalid("dst and src overlap in part: they must be apart, or the same slice")
}

// names says which of a call's arguments holds a block for each rank, and which just one.
type names struct{ whole, block string }

// ownBlock checks the buffers of a gather or a scatter. If both are the same slice,
// it stands for the whole, and the block that is returned is this rank's part of it.
func ownBlock[T any](c *Comm, whole, block []T, n names) ([]T, error) {
	if sameSlice(whole, block) {
		if len(whole)%c.size != 0 {
			return nil, invalid("dst is src, and its %d elements do not divide among %d ranks", len(whole), c.size)
		}
		size := len(whole) / c.size
		return whole[c.rank*size:][:size], nil
	}
	if len(whole) != c.size*len(block) {
		return nil, invalid("%s has %d elements, and must have %d: the %d of %s for each of %d ranks",
			n.whole, len(whole), c.size*len(block), len(block), n.block, c.size)
	}
	if bulk.Overlap(bytesOf(whole), bytesOf(block)) && &block[0] != &whole[c.rank*len(block)] {
		return nil, invalid("dst and src overlap in part: %s must be apart from %s, or this rank's block of it", n.block, n.whole)
	}
	return block, nil
}

// rootsBlock is ownBlock where only the root has the whole, though others may pass it as both buffers.
func rootsBlock[T any](c *Comm, p *plan, whole, block []T, n names) ([]T, error) {
	if err := rooted[T](c, p); err != nil {
		return nil, err
	}
	if c.rank != p.root && !sameSlice(whole, block) {
		return block, nil
	}
	return ownBlock(c, whole, block, n)
}

// sameSlice is false for elements of no size, whose addresses say nothing.
func sameSlice[T any](a, b []T) bool {
	return len(a) == len(b) && len(bytesOf(a)) > 0 && &a[0] == &b[0]
}
