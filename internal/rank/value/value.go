// Package value says how a Go value travels, and encodes those that hold pointers.
//
// Each message can be decoded by itself. Its first byte gives its form, and is its version too:
//
//	formString  the bytes of a string
//	formStruct  a length as a uvarint; that many bytes of gob's type definitions; the rest of gob's stream
//	formBox     the same, for a struct whose one field is the value
//
// Gob takes far longer over the definitions than over a small value. So an encoder is kept
// with those that it has written, and a decoder with those that it has read.
package value

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/pml"
)

// No text in UTF-8 starts with a form, nor does a stream of gob.
const (
	formString = 0x80 + iota
	formStruct
	formBox
)

// Cache holds a rank's codecs. Its zero value is ready, and any goroutine may use it and them.
type Cache struct {
	codecs sync.Map // the reflect.Type of a T to its *Codec[T]
	// ofString is in codecs too. A look there would take a good part of a string's time.
	ofString atomic.Pointer[Codec[string]]
	buffers  sync.Pool
	nesting  nesting
}

// Codec is how a T travels.
type Codec[T any] struct {
	// Element is that of its messages.
	Element element.Type
	// Plain says that it travels as it lies in memory, and needs none of the methods.
	Plain bool

	err      error
	form     byte
	nesting  *nesting // nil if a T holds neither itself nor an interface
	encoders idle[encoder]
	decoders idle[decoder]
}

// For returns the codec of T, or why a T cannot be sent.
func For[T any](cache *Cache) (*Codec[T], error) {
	shortcut, isString := any(&cache.ofString).(*atomic.Pointer[Codec[T]])
	if isString {
		if c := shortcut.Load(); c != nil {
			return c, nil
		}
	}
	t := reflect.TypeFor[T]()
	known, ok := cache.codecs.Load(t)
	if !ok {
		known, _ = cache.codecs.LoadOrStore(t, newCodec[T](&cache.nesting))
	}
	c := known.(*Codec[T])
	if isString {
		shortcut.Store(c)
	}
	return c, c.err
}

func newCodec[T any](n *nesting) *Codec[T] {
	t := reflect.TypeFor[T]()
	if e, pointer := element.Of(t); pointer == nil && t.Size() <= math.MaxUint32 {
		return &Codec[T]{Element: e.Named(t), Plain: true}
	}
	var s shape
	if err := s.describe(t); err != nil {
		return &Codec[T]{err: fmt.Errorf("%w: a value of type %v cannot be sent: %w", pml.ErrInvalid, t, err)}
	}
	c := &Codec[T]{Element: element.Encoded(s.text), form: formBox}
	switch {
	case encodesItself(t):
	case t.Kind() == reflect.String:
		c.form = formString
	case t.Kind() == reflect.Struct:
		c.form = formStruct
	}
	if n.isUnbounded(t) {
		c.nesting = n
	}
	return c
}

// Append appends the message for v to dst. It is never empty.
func (c *Codec[T]) Append(dst []byte, v T) ([]byte, error) {
	if c.form == formString {
		return append(append(dst, formString), *asString(&v)...), nil
	}
	message, err := c.appendGob(dst, &box[T]{v})
	if err != nil {
		return dst, fmt.Errorf("%w: the value cannot be encoded: %v", pml.ErrInvalid, err) //nolint:errorlint // an encoder's error is not the call's
	}
	return message, nil
}

// Decode returns the value in a message, which shares no memory with it.
func (c *Codec[T]) Decode(message []byte) (v T, err error) {
	switch {
	case len(message) == 0:
		err = errors.New("it is empty")
	case message[0] == formString && c.form == formString:
		*asString(&v) = string(message[1:])
	case message[0] == formString:
		v, err = pointerTo[T](string(message[1:]))
	case message[0] == formStruct || message[0] == formBox:
		v, err = c.decodeGob(message[0], message[1:])
	default:
		err = fmt.Errorf("it starts with %#02x, which no value of this release does", message[0])
	}
	if err != nil {
		err = fmt.Errorf("%w: the message is not an encoded %v: %w", pml.ErrTypeMismatch, reflect.TypeFor[T](), err)
	}
	return v, err
}

// asString is sound only if the kind of T is String, as it is in a codec of formString.
func asString[T any](v *T) *string { return (*string)(unsafe.Pointer(v)) }

// pointerTo is for a string that is received through pointers, which a shape ignores.
func pointerTo[T any](s string) (T, error) {
	var v, zero T
	at := reflect.ValueOf(&v).Elem()
	for seen := map[reflect.Type]bool{}; at.Kind() == reflect.Pointer && !seen[at.Type()]; at = at.Elem() {
		seen[at.Type()] = true
		at.Set(reflect.New(at.Type().Elem()))
	}
	if at.Kind() != reflect.String || encodesItself(at.Type()) {
		return zero, errors.New("it is a string")
	}
	at.SetString(s)
	return v, nil
}

// Buffer is room for a message.
type Buffer struct{ Data []byte }

// Buffer returns an empty one.
func (cache *Cache) Buffer() *Buffer {
	if b, ok := cache.buffers.Get().(*Buffer); ok {
		return b
	}
	return new(Buffer)
}

// Release takes back a buffer that the engine has finished with.
func (cache *Cache) Release(b *Buffer) {
	if b.Data = b.Data[:0]; cap(b.Data) <= maxKeptBytes {
		cache.buffers.Put(b)
	}
}
