package rma

import (
	"github.com/rankwire/rankwire/internal/rank/reduce"
	"github.com/rankwire/rankwire/internal/rank/view"
	"github.com/rankwire/rankwire/pml"
)

// maxPiece bounds the packed copy of a view.
const maxPiece = 256 << 10

// PutView is Put from a view.
func (w *Window) PutView(src view.Bytes, rank, offset int) error {
	count := src.Size() / w.size
	if src.Layout == nil {
		return w.Put(src.Data, count, rank, offset)
	}
	if dst, ok := w.mapped(rank, offset, count); ok {
		src.Pack(dst, 0)
		return w.stillOpen()
	}
	return w.inPieces(rank, offset, count, func(piece []byte, from, n int) error {
		src.Pack(piece, from*w.size)
		return w.Put(piece, n, rank, offset+from)
	})
}

// GetView is Get into a view.
func (w *Window) GetView(dst view.Bytes, rank, offset int) error {
	count := dst.Size() / w.size
	if dst.Layout == nil {
		return w.Get(dst.Data, count, rank, offset)
	}
	if src, ok := w.mapped(rank, offset, count); ok {
		dst.Unpack(src, 0)
		return w.stillOpen()
	}
	return w.inPieces(rank, offset, count, func(piece []byte, from, n int) error {
		err := w.Get(piece, n, rank, offset+from)
		if err == nil {
			dst.Unpack(piece, from*w.size)
		}
		return err
	})
}

// AccumulateView is Accumulate from a view.
func (w *Window) AccumulateView(src view.Bytes, rank, offset int, op reduce.Op) error {
	count := src.Size() / w.size
	if src.Layout == nil {
		return w.Accumulate(src.Data, count, rank, offset, op)
	}
	return w.inPieces(rank, offset, count, func(piece []byte, from, n int) error {
		src.Pack(piece, from*w.size)
		return w.Accumulate(piece, n, rank, offset+from, op)
	})
}

// inPieces checks a whole access, and then calls move with room for n of its elements at a time.
func (w *Window) inPieces(rank, offset, count int, move func(piece []byte, from, n int) error) error {
	if err := w.check(rank, offset, count); err != nil || rank == pml.ProcNull {
		return err
	}
	most := min(max(maxPiece/w.size, 1), count)
	room := make([]byte, most*w.size)
	for from := 0; from < count; from += most {
		n := min(most, count-from)
		if err := move(room[:n*w.size], from, n); err != nil {
			return err
		}
	}
	return nil
}
