package value

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"reflect"
	"slices"
)

// box lets gob carry a nil pointer, and a value of an interface type.
type box[T any] struct{ V T }

// as returns what gob is given in a form. A struct needs no box, and is faster without.
func (b *box[T]) as(form byte) any {
	if form == formStruct {
		return &b.V
	}
	return b
}

// encoder has written the definitions of its codec's type, and of some types for its interfaces.
// It is used only for values that hold just those, so gob writes no more.
type encoder struct {
	gob         *gob.Encoder
	concrete    []reflect.Type
	definitions []byte

	out  []byte
	last int // where in out the latest write began. Gob writes each definition and value apart
}

func (e *encoder) Write(p []byte) (int, error) {
	e.last, e.out = len(e.out), append(e.out, p...)
	return len(p), nil
}

func newEncoder(top reflect.Type, concrete []reflect.Type) (*encoder, error) {
	e := &encoder{concrete: concrete}
	e.gob = gob.NewEncoder(e)
	for _, t := range append([]reflect.Type{top}, concrete...) {
		// An empty array has gob define t, and calls no encoder of the program's.
		if err := e.gob.EncodeValue(reflect.Zero(reflect.ArrayOf(0, t))); err != nil {
			return nil, err
		}
		e.out = e.out[:e.last]
	}
	e.definitions, e.out = e.out, nil
	return e, nil
}

// defines ignores the order, which in a map is random.
func (e *encoder) defines(concrete []reflect.Type) bool {
	return len(concrete) == len(e.concrete) && !slices.ContainsFunc(concrete, func(t reflect.Type) bool { return !slices.Contains(e.concrete, t) })
}

func (c *Codec[T]) appendGob(dst []byte, b *box[T]) (_ []byte, err error) {
	var concrete []reflect.Type
	if c.nesting != nil {
		if concrete, err = c.nesting.check(reflect.ValueOf(&b.V).Elem()); err != nil {
			return nil, err
		}
	}
	e := c.encoders.take(func(e *encoder) bool { return e.defines(concrete) })
	if e == nil {
		if e, err = newEncoder(reflect.TypeOf(b.as(c.form)).Elem(), concrete); err != nil {
			return nil, err
		}
	}
	e.out = append(binary.AppendUvarint(append(dst, c.form), uint64(len(e.definitions))), e.definitions...)
	start := len(e.out)
	if err := e.gob.Encode(b.as(c.form)); err != nil {
		return nil, err
	}
	message := e.out
	// If gob has defined more after all, it would leave that out of the next message.
	if e.out = nil; e.last == start && len(message)-len(dst) <= maxKeptBytes {
		c.encoders.put(e)
	}
	return message, nil
}

// decoder has read some definitions. Gob numbers types in the order that a process meets
// them, so those of one type can differ from rank to rank.
type decoder struct {
	gob         *gob.Decoder
	definitions []byte
	in          bytes.Reader
}

func (c *Codec[T]) decodeGob(form byte, data []byte) (v T, err error) {
	size, n := binary.Uvarint(data)
	if n <= 0 || size > uint64(len(data)-n) {
		return v, errors.New("it ends within its type definitions")
	}
	stream := data[n:]
	definitions, small := stream[:size], len(stream) <= maxKeptBytes
	if d := c.decoders.take(func(d *decoder) bool { return small && bytes.Equal(d.definitions, definitions) }); d != nil {
		// A failure may be due to what this decoder has read before, so a new one has the last word.
		if v, err = c.decodeWith(d, form, stream[size:], small); err == nil {
			return v, nil
		}
	}
	d := &decoder{definitions: bytes.Clone(definitions)}
	d.gob = gob.NewDecoder(&d.in)
	return c.decodeWith(d, form, stream, small)
}

// decodeWith never keeps a decoder that has failed, whose state is unknown.
func (c *Codec[T]) decodeWith(d *decoder, form byte, stream []byte, keep bool) (T, error) {
	var b box[T]
	d.in.Reset(stream)
	err := d.gob.Decode(b.as(form))
	if d.in.Reset(nil); err == nil && keep {
		c.decoders.put(d)
	}
	return b.V, err
}
