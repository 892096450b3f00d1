package mpi

import (
	"bytes"
	"encoding"
	"encoding/gob"
	"fmt"
	"reflect"
	"slices"

	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/pml"
)

// SendValue sends one value of any type that encoding/gob can encode, such as a
// string, a map or nested slices. As in gob, an empty slice or map and a pointer to
// a zero value may arrive as nil. A type with fields that gob would leave out is
// refused, though the contents of an interface are not checked. A value without
// pointers travels as one element, as with Send.
func SendValue[T any](c *Comm, v T, to, tag int) error {
	k := call{name: "SendValue", peer: to, tag: tag, direction: outward}
	if _, err := elementOf[T](c); err == nil {
		return send(c, &k, Whole([]T{v}), false)
	}
	b, err := encodeValue(c, v)
	if err := c.scrutinize(&k, len(b.Data), err); err != nil {
		return err
	}
	b.Timed = c.ctx != nil
	return c.send(&k, &b, false)
}

// RecvValue receives a value from SendValue. The two types must have the same shape
// and field names.
func RecvValue[T any](c *Comm, from, tag int) (T, Status, error) {
	k := call{name: "RecvValue", peer: from, tag: tag}
	if e, err := elementOf[T](c); err == nil {
		one := make([]T, 1)
		status, err := recv(c, &k, Whole(one))
		if err == nil && status.Count == 0 && from != ProcNull && e.Size > 0 {
			k.peer, k.tag = status.Source, status.Tag
			err = c.refuse(&k, 0, fmt.Errorf("%w: an empty message came for a value", ErrTypeMismatch))
		}
		return one[0], status, err
	}
	var v T
	var err error
	k.element, err = c.encodedElement(reflect.TypeFor[T]())
	if err := c.scrutinize(&k, 0, err); err != nil {
		return v, Status{}, err
	}
	data, status, err := recvAppend[byte](c, &k, &pml.Buffer{Type: uint32(k.element.Signature), Elem: 1, Timed: c.ctx != nil}, nil)
	if status.Count = 0; err != nil || from == ProcNull {
		return v, status, err
	}
	if v, err = decodeValue[T](data); err != nil {
		k.peer, k.tag = status.Source, status.Tag
		return v, status, c.refuse(&k, 0, err)
	}
	status.Count = 1
	return v, status, nil
}

// box lets gob carry a nil pointer, and a value of an interface type.
type box[T any] struct{ V T }

func encodeValue[T any](c *Comm, v T) (pml.Buffer, error) {
	e, err := c.encodedElement(reflect.TypeFor[T]())
	if err != nil {
		return pml.Buffer{}, err
	}
	if err := c.world.nesting.check(reflect.ValueOf(&v).Elem()); err != nil {
		return pml.Buffer{}, invalid("the value cannot be encoded: %v", err)
	}
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(&box[T]{v}); err != nil {
		return pml.Buffer{}, invalid("the value cannot be encoded: %v", err)
	}
	return pml.Buffer{Data: data.Bytes(), Type: uint32(e.Signature), Elem: 1}, nil
}

func decodeValue[T any](data []byte) (T, error) {
	var b box[T]
	if err := gob.NewDecoder(bytes.NewReader(data)).Decode(&b); err != nil {
		return b.V, fmt.Errorf("%w: the message is not an encoded %v: %w", ErrTypeMismatch, reflect.TypeFor[T](), err)
	}
	return b.V, nil
}

// encodedElement hashes the shape of t, since gob by itself skips fields that differ.
func (c *Comm) encodedElement(t reflect.Type) (element.Type, error) {
	if c == nil {
		return element.Type{}, errNilComm
	}
	w := c.world
	if known, ok := w.values.Load(t); ok {
		return known.(element.Type), nil
	}
	var s shape
	if err := s.describe(t); err != nil {
		return element.Type{}, invalid("a value of type %v cannot be sent: %v", t, err)
	}
	e := element.Encoded(s.text)
	w.values.Store(t, e)
	return e, nil
}

type shape struct {
	text []byte
	open []reflect.Type // those being described, so that a recursive type ends
}

func (s *shape) describe(t reflect.Type) error {
	if slices.Contains(s.open, t) {
		s.text = append(s.text, '^')
		return nil
	}
	s.open = append(s.open, t)
	defer func() { s.open = s.open[:len(s.open)-1] }()
	if encodesItself(t) {
		s.text = fmt.Append(s.text, t.Name(), ";")
		return checkEmbedded(t)
	}
	if t.Kind() == reflect.Pointer {
		return s.describe(t.Elem())
	}
	s.text = fmt.Append(s.text, t.Kind(), ";")
	switch t.Kind() {
	case reflect.Chan, reflect.Func, reflect.UnsafePointer:
		return fmt.Errorf("%v means nothing to another rank", t)
	case reflect.Map:
		if err := s.describe(t.Key()); err != nil {
			return err
		}
		return s.describe(t.Elem())
	case reflect.Array, reflect.Slice:
		return s.describe(t.Elem())
	case reflect.Struct:
		return s.describeFields(t)
	}
	return nil
}

func encodesItself(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[gob.GobEncoder]()) || p.Implements(reflect.TypeFor[encoding.BinaryMarshaler]())
}

// checkEmbedded refuses a struct that may owe its encoder to an embedded field, such as
// a time.Time: gob would send that field alone.
func checkEmbedded(t reflect.Type) error {
	if t.Kind() != reflect.Struct {
		return nil
	}
	for field := range t.Fields() {
		inner := field.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		switch {
		case !field.Anonymous || !encodesItself(inner):
		case t.NumField() > 1:
			return fmt.Errorf("%v embeds %v, whose encoder may leave out the other fields: give that field a name", t, field.Type)
		case inner != t:
			return checkEmbedded(inner)
		}
	}
	return nil
}

func (s *shape) describeFields(t reflect.Type) error {
	for field := range t.Fields() {
		if field.Name == "_" {
			continue
		}
		if !field.IsExported() {
			return fmt.Errorf("the field %s of %v is not exported, and would be lost", field.Name, t)
		}
		s.text = fmt.Append(s.text, field.Name, ":")
		if err := s.describe(field.Type); err != nil {
			return err
		}
	}
	s.text = append(s.text, '}')
	return nil
}
