package pml

import (
	"bytes"
	"context"
)

// Trade is a whole collective between two ranks, of at most one message each way.
// Its fields mean what they do in a Schedule.
//
// Deprecated: Use a Schedule.
type Trade struct {
	Type, Elem uint32
	Stamp      uint16
	Sends      bool
	Receive    Action // or Fence, for none
	Out, In    []byte // Out is also the other operand of Combine, and may be In
	Combine    func(dst, a, b []byte)
}

// Trade runs t, and reports true.
//
// Deprecated: Use Run.
func (c *Comm) Trade(ctx context.Context, t *Trade) (ok bool, err error) {
	other := 1 - int(c.rank)
	steps := []Step{{Action: SendStep, Peer: other, A: bytes.Clone(t.Out)}, {Action: t.Receive, Peer: other, Dst: t.In, A: t.Out}}
	if !t.Sends {
		steps = steps[1:]
	}
	return true, c.Run(ctx, &Schedule{Steps: steps, Type: t.Type, Elem: t.Elem, Stamp: t.Stamp, Combine: t.Combine})
}
