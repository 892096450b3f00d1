package binding

import (
	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/pml"
)

// collective is a call on its way to the core, which moves adjacent bytes. Buffers with gaps go by way of copies.
type collective struct {
	comm.Collective
	c     *communicator
	after []func()  // once it has succeeded
	shown *datatype // whose handle an op of the program's gets, or nil
}

func (k *collective) run() {
	check(k.c.core.Run(forever, &k.Collective))
	for _, do := range k.after {
		do()
	}
}

func (k *collective) start() abi.Handle {
	r := newRequest(&k.c.object, must(k.c.core.Start(forever, &k.Collective)))
	if k.shown != nil {
		k.shown.reductions.Add(1)
	}
	if after, shown := k.after, k.shown; after != nil || shown != nil {
		r.finish = func(err error) error {
			for i := 0; err == nil && i < len(after); i++ {
				after[i]()
			}
			if shown != nil {
				shown.release()
			}
			return err
		}
	}
	return r.handle
}

// on starts every plan, and reports whether the communicator has two groups.
func (k *collective) on(c *communicator, kind comm.Kind) (inter bool) {
	k.c, k.Kind, k.Root, k.Element = c, kind, pml.ProcNull, element.Bytes()
	return c.isInter()
}

// rootedAt reports whether this rank is the root.
func (k *collective) rootedAt(root int) bool {
	k.Root = k.c.root(root)
	return root == k.c.rank
}

// moves says that each block is like b.
func (k *collective) moves(b buffer) {
	if k.Bytes = b.size(); k.Bytes > 0 {
		if k.Element.Signature = b.Signature; b.unit != nil && b.unit.Number != nil {
			k.Element.Size = uint32(b.unit.Size)
		}
	}
}

// movesBytesOf is moves for blocks of any length. Their type is checked if they all have the same.
func (k *collective) movesBytesOf(lists ...[]buffer) {
	found := false
	for _, blocks := range lists {
		for _, b := range blocks {
			if b.size() > 0 && found && b.Signature != k.Element.Signature {
				k.Element = element.Bytes()
				return
			} else if b.size() > 0 {
				k.Element.Signature, found = b.Signature, true
			}
		}
	}
}

// output returns the memory that b's packed form must come to.
func (k *collective) output(b buffer) []byte {
	if b.isPlain() {
		return b.bytes()
	}
	v := b.view()
	if v.Layout == nil {
		return v.Data
	}
	packed := make([]byte, b.size())
	k.after = append(k.after, func() { v.Unpack(packed, 0) })
	return packed
}

// roomy follows the plan of a call whose blocks go straight to their ranks. As in MPICH, these may be
// shorter than their room, on which programs rely.
func (k *collective) roomy() { k.Irregular.Roomy = true }

// roomFor is output for a block that may not fill b, whose rest must stay as it is.
func (k *collective) roomFor(b buffer) []byte {
	room := k.output(b)
	if k.after != nil {
		b.view().Pack(room, 0)
	}
	return room
}

// adjacent returns the sizes of blocks, and their memory if they follow each other without a gap.
func adjacent(blocks []buffer) (whole []byte, sizes []int, total int) {
	var start address
	gaps, sizes := false, make([]int, len(blocks))
	for i, b := range blocks {
		if sizes[i] = b.size(); total == 0 {
			start = b.at + address(b.True.Lower)
		}
		gaps = gaps || sizes[i] > 0 && (!b.IsRun(b.count) || b.at+address(b.True.Lower) != start+address(total))
		total += sizes[i]
	}
	if gaps {
		return nil, sizes, total
	}
	return bytesAt(start, total), sizes, total
}

// joinedInput returns the packed forms of blocks, one after the other.
func joinedInput(blocks []buffer) (packed []byte, sizes []int) {
	packed, sizes, total := adjacent(blocks)
	if len(packed) < total {
		packed = make([]byte, 0, total)
	}
	for i := 0; len(packed) < total; i++ {
		packed = append(packed, blocks[i].packed()...)
	}
	return packed, sizes
}

// joinedOutput is output for several blocks.
func (k *collective) joinedOutput(blocks []buffer) (packed []byte, sizes []int) {
	packed, sizes, total := adjacent(blocks)
	if len(packed) < total {
		if k.Irregular.Roomy {
			packed, _ = joinedInput(blocks) // what no block fills must stay as it is
		} else {
			packed = make([]byte, total)
		}
		rest, to := packed, views(blocks)
		k.after = append(k.after, func() {
			for i, v := range to {
				v.Unpack(rest[:sizes[i]], 0)
				rest = rest[sizes[i]:]
			}
		})
	}
	return packed, sizes
}

// varying is four arguments: an address, a count and a displacement for each rank, and a datatype.
type varying struct {
	at                    address
	counts, displacements numbers
	datatype              abi.Handle
}

func (v varying) blocks(n int) []buffer {
	all := make([]buffer, n)
	for i := range all {
		b := data{v.at, v.counts.get(i), v.datatype}.buffer()
		all[i] = b.part(v.displacements.get(i), b.count)
	}
	return all
}

// typed is varying with a datatype for each rank, and displacements in bytes. Those of wideTyped are always MPI_Aint.
type (
	typed struct {
		at                    address
		counts, displacements numbers
		datatypes             array[abi.Handle]
	}
	wideTyped = typed
)

func (v typed) blocks(n int) []buffer {
	all := make([]buffer, n)
	for i, h := range v.datatypes.slice(n) {
		if v.counts.get(i) == 0 {
			h = abi.Byte // programs leave the datatype of an empty block unset
		}
		all[i] = data{v.at + address(v.displacements.get(i)), v.counts.get(i), h}.buffer()
	}
	return all
}

func (d data) blocks(n int) []buffer { return d.buffer().blocks(n) }
