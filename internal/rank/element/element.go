// Package element describes the elements of a buffer: all that messages need to know of their type.
package element

import (
	"fmt"
	"hash/crc32"
	"reflect"

	"github.com/rankwire/rankwire/pml"
)

// Type is a kind of element.
type Type struct {
	Signature Signature
	Size      uint32
}

// Signature is what both sides of a message must agree on: the reflect.Kind of a
// number, or a hash of a layout under one of the two flags. Both flags are set by pml.Named.
type Signature uint32

const (
	structFlag Signature = 1 << 31
	valueFlag  Signature = 1 << 30
)

// Bytes matches every other type.
func Bytes() Type { return Type{pml.AnyType, 1} }

// Counts is that of the lengths which a collective finds out by itself. It matches no data but bytes.
func Counts() Type { return Type{valueFlag, 8} }

// Encoded is that of the bytes of an encoded value, whose type has a shape.
func Encoded(shape []byte) Type { return Type{hashed(valueFlag, shape), 1} }

// Of returns the type of t's elements, or else the first part of t that is a pointer.
// The size of t must fit.
func Of(t reflect.Type) (e Type, pointer reflect.Type) {
	s, pointer := layoutSignature(t)
	return Type{s, uint32(t.Size())}, pointer
}

// Named returns e, the type of t's elements, for a call in which the names of fields count too.
func (e Type) Named(t reflect.Type) Type {
	if names := appendNames(nil, t); names != nil {
		e.Signature = Signature(pml.Named(uint32(e.Signature), crc32.ChecksumIEEE(fmt.Append(names, uint32(e.Signature)))))
	}
	return e
}

func appendNames(names []byte, t reflect.Type) []byte {
	switch t.Kind() {
	case reflect.Array:
		return appendNames(names, t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if field.Name != "_" && field.Type.Size() > 0 {
				names = append(appendNames(fmt.Appendf(names, "%s %d{", field.Name, field.Offset), field.Type), '}')
			}
		}
	}
	return names
}

func hashed(flag Signature, description []byte) Signature {
	return flag | Signature(crc32.ChecksumIEEE(description)>>2)
}

func (s Signature) String() string {
	switch {
	case s == pml.AnyType:
		return "byte"
	case pml.Unnamed(uint32(s)) != uint32(s):
		return fmt.Sprintf("struct (layout and field names %08x)", uint32(s))
	case uint32(s) >= pml.Mixed(0) && uint32(s) < 2*pml.Mixed(0):
		return "a C datatype of several kinds of number"
	case s&structFlag != 0:
		return fmt.Sprintf("struct (layout %08x)", uint32(s))
	case s&valueFlag != 0:
		return fmt.Sprintf("encoded value (shape %08x)", uint32(s))
	}
	if s > Signature(reflect.UnsafePointer) {
		return "a number that only C has"
	}
	return reflect.Kind(s).String()
}

// Count returns how many elements so many bytes hold.
func (e Type) Count(bytes int) int { return pml.Count(bytes, e.Size) }

// Amount puts a length into words.
func (e Type) Amount(bytes int) string {
	if e.Size <= 1 {
		return fmt.Sprintf("%d bytes", bytes)
	}
	return fmt.Sprintf("%d elements (%d bytes)", e.Count(bytes), bytes)
}

// layoutSignature ignores names. As in MPI, an array or a struct of just one kind of
// number matches a run of those numbers.
func layoutSignature(t reflect.Type) (s Signature, pointer reflect.Type) {
	switch kind := t.Kind(); {
	case kind == reflect.Uint8:
		return pml.AnyType, nil
	case kind <= reflect.Complex128:
		return Signature(kind), nil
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
