package rma

import (
	"context"
	"slices"

	"github.com/rankwire/rankwire/internal/mem/bulk"
	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/reduce"
	"github.com/rankwire/rankwire/pml"
)

type opcode uint8

const (
	put opcode = iota
	accumulate
	scatter // see Scatter
	// The rest have a reply.
	get
	fetch
	scatterFetch
	swap
	tryLock
	unlock
	flush
)

// access is one operation on a part. At and size are in bytes.
type access struct {
	opcode          opcode
	op              reduce.Op
	mode            LockMode
	kind            uint8 // of the elements, in a Mixed window
	at, size        int
	ticket          uint32 // of a tryLock
	operand, result []byte
	ctx             context.Context // if not nil, ends the wait for the reply of a tryLock or a flush
}

// mapped returns count elements of a rank's part, if nothing stands in the way of using
// them directly. What is read from them counts only if the window is still open afterwards.
func (w *Window) mapped(rank, offset, count int) ([]byte, bool) {
	if uint(rank) >= uint(len(w.targets)) {
		return nil, false
	}
	t := &w.targets[rank]
	if !t.mapped || offset < 0 || count > t.count-offset || w.closed.Load() || w.c.PML.Trouble(rank) != nil {
		return nil, false
	}
	return t.part.bytes(offset*w.size, count*w.size), true
}

func (w *Window) stillOpen() error {
	if w.closed.Load() {
		return errClosed
	}
	return nil
}

// Put writes src, of count elements, at an offset of a rank's part.
func (w *Window) Put(src []byte, count, rank, offset int) error {
	if dst, ok := w.mapped(rank, offset, count); ok {
		copy(dst, src)
		return w.stillOpen()
	}
	return w.do(rank, offset, count, &access{opcode: put, operand: src})
}

// Get is the reverse of Put.
func (w *Window) Get(dst []byte, count, rank, offset int) error {
	if src, ok := w.mapped(rank, offset, count); ok {
		copy(dst, src)
		return w.stillOpen()
	}
	return w.do(rank, offset, count, &access{opcode: get, result: dst})
}

// Flush returns when this rank's earlier accesses to a rank have taken effect.
func (w *Window) Flush(rank int) error {
	if _, ok := w.mapped(rank, 0, 0); ok {
		fence()
		return nil
	}
	return w.do(rank, 0, 0, &access{opcode: flush})
}

// TryFetchAdd is FetchAndOp with a sum of integers, where that is one instruction.
// Otherwise it reports false. The operand and the result are in the low bytes.
func (w *Window) TryFetchAdd(operand uint64, rank, offset int) (old uint64, ok bool) {
	if value, ok := w.mapped(rank, offset, 1); ok && w.targets[rank].adds {
		return fetchAdd(value, operand), !w.closed.Load()
	}
	return 0, false
}

// Accumulate combines src, of count elements, into a rank's part. The op fits the elements.
func (w *Window) Accumulate(src []byte, count, rank, offset int, op reduce.Op) error {
	return w.do(rank, offset, count, &access{opcode: accumulate, op: op, operand: src})
}

// GetAccumulate is Accumulate that fills old with the old values. With NoOp, src is ignored.
func (w *Window) GetAccumulate(old, src []byte, count, rank, offset int, op reduce.Op) error {
	if op == reduce.NoOp {
		src = nil
	} else if bulk.Overlap(old, src) {
		src = slices.Clone(src)
	}
	return w.do(rank, offset, count, &access{opcode: fetch, op: op, operand: src, result: old})
}

// FetchAndOp is GetAccumulate of one element.
func (w *Window) FetchAndOp(old, operand []byte, rank, offset int, op reduce.Op) error {
	return w.do(rank, offset, 1, &access{opcode: fetch, op: op, operand: operand, result: old})
}

// CompareAndSwap stores the second half of operands in one element, if that has the bits of the first.
func (w *Window) CompareAndSwap(old, operands []byte, rank, offset int) error {
	return w.do(rank, offset, 1, &access{opcode: swap, operand: operands, result: old})
}

// check returns what is wrong with an access. One to ProcNull has no bounds.
func (w *Window) check(rank, offset, count int) error {
	switch {
	case w.closed.Load():
		return errClosed
	case rank == pml.ProcNull:
		return nil
	case uint(rank) >= uint(len(w.targets)):
		return comm.Invalid("the rank must be from 0 to %d, or ProcNull", len(w.targets)-1)
	case offset < 0 || count > w.targets[rank].count-offset:
		return comm.Invalid("%d elements at offset %d leave that rank's %d", count, offset, w.targets[rank].count)
	}
	return nil
}

// do checks an access, and carries it out here, by RDMA, or by a message to its target.
func (w *Window) do(rank, offset, count int, a *access) error {
	if err := w.check(rank, offset, count); err != nil || rank == pml.ProcNull {
		return err
	}
	t := &w.targets[rank]
	if a.at, a.size = offset*w.size, count*w.size; !t.mapped {
		w.unmapped.RLock()
		defer w.unmapped.RUnlock()
		if w.closed.Load() {
			return errClosed
		}
		if rank != w.c.Rank {
			return w.reach(rank, a)
		}
	}
	if err := w.c.PML.Trouble(rank); err != nil {
		return err
	}
	if err := w.perform(t.part, w.c.Rank, a); err != nil {
		return err
	}
	return w.stillOpen()
}

// perform carries an access out for a rank.
func (w *Window) perform(p part, rank int, a *access) error {
	if w.isDetached(a) {
		return comm.Invalid("the memory is not attached to the window")
	}
	switch a.opcode {
	case put:
		copy(p.bytes(a.at, a.size), a.operand)
	case scatter, scatterFetch:
		for block := range a.blocks() {
			if err := w.perform(p, rank, block); err != nil {
				return err
			}
		}
	case get:
		copy(a.result, p.bytes(a.at, a.size))
	case accumulate, fetch:
		if a.op == reduce.NoOp {
			return w.update(p, a, func([]byte, int) {}) // it may have no operand
		}
		combine, err := w.kernel(a)
		if err != nil {
			return comm.Invalid("op: %v", err)
		}
		return w.update(p, a, func(value []byte, from int) { combine(value, value, a.operand[from:][:len(value)]) })
	case swap:
		return w.update(p, a, swapIfEqual(a.operand[:a.size], a.operand[a.size:]))
	case tryLock:
		holder, ticket := p.tryLock(rank, a.mode, a.ticket)
		w.showOrder()
		le.PutUint64(a.result, uint64(uint32(holder))|uint64(ticket)<<32)
	case unlock:
		w.showOrder()
		p.unlock(a.mode)
	case flush:
		fence()
	}
	return nil
}
