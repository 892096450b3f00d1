package coll

import (
	"sync"
	"sync/atomic"

	"github.com/rankwire/rankwire/internal/rank/coll/algo"
	"github.com/rankwire/rankwire/pml"
)

// Builder makes one schedule, by one call of a collective's method. In those, dst
// and src are either apart or in place, as each says.
type Builder struct {
	pml.Schedule
	group *Group
	team  *team // whom the steps being added are among
	// leaders is here so that pointing team at it allocates nothing.
	leaders team
	scratch
	next *Builder // in the pool
}

// Pool keeps builders for reuse. It is safe for concurrent use, and its zero is ready.
type Pool struct {
	first atomic.Pointer[Builder] // spares the usual, lone collective the mutex
	mu    sync.Mutex
	rest  *Builder
	idle  int
}

const (
	maxIdleBuilders = 16
	maxIdleSteps    = 1 << 14
)

// Get returns an empty builder for elements of a pml.Buffer's Type and Elem. It comes
// back by itself when its schedule ends in pml.Comm.Start, and otherwise by Put.
func (p *Pool) Get(g *Group, typ, elem uint32) *Builder {
	b := p.first.Swap(nil)
	if b == nil {
		b = p.another()
	}
	b.group, b.team, b.Type, b.Elem = g, &g.all, typ, elem
	return b
}

func (p *Pool) another() *Builder {
	p.mu.Lock()
	defer p.mu.Unlock()
	if b := p.rest; b != nil {
		p.rest, b.next = b.next, nil
		p.idle--
		return b
	}
	b := new(Builder)
	b.Release = func() { p.Put(b) }
	return b
}

// Put takes back a builder whose schedule is not running, and lets go of the caller's buffers.
func (p *Pool) Put(b *Builder) {
	clear(b.Steps)
	if b.Steps = b.Steps[:0]; cap(b.Steps) > maxIdleSteps {
		b.Steps = nil
	}
	b.Combine, b.UserOp, b.Roomy = nil, false, false
	b.reset()
	if p.first.CompareAndSwap(nil, b) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle < maxIdleBuilders {
		b.next, p.rest = p.rest, b
		p.idle++
	}
}

func (b *Builder) stamp(c algo.Collective, variant uint8, size, root int) {
	b.Stamp = stamp(c, b.group.forced.Algorithm[c], variant, size, root)
}

// stamp sums up what the ranks must agree on. Variant tells apart the forms of c.
func stamp(c algo.Collective, forced algo.Algorithm, variant uint8, size, root int) uint16 {
	const odd = 0x9e3779b97f4a7c15
	call := uint64(root)<<24 | uint64(variant)<<8 | uint64(forced)<<4 | uint64(c)
	return uint16((uint64(size)*odd>>7 ^ call) * odd >> 48)
}

// The variants that are not an op's ID.
const (
	varying   = 1 << 7
	exclusive = 1 << 7
	ofBytes   = 1 << 6
)

// use stamps a reduction, and sets its op.
func (b *Builder) use(c algo.Collective, op Op, form uint8, size, root int) {
	b.stamp(c, op.variant(b.Type)^form, size, root)
	b.Combine, b.UserOp = op.Combine, op.User
}

// variant sets bytes apart, since in a reduction they match no other type.
func (op *Op) variant(typ uint32) uint8 {
	if pml.Unnamed(typ) == pml.AnyType {
		return op.ID | ofBytes
	}
	return op.ID
}

// add appends a step. Those past the end are zero, so only what counts need be written.
func (b *Builder) add(action pml.Action) *pml.Step {
	n := len(b.Steps)
	if n == cap(b.Steps) {
		b.Steps = append(b.Steps, pml.Step{})
	}
	b.Steps = b.Steps[:n+1]
	step := &b.Steps[n]
	step.Action = action
	return step
}

// send starts a message. Nothing may write to buf until the next fence.
func (b *Builder) send(to int, buf []byte) {
	step := b.add(pml.SendStep)
	step.Peer, step.A = b.team.rank(to), buf
}

func (b *Builder) recv(from int, buf []byte) {
	step := b.add(pml.RecvStep)
	step.Peer, step.Dst = b.team.rank(from), buf
}

func (b *Builder) fence() {
	if n := len(b.Steps); n > 0 && b.Steps[n-1].Action != pml.Fence {
		b.add(pml.Fence)
	}
}

// Trim drops a last fence, which the end of a schedule implies.
func (b *Builder) Trim() {
	if last := len(b.Steps) - 1; last >= 0 && b.Steps[last].Action == pml.Fence {
		b.Steps[last], b.Steps = pml.Step{}, b.Steps[:last]
	}
}

func (b *Builder) copy(dst, src []byte) {
	if len(src) > 0 && !same(dst, src) {
		step := b.add(pml.CopyStep)
		step.Dst, step.A = dst, src
	}
}

// merge sets dst to own op other, or to other op own if that is from earlier ranks.
func (b *Builder) merge(dst, own, other []byte, earlier bool) {
	if len(dst) == 0 {
		return
	}
	if earlier {
		own, other = other, own
	}
	step := b.add(pml.CombineStep)
	step.Dst, step.A, step.B = dst, own, other
}

// fold is merge with a message from another rank, and includes a fence. Dst may be own.
func (b *Builder) fold(dst, own []byte, from int) {
	if !b.direct(len(dst), b.team.oneHost && !b.team.oversubscribed) {
		b.foldCopy(dst, own, from)
		return
	}
	step := b.add(pml.RecvAfter)
	if from < b.team.me {
		step.Action = pml.RecvBefore
	}
	step.Peer, step.Dst, step.A = b.team.rank(from), dst, own
	b.fence()
}

// foldCopy is fold by way of a whole copy. It writes to own only after its fence.
func (b *Builder) foldCopy(dst, own []byte, from int) {
	other := dst
	if same(dst, own) {
		other = b.spare(len(dst))
	}
	b.recv(from, other)
	b.fence()
	b.merge(dst, own, other, from < b.team.me)
}

// direct reports whether to reduce straight from the transport. That can rule RDMA out,
// so for a large message the caller says whether the saved copy is worth more.
func (b *Builder) direct(size int, evenLarge bool) bool {
	return size > 0 && !b.UserOp && b.Elem <= 64 && b.Elem&(b.Elem-1) == 0 &&
		b.group.forced.Direct.Or(size <= smallMessage || evenLarge)
}

// unfence makes the messages from step start on all begin at once, and leaves them running.
func (b *Builder) unfence(start int) {
	kept := b.Steps[:start]
	for _, step := range b.Steps[start:] {
		if step.Action != pml.Fence {
			kept = append(kept, step)
		}
	}
	clear(b.Steps[len(kept):])
	b.Steps = kept
}

// same reports whether two buffers start at one byte.
func same(a, b []byte) bool { return len(a) > 0 && len(b) > 0 && &a[0] == &b[0] }
