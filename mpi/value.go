package mpi

import (
	"fmt"
	"reflect"

	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/internal/rank/value"
	"github.com/rankwire/rankwire/pml"
)

// SendValue sends one value of any type that encoding/gob can encode, such as a
// string, a map or nested slices. As in gob, an empty slice or map and a pointer to
// a zero value may arrive as nil. A type with fields that gob would leave out is
// refused, though the contents of an interface are not checked. A value without
// pointers travels as one element, as with Send.
func SendValue[T any](c *Comm, v T, to, tag int) error {
	k := call{name: "SendValue", peer: to, tag: tag, direction: outward}
	codec, err := prepareValue[T](c, &k)
	if err != nil {
		return err
	}
	if codec == nil {
		return c.send(&k, c.valueBuffer(&k, bytesOf([]T{v})), false)
	}
	room := c.world.values.Buffer()
	if room.Data, err = codec.Append(room.Data, v); err == nil {
		err = c.send(&k, c.valueBuffer(&k, room.Data), false)
	} else {
		err = c.refuse(&k, 0, err)
	}
	c.world.values.Release(room)
	return err
}

// IsendValue starts a SendValue. It sends a copy, so v and all that it points to may
// be changed as soon as it returns.
func IsendValue[T any](c *Comm, v T, to, tag int) Request {
	k := call{name: "IsendValue", peer: to, tag: tag, direction: outward}
	codec, err := prepareValue[T](c, &k)
	if err != nil {
		return c.refused(k.name, err)
	}
	var data []byte
	if codec == nil {
		data = bytesOf([]T{v})
	} else if data, err = codec.Append(nil, v); err != nil {
		return c.refused(k.name, c.refuse(&k, 0, err))
	}
	return Request{c, c.pml.Isend(c.valueBuffer(&k, data), to, tag, false), k.name}
}

// RecvValue receives a value from SendValue or IsendValue. The two types must have the
// same shape and field names. A value without pointers may also come from Send, or go
// to Recv, and then only the shape counts.
func RecvValue[T any](c *Comm, from, tag int) (v T, status Status, err error) {
	k := call{name: "RecvValue", peer: from, tag: tag}
	codec, err := prepareValue[T](c, &k)
	if err != nil {
		return v, status, err
	}
	if codec == nil {
		return recvPlain[T](c, &k)
	}
	room := c.world.values.Buffer()
	room.Data, status, err = recvAppend(c, &k, c.valueBuffer(&k, room.Data[:cap(room.Data)]), room.Data)
	if status.Count = 0; err == nil && from != ProcNull {
		if v, err = codec.Decode(room.Data); err == nil {
			status.Count = 1
		} else {
			k.peer, k.tag = status.Source, status.Tag
			err = c.refuse(&k, 0, err)
		}
	}
	c.world.values.Release(room)
	return v, status, err
}

func recvPlain[T any](c *Comm, k *call) (T, Status, error) {
	one := make([]T, 1)
	got, err := c.pml.Recv(c.ctx, c.valueBuffer(k, bytesOf(one)), k.peer, k.tag)
	status, err := c.finish(k.name, got, err)
	if err == nil && status.Count == 0 && k.peer != ProcNull && k.element.Size > 0 {
		k.peer, k.tag = status.Source, status.Tag
		err = c.refuse(k, 0, fmt.Errorf("%w: an empty message came for a value", ErrTypeMismatch))
	}
	return one[0], status, err
}

// valueElement finds what a T travels as. The codec is nil if that is itself.
func valueElement[T any](c *Comm) (element.Type, *value.Codec[T], error) {
	if c == nil || reflect.TypeFor[T]().Kind() <= reflect.Complex128 {
		e, err := elementOf[T](c)
		return e, nil, err
	}
	codec, err := value.For[T](&c.world.values)
	if codec.Plain {
		return codec.Element, nil, nil
	}
	return codec.Element, codec, err
}

// prepareValue is prepare for a value.
func prepareValue[T any](c *Comm, k *call) (codec *value.Codec[T], err error) {
	k.element, codec, err = valueElement[T](c)
	bytes := 0
	if codec == nil && k.direction == outward {
		bytes = int(k.element.Size)
	}
	return codec, c.scrutinize(k, bytes, err)
}

func (c *Comm) valueBuffer(k *call, data []byte) *pml.Buffer {
	return &pml.Buffer{Data: data, Type: uint32(k.element.Signature), Elem: k.element.Size, Timed: c.ctx != nil}
}
