// Package view has the elements that a view picks out of a slice, for the public packages to share.
package view

import (
	"unsafe"

	"github.com/rankwire/rankwire/internal/mem/layout"
	"github.com/rankwire/rankwire/pml"
)

// Of is what mpi.View is defined as, and so converts from. It has no methods, and its fields stay hidden there.
type Of[T any] struct {
	data   []T         // from the first element picked to the last
	layout *pml.Layout // nil if they are adjacent
	count  int
}

// New returns the view of count elements that a layout, which may be nil, picks out of data.
func New[T any](data []T, l *pml.Layout, count int) Of[T] { return Of[T]{data, l, count} }

// Parts is the reverse of New.
func Parts[T any](v Of[T]) (data []T, l *pml.Layout, count int) { return v.data, v.layout, v.count }

// Bytes is a view without its type.
type Bytes struct {
	Data   []byte
	Layout *pml.Layout // nil for all of Data
}

// BytesOf is sound only for a T without pointers.
func BytesOf[T any](v Of[T]) Bytes {
	var zero T
	return Bytes{unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(v.data))), uintptr(len(v.data))*unsafe.Sizeof(zero)), v.layout}
}

func (v Bytes) layout() *layout.Layout[pml.Dim] { return (*layout.Layout[pml.Dim])(v.Layout) }

// Size is the length of the packed form.
func (v Bytes) Size() int {
	if v.Layout == nil {
		return len(v.Data)
	}
	return v.layout().Size()
}

// Pack fills packed with the packed form from an offset on.
func (v Bytes) Pack(packed []byte, offset int) {
	if v.Layout == nil {
		copy(packed, v.Data[offset:])
		return
	}
	var at layout.Cursor[pml.Dim]
	at.Seek(v.layout(), offset)
	at.Pack(v.layout(), packed, v.Data)
}

// Unpack is the reverse of Pack.
func (v Bytes) Unpack(packed []byte, offset int) {
	if v.Layout == nil {
		copy(v.Data[offset:], packed)
		return
	}
	var at layout.Cursor[pml.Dim]
	at.Seek(v.layout(), offset)
	at.Unpack(v.layout(), v.Data, packed)
}
