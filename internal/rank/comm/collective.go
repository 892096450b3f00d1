package comm

import (
	"context"
	"fmt"
	"strings"

	"github.com/rankwire/rankwire/internal/mem/bulk"
	"github.com/rankwire/rankwire/internal/rank/coll"
	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/pml"
)

// Collective is one call. Its buffers are apart, or in place as the methods of coll.Builder
// allow, and one that this rank does not use is empty.
type Collective struct {
	Shape
	// Name is that of the program's call.
	Name      string
	Op        *coll.Op // of a reduction
	Dst, Src  []byte
	Irregular *Irregular // or nil
}

// Shape is all that a collective's messages depend on, apart from the communicator and the op.
type Shape struct {
	Kind    Kind
	Element element.Type
	Root    int // or pml.ProcNull
	Bytes   int // of the buffer or, where there is a block for each rank, of one
}

// Kind says which collective.
type Kind int

// The kinds. The root of a Bcast has only a Src, and the others only a Dst.
const (
	Barrier Kind = iota
	Bcast
	Reduce
	Allreduce
	Scan
	Exscan
	ReduceScatter
	Gather
	Scatter
	Allgather
	Alltoall
)

// Run runs k to its end.
func (c *Comm) Run(ctx context.Context, k *Collective) error { return c.RunOn(ctx, k, k.Dst, k.Src) }

// run takes the builder back.
func (c *Comm) run(ctx context.Context, k *Collective, b *coll.Builder) error {
	err := c.admit(ctx, k, b, nil)
	if err == nil {
		err = c.PML.Run(ctx, &b.Schedule)
	}
	c.World.builders.Put(b)
	return err
}

// Start is Run without the wait.
func (c *Comm) Start(ctx context.Context, k *Collective) (pml.Handle, error) {
	b := c.build(k)
	if err := c.admit(ctx, k, b, k.input()); err != nil {
		c.World.builders.Put(b)
		return 0, err
	}
	return c.PML.Start(&b.Schedule), nil
}

// Init makes k a persistent request.
func (c *Comm) Init(ctx context.Context, k *Collective) pml.Handle {
	b := c.build(k)
	c.describe(ctx, k, b, k.input())
	return c.PML.Init(&b.Schedule)
}

// input is what the program must not change while k runs.
func (k *Collective) input() []byte {
	if bulk.Overlap(k.Dst, k.Src) || k.Irregular != nil && k.Irregular.Layout != nil {
		return nil
	}
	return k.Src
}

// Barrier is for the library's own use.
func (c *Comm) Barrier(ctx context.Context) error {
	return c.Run(ctx, &Collective{Name: "Barrier", Shape: Shape{Kind: Barrier, Root: pml.ProcNull}})
}

// Allgather is for the library's own use. It returns every rank's block.
func (c *Comm) Allgather(ctx context.Context, name string, block []byte) ([]byte, error) {
	all := make([]byte, len(block)*c.Group.Size())
	return all, c.Run(ctx, &Collective{Shape: Shape{Allgather, element.Counts(), pml.ProcNull, len(block)}, Name: name, Dst: all, Src: block})
}

func (c *Comm) builder(e element.Type) *coll.Builder {
	return c.World.builders.Get(c.placement, uint32(e.Signature), e.Size)
}

func (c *Comm) build(k *Collective) *coll.Builder {
	b := c.builder(k.Element)
	if k.Irregular != nil {
		c.addIrregularSteps(b, k)
	} else {
		c.addSteps(b, k.Shape, k.Op, k.Dst, k.Src)
	}
	return b
}

func (c *Comm) addSteps(b *coll.Builder, s Shape, op *coll.Op, dst, src []byte) {
	switch s.Kind {
	case Barrier:
		b.Barrier()
	case Bcast:
		if c.Rank == s.Root {
			dst = src
		}
		b.Bcast(dst, s.Root)
	case Reduce:
		b.Reduce(dst, src, *op, s.Root)
	case Allreduce:
		b.Allreduce(dst, src, *op)
	case Scan:
		b.Scan(dst, src, *op)
	case Exscan:
		b.Exscan(dst, src, *op)
	case ReduceScatter:
		b.ReduceScatter(dst, src, *op)
	case Gather:
		b.Gather(dst, src, s.Root)
	case Scatter:
		b.Scatter(dst, src, s.Root)
	case Allgather:
		b.Allgather(dst, src)
	case Alltoall:
		b.Alltoall(dst, src, s.Bytes)
	}
}

// admit is the last check before anything is sent. Input is what the program must not change meanwhile.
func (c *Comm) admit(ctx context.Context, k *Collective, b *coll.Builder, input []byte) error {
	if ctx != nil && ctx.Err() != nil {
		c.PML.Revoke() // the other ranks may have started
		return ctx.Err()
	}
	c.describe(ctx, k, b, input)
	return nil
}

func (c *Comm) describe(ctx context.Context, k *Collective, b *coll.Builder, input []byte) {
	b.Timed = ctx != nil && ctx.Done() != nil
	if c.World.Settings.Check {
		b.Claim = k.claim(input)
	}
}

// claim describes k to the other ranks, when the job is being checked.
func (k *Collective) claim(input []byte) *pml.Claim {
	claim := &pml.Claim{Terms: k.Name, Input: input}
	if v := k.Irregular; v != nil && v.Layout != nil && k.Src != nil {
		claim.Views = []pml.Buffer{{Data: k.Src, Layout: v.Layout}}
	} else if v != nil {
		for _, part := range v.Send {
			claim.Views = append(claim.Views, pml.Buffer{Data: part.Data, Layout: part.Layout})
		}
	}
	// The two forms of a collective work together.
	if rest, nonblocking := strings.CutPrefix(k.Name, "I"); nonblocking {
		claim.Terms = strings.ToUpper(rest[:1]) + rest[1:]
	}
	claim.Terms = strings.TrimSuffix(claim.Terms, "View")
	if k.Root != pml.ProcNull {
		claim.Terms += fmt.Sprint(", root ", k.Root)
	}
	if k.Op != nil {
		claim.Terms += ", op " + k.Op.Name
	}
	switch e := k.Element; {
	case e.Size == 0 || e == element.Counts():
	case k.Bytes == varies || k.Irregular != nil && k.Kind != Bcast:
		claim.Elements = ", " + e.Signature.String()
	default:
		claim.Terms += fmt.Sprintf(", %d bytes", k.Bytes)
		claim.Elements = fmt.Sprintf(" (%d of %v)", e.Count(k.Bytes), e.Signature)
	}
	return claim
}
