package value

import (
	"encoding"
	"encoding/gob"
	"fmt"
	"reflect"
	"slices"
)

// shape describes a type for its signature, since gob by itself skips fields that differ.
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
