package mpi

import (
	"fmt"
	"hash/crc32"
	"math"
	"reflect"
	"unsafe"

	"github.com/rankwire/rankwire/pml"
)

// element is what messages need to know of a type.
type element struct {
	signature signature
	size      uint32
}

// signature is what both sides of a message must agree on: the reflect.Kind of a
// number, or a hash of a layout under one of the two flags.
type signature uint32

const (
	structFlag signature = 1 << 31
	valueFlag  signature = 1 << 30
)

func hashed(flag signature, description []byte) signature {
	return flag | signature(crc32.ChecksumIEEE(description)>>2)
}

func (s signature) String() string {
	switch {
	case s == pml.AnyType:
		return "byte"
	case s&structFlag != 0:
		return fmt.Sprintf("struct (layout %08x)", uint32(s))
	case s&valueFlag != 0:
		return fmt.Sprintf("encoded value (shape %08x)", uint32(s))
	}
	return reflect.Kind(s).String()
}

// count returns how many elements so many bytes hold.
func (e element) count(bytes int) int { return pml.Count(bytes, e.size) }

func (e element) amount(bytes int) string {
	if e.size <= 1 {
		return fmt.Sprintf("%d bytes", bytes)
	}
	return fmt.Sprintf("%d elements (%d bytes)", e.count(bytes), bytes)
}

// elementOf refuses types that hold pointers.
func elementOf[T any](w *world) (element, error) {
	t := reflect.TypeFor[T]()
	if kind := t.Kind(); kind <= reflect.Complex128 {
		var zero T
		return element{numberSignature(kind), uint32(unsafe.Sizeof(zero))}, nil
	}
	return w.compositeElement(t)
}

// describeNumbers is right only if T, whose kind is given, is a number. For any other, b.Type is over Complex128.
func describeNumbers[T any](b *pml.Buffer, kind reflect.Kind, buf []T) {
	b.Data, b.Type, b.Elem = bytesOf(buf), uint32(numberSignature(kind)), uint32(unsafe.Sizeof(buf[0]))
}

func numberSignature(kind reflect.Kind) signature {
	if kind == reflect.Uint8 {
		return pml.AnyType
	}
	return signature(kind)
}

type checkedElement struct {
	element
	err error
}

func (w *world) compositeElement(t reflect.Type) (element, error) {
	known, ok := w.elements.Load(t)
	if !ok {
		known, _ = w.elements.LoadOrStore(t, checkElement(t))
	}
	return known.(checkedElement).element, known.(checkedElement).err
}

func checkElement(t reflect.Type) checkedElement {
	s, pointer := layoutSignature(t)
	switch {
	case pointer != nil:
		return checkedElement{err: invalid("the element type %v holds a pointer (%v): use numbers, and arrays "+
			"and structs of them, or else SendValue", t, pointer)}
	case t.Size() > math.MaxUint32:
		return checkedElement{err: invalid("the element type %v has %d bytes, and the limit is 4 GiB", t, t.Size())}
	}
	return checkedElement{element: element{s, uint32(t.Size())}}
}

// layoutSignature ignores names. As in MPI, an array or a struct of just one kind of
// number matches a run of those numbers. It returns the first part that is a pointer, if any.
func layoutSignature(t reflect.Type) (s signature, pointer reflect.Type) {
	switch kind := t.Kind(); {
	case kind <= reflect.Complex128:
		return numberSignature(kind), nil
	case kind == reflect.Array:
		return layoutSignature(t.Elem())
	case kind != reflect.Struct:
		return 0, t
	}
	var layout []byte
	var uniform uintptr // bytes of the same kind as the first field
	for field := range t.Fields() {
		if field.Type.Size() == 0 {
			continue
		}
		own, pointer := layoutSignature(field.Type)
		if pointer != nil {
			return 0, pointer
		}
		if layout == nil {
			s = own
		}
		if own == s {
			uniform += field.Type.Size()
		}
		layout = fmt.Append(layout, field.Offset, field.Type.Size(), uint32(own), ";")
	}
	if uniform == t.Size() {
		return s, nil
	}
	return hashed(structFlag, fmt.Append(layout, t.Size())), nil
}

// bytesOf is sound only for a T that elementOf has accepted. The engine keeps the
// result in a request, so the compiler puts s on the heap, where it never moves.
func bytesOf[T any](s []T) []byte {
	var zero T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), uintptr(len(s))*unsafe.Sizeof(zero))
}
