package value

import (
	"fmt"
	"reflect"
	"slices"
	"sync"
)

// gob follows a value by recursion, and a stack that overflows ends the process. So a value
// that could nest without bound is walked first.

// maxNesting levels fit the 1 GB to which Go limits a stack. A map or an interface takes gob more, and counts as several.
const maxNesting, costlyLevel = 1 << 20, 4

// nesting remembers which types can nest without bound.
type nesting struct{ unbounded sync.Map } // reflect.Type to bool

// walk is one pass over a value.
type walk struct {
	*nesting
	concrete []reflect.Type
}

// check returns the types in v's interfaces, once each, apart from those that gob knows without a definition.
func (n *nesting) check(v reflect.Value) ([]reflect.Type, error) {
	w := walk{nesting: n}
	err := w.visit(v, &path{})
	return w.concrete, err
}

func (w *walk) note(t reflect.Type) {
	if predeclared := t.PkgPath() == "" && isScalar(t); !predeclared && !slices.Contains(w.concrete, t) {
		w.concrete = append(w.concrete, t)
	}
}

func isScalar(t reflect.Type) bool {
	return t.Kind() <= reflect.Complex128 || t.Kind() == reflect.String
}

func (n *nesting) isUnbounded(t reflect.Type) bool {
	if isScalar(t) {
		return false
	}
	known, ok := n.unbounded.Load(t)
	if !ok {
		known, _ = n.unbounded.LoadOrStore(t, reachesItselfOrAnInterface(t, map[reflect.Type]bool{}))
	}
	return known.(bool)
}

func reachesItselfOrAnInterface(t reflect.Type, open map[reflect.Type]bool) bool {
	if encodesItself(t) {
		return false
	}
	if open[t] || t.Kind() == reflect.Interface {
		return true
	}
	open[t] = true
	defer delete(open, t)
	switch t.Kind() {
	case reflect.Map:
		return reachesItselfOrAnInterface(t.Key(), open) || reachesItselfOrAnInterface(t.Elem(), open)
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return reachesItselfOrAnInterface(t.Elem(), open)
	case reflect.Struct:
		for field := range t.Fields() {
			if field.IsExported() && reachesItselfOrAnInterface(field.Type, open) {
				return true
			}
		}
	}
	return false
}

// path is how far down a walk has come. It finds a cycle by Brent's method: each pointer, slice
// or map is compared with one above it, which is replaced whenever the depth has doubled.
type path struct {
	depth, markedAt int
	marked          reference
}

type reference struct {
	typ     reflect.Type
	address uintptr
	length  int
}

func (p *path) enter(v reflect.Value) error {
	switch kind := v.Kind(); {
	case kind == reflect.Map || kind == reflect.Interface:
		p.depth += costlyLevel
	case kind != reflect.Pointer || v.Type().Elem().Kind() == reflect.Pointer:
		p.depth++
	}
	if p.depth > maxNesting {
		return fmt.Errorf("it is nested more than %d levels deep", maxNesting)
	}
	if kind := v.Kind(); kind != reflect.Pointer && kind != reflect.Slice && kind != reflect.Map || v.IsNil() {
		return nil
	}
	own := reference{typ: v.Type(), address: v.Pointer()}
	if v.Kind() == reflect.Slice {
		own.length = v.Len()
	}
	if own == p.marked {
		return fmt.Errorf("it is cyclic: a %v contains itself", v.Type())
	}
	if p.depth >= 2*p.markedAt {
		p.marked, p.markedAt = own, p.depth
	}
	return nil
}

func (w *walk) visit(v reflect.Value, above *path) (err error) {
	p := *above
	for ; v.IsValid() && w.isUnbounded(v.Type()); v = v.Elem() {
		if err = p.enter(v); err != nil {
			return err
		}
		switch v.Kind() {
		case reflect.Interface:
			if !v.IsNil() {
				w.note(v.Elem().Type())
			}
			continue
		case reflect.Pointer:
			continue
		case reflect.Map:
			return w.visitMap(v, &p)
		case reflect.Struct:
			for i := 0; i < v.NumField() && err == nil; i++ {
				if field := v.Field(i); field.CanInterface() {
					err = w.visit(field, &p)
				}
			}
		default:
			for i := 0; i < v.Len() && err == nil; i++ {
				err = w.visit(v.Index(i), &p)
			}
		}
		break
	}
	return err
}

func (w *walk) visitMap(v reflect.Value, p *path) (err error) {
	for entries := v.MapRange(); err == nil && entries.Next(); {
		if err = w.visit(entries.Key(), p); err == nil {
			err = w.visit(entries.Value(), p)
		}
	}
	return err
}
