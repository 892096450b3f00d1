package mpi

import (
	"math"
	"reflect"
	"unsafe"

	"github.com/rankwire/rankwire/internal/rank/element"
)

// elementOf refuses types that hold pointers. Since most calls start here, it refuses a nil c too.
func elementOf[T any](c *Comm) (element.Type, error) {
	if c == nil {
		return element.Type{}, errNilComm
	}
	t := reflect.TypeFor[T]()
	if kind := t.Kind(); kind <= reflect.Complex128 {
		var zero T
		return element.Type{Signature: numberSignature(kind), Size: uint32(unsafe.Sizeof(zero))}, nil
	}
	return c.world.compositeElement(t)
}

type checkedElement struct {
	element.Type
	err error
}

func (w *world) compositeElement(t reflect.Type) (element.Type, error) {
	known, ok := w.elements.Load(t)
	if !ok {
		known, _ = w.elements.LoadOrStore(t, checkElement(t))
	}
	return known.(checkedElement).Type, known.(checkedElement).err
}

func checkElement(t reflect.Type) checkedElement {
	e, pointer := element.Of(t)
	switch {
	case pointer != nil:
		return checkedElement{err: invalid("the element type %v holds a pointer (%v): use numbers, and arrays "+
			"and structs of them, or else SendValue", t, pointer)}
	case t.Size() > math.MaxUint32:
		return checkedElement{err: invalid("the element type %v has %d bytes, and the limit is 4 GiB", t, t.Size())}
	}
	return checkedElement{Type: e}
}
