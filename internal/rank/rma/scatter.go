package rma

import (
	"iter"

	"github.com/rankwire/rankwire/internal/rank/reduce"
)

// Scatter writes many blocks to one rank of a Mixed window. Small ones share a message,
// whose operand has for each at:8 size:2 and the bytes.
type Scatter struct {
	Window *Window
	Rank   int
	// The blocks are accumulated, or with Kind 0 put.
	Kind uint8
	Op   reduce.Op
	// Old, if not nil, gets the old values of blocks that are accumulated, one after the other.
	Old    []byte
	blocks []byte
	size   int // of their bytes
}

const blockHeader, maxBlock = 10, maxOperand / 2

// Add may leave the block to a later call, or to Send.
func (s *Scatter) Add(src []byte, offset int) error {
	w := s.Window
	if err := w.check(s.Rank, offset, len(src)); err != nil {
		return err
	}
	alone := len(src) > maxBlock || s.Rank == w.c.Rank || w.targets[s.Rank].mapped
	if alone || len(s.blocks)+blockHeader+len(src) > maxOperand {
		if err := s.Send(); err != nil {
			return err
		}
	}
	switch {
	case !alone:
		s.blocks = append(le.AppendUint16(le.AppendUint64(s.blocks, uint64(offset)), uint16(len(src))), src...)
		s.size += len(src)
		return nil
	case s.Kind == 0:
		return w.Put(src, len(src), s.Rank, offset)
	}
	return w.Update(take(&s.Old, len(src)), src, len(src), s.Rank, offset, s.Kind, s.Op)
}

// take cuts n bytes off a buffer, which may be nil.
func take(b *[]byte, n int) (first []byte) {
	if *b != nil {
		first, *b = (*b)[:n], (*b)[n:]
	}
	return first
}

// Send ends a Scatter.
func (s *Scatter) Send() error {
	if len(s.blocks) == 0 {
		return nil
	}
	a := access{opcode: scatter, kind: s.Kind, op: s.Op, operand: s.blocks, result: take(&s.Old, s.size)}
	if s.blocks, s.size = s.blocks[:0], 0; a.result != nil {
		a.opcode = scatterFetch
	}
	return s.Window.do(s.Rank, 0, 0, &a)
}

// blocks yields the accesses of a scatter. One that is cut short has no operand.
func (a *access) blocks() iter.Seq[*access] {
	return func(yield func(*access) bool) {
		result, block := a.result, access{opcode: accumulate, kind: a.kind, op: a.op}
		if a.kind == 0 {
			block.opcode = put
		}
		for rest := a.operand; len(rest) > 0; rest = rest[blockHeader+block.size:] {
			if block.operand = nil; len(rest) >= blockHeader {
				block.at, block.size = int(le.Uint64(rest)), int(le.Uint16(rest[8:]))
				if block.size <= len(rest)-blockHeader {
					block.operand = rest[blockHeader:][:block.size]
					block.result = take(&result, block.size)
				}
			}
			if !yield(&block) || block.operand == nil {
				return
			}
		}
	}
}
