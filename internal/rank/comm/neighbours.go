package comm

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/rankwire/rankwire/internal/rank/coll"
	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/pml"
)

// Exchange sends parcels to ranks that do not expect them. Room is called for each that comes.
// The elements are not empty.
func (c *Comm) Exchange(ctx context.Context, name string, e element.Type, out []pml.Parcel, room func(from, size int) []byte) error {
	k, b := Collective{Name: name, Shape: Shape{Kind: Barrier, Element: e, Root: pml.ProcNull, Bytes: varies}}, c.builder(e)
	b.Barrier()
	b.Stamp++ // a plain Barrier is another call
	if err := c.admit(ctx, &k, b, nil); err != nil {
		c.World.builders.Put(b)
		return err
	}
	return c.PML.Exchange(ctx, out, &pml.Buffer{Type: uint32(e.Signature), Elem: e.Size, Timed: b.Timed}, &b.Schedule, room)
}

// HaloInit makes a persistent collective of k's parts, once all ranks have found that theirs pair off.
func (c *Comm) HaloInit(ctx context.Context, k *Collective) (pml.Handle, error) {
	var out []pml.Parcel
	sent := lengthsByRank(k.Irregular.Send)
	for _, rank := range slices.Sorted(maps.Keys(sent)) {
		out = append(out, pml.Parcel{Rank: rank, Data: AppendCounts(AppendCounts(nil, int(k.Element.Signature)), sent[rank]...)})
	}
	offers := map[int][]byte{}
	if err := c.Exchange(ctx, k.Name, element.Counts(), out, func(from, size int) []byte {
		offers[from] = make([]byte, size)
		return offers[from]
	}); err != nil {
		return 0, err
	}
	if err := c.FirstError(ctx, k.Name, c.pairOff(k, offers)); err != nil {
		return 0, err
	}
	isVoid := func(part coll.Part) bool { return part.Rank == pml.ProcNull || len(part.Data) == 0 }
	k.Irregular.Recv, k.Irregular.Send = slices.DeleteFunc(k.Irregular.Recv, isVoid), slices.DeleteFunc(k.Irregular.Send, isVoid)
	b := c.build(k)
	if c.describe(ctx, k, b, nil); b.Claim != nil {
		b.Claim.Terms = "" // the parts have been compared, and a step involves only neighbours
	}
	return c.PML.Init(&b.Schedule), nil
}

// lengthsByRank leaves out the empty parts at the end of each rank's, which need no partner.
func lengthsByRank(parts []coll.Part) map[int][]int {
	lengths := map[int][]int{}
	for _, part := range slices.Backward(parts) {
		if size := part.Size(); part.Rank != pml.ProcNull && (size > 0 || lengths[part.Rank] != nil) {
			lengths[part.Rank] = append(lengths[part.Rank], size)
		}
	}
	for _, list := range lengths {
		slices.Reverse(list)
	}
	return lengths
}

func (c *Comm) pairOff(k *Collective, offers map[int][]byte) error {
	wanted, e := lengthsByRank(k.Irregular.Recv), k.Element
	for _, from := range slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(offers)), maps.Keys(wanted)))) {
		offer, theirs := ReadCounts(offers[from]), e.Signature
		if offer != nil {
			offer, theirs = offer[1:], element.Signature(offer[0])
		}
		switch {
		case theirs != e.Signature && theirs != pml.AnyType && e.Signature != pml.AnyType:
			return fmt.Errorf("%w: rank %d sends %v to rank %d, which receives %v", pml.ErrTypeMismatch, from, theirs, c.Rank, e.Signature)
		case !slices.Equal(offer, wanted[from]):
			return fmt.Errorf("%w: rank %d sends parts of %v bytes to rank %d, which expects %v", pml.ErrDisagree, from, offer, c.Rank, wanted[from])
		}
	}
	return nil
}
