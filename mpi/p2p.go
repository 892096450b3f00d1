package mpi

import (
	"context"
	"math"
	"reflect"
	"slices"
	"unsafe"

	"github.com/rankwire/rankwire/internal/mem/bulk"
	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/internal/rank/view"
	"github.com/rankwire/rankwire/pml"
)

const (
	// AnySource lets a receive match a message from any rank.
	AnySource = pml.AnySource
	// AnyTag lets a receive match a message with any tag.
	AnyTag = pml.AnyTag
	// ProcNull is the rank that is nobody. A send to it or a receive from it ends at once.
	ProcNull = pml.ProcNull
)

// Status describes a message. Count is in elements.
type Status struct{ Source, Tag, Count int }

// bytesOf is sound only for a T that elementOf has accepted. The engine keeps the
// result in a request, so the compiler puts s on the heap, where it never moves.
func bytesOf[T any](s []T) []byte {
	var zero T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), uintptr(len(s))*unsafe.Sizeof(zero))
}

// describeNumbers is right only if T, whose kind is given, is a number. For any other, b.Type is over Complex128.
func describeNumbers[T any](b *pml.Buffer, kind reflect.Kind, buf []T) {
	b.Data, b.Type, b.Elem = bytesOf(buf), uint32(numberSignature(kind)), uint32(unsafe.Sizeof(buf[0]))
}

// numberSignature is what element.Of comes to for a number.
func numberSignature(kind reflect.Kind) element.Signature {
	if kind == reflect.Uint8 {
		return pml.AnyType
	}
	return element.Signature(kind)
}

// finish turns the engine's outcome into the program's.
func (c *Comm) finish(name string, status pml.Status, err error) (Status, error) {
	if err != nil {
		err = c.explain(name, err)
	}
	return Status(status), err
}

// usual spots a call that needs no more than describeNumbers: numbers, a rank, a tag and no context.
// Both are inlined, which prepare is too large for.
func (c *Comm) usual(b *pml.Buffer, peer, tag int) bool {
	return c != nil && b.Type <= uint32(reflect.Complex128) && uint(peer) < uint(c.size) && uint(tag) <= math.MaxInt32 && c.ctx == nil
}

// prepare checks the arguments of any call, and describes its buffer.
func prepare[T any](c *Comm, k *call, b *pml.Buffer, v View[T]) (err error) {
	k.element, err = elementOf[T](c)
	data, layout, _ := view.Parts(view.Of[T](v))
	b.Data, b.Layout, b.Type, b.Elem = bytesOf(data), layout, uint32(k.element.Signature), k.element.Size
	b.Timed = err == nil && c.ctx != nil
	return c.scrutinize(k, v.Len()*int(b.Elem), err)
}

// scrutinize checks the peer, the tag and the context. It starts from the element's error.
func (c *Comm) scrutinize(k *call, bytes int, err error) error {
	wild := k.direction == inward
	switch {
	case err != nil:
	case uint(k.peer) >= uint(c.size) && k.peer != ProcNull && (k.peer != AnySource || !wild):
		err = invalid("the rank is %d, and must be from 0 to %d, or ProcNull, or in a receive AnySource", k.peer, c.size-1)
	case uint(k.tag) > math.MaxInt32 && (k.tag != AnyTag || !wild):
		err = invalid("the tag is %d, and must be from 0 to %d, or in a receive AnyTag", k.tag, math.MaxInt32)
	case c.ctx != nil:
		err = c.ctx.Err()
	}
	if err == nil {
		return nil
	}
	return c.refuse(k, bytes, err)
}

// Send sends buf to a rank, and returns once buf may be reused. For a small message
// that can be before the receive is posted; a correct program does not rely on it.
func Send[T any](c *Comm, buf []T, to, tag int) error {
	var b pml.Buffer
	if describeNumbers(&b, reflect.TypeFor[T]().Kind(), buf); !c.usual(&b, to, tag) {
		return send(c, &call{name: "Send", peer: to, tag: tag, direction: outward}, Whole(buf), false)
	}
	if err := c.pml.Send(c.ctx, &b, to, tag, false); err != nil {
		return c.explain("Send", err)
	}
	return nil
}

// Ssend is Send, but returns only once a receive has matched the message.
func Ssend[T any](c *Comm, buf []T, to, tag int) error {
	return send(c, &call{name: "Ssend", peer: to, tag: tag, direction: outward}, Whole(buf), true)
}

func send[T any](c *Comm, k *call, buf View[T], synchronous bool) error {
	var b pml.Buffer
	if err := prepare(c, k, &b, buf); err != nil {
		return err
	}
	return c.send(k, &b, synchronous)
}

func (c *Comm) send(k *call, b *pml.Buffer, synchronous bool) error {
	if err := c.pml.Send(c.ctx, b, k.peer, k.tag, synchronous); err != nil {
		return c.explain(k.name, err)
	}
	return nil
}

// Recv waits for a message, and stores it at the start of buf.
func Recv[T any](c *Comm, buf []T, from, tag int) (Status, error) {
	var b pml.Buffer
	if describeNumbers(&b, reflect.TypeFor[T]().Kind(), buf); !c.usual(&b, from, tag) {
		return recv(c, &call{name: "Recv", peer: from, tag: tag}, Whole(buf))
	}
	status, err := c.pml.Recv(c.ctx, &b, from, tag)
	return c.finish("Recv", status, err)
}

func recv[T any](c *Comm, k *call, buf View[T]) (Status, error) {
	var b pml.Buffer
	if err := prepare(c, k, &b, buf); err != nil {
		return Status{}, err
	}
	status, err := c.pml.Recv(c.ctx, &b, k.peer, k.tag)
	return c.finish(k.name, status, err)
}

// RecvAppend receives a message of any length, and appends it to dst. Unlike Probe
// and then Recv, it is safe when several goroutines receive at once.
func RecvAppend[T any](c *Comm, dst []T, from, tag int) ([]T, Status, error) {
	k := call{name: "RecvAppend", peer: from, tag: tag}
	var b pml.Buffer
	if err := prepare(c, &k, &b, Whole(dst[len(dst):cap(dst)])); err != nil {
		return dst, Status{}, err
	}
	return recvAppend(c, &k, &b, dst)
}

func recvAppend[T any](c *Comm, k *call, b *pml.Buffer, dst []T) ([]T, Status, error) {
	status, err := c.pml.RecvGrow(c.ctx, b, k.peer, k.tag, func(size int) []byte {
		dst = slices.Grow(dst, k.element.Count(size))
		return bytesOf(dst[len(dst):cap(dst)])
	})
	if err != nil {
		return dst, Status(status), c.explain(k.name, err)
	}
	return dst[:len(dst)+status.Count], Status(status), nil
}

// Sendrecv sends and receives at once, so that ranks can shift data round a ring
// without deadlock. The two buffers must not overlap. If only the send fails, the
// Status still describes the message that was received.
func Sendrecv[T any](c *Comm, send []T, to, sendTag int, recv []T, from, recvTag int) (Status, error) {
	return sendrecv(c, "Sendrecv", Whole(send), to, sendTag, Whole(recv), from, recvTag)
}

func sendrecv[T any](c *Comm, name string, send View[T], to, sendTag int, recv View[T], from, recvTag int) (Status, error) {
	sending := call{name: name, peer: to, tag: sendTag, direction: outward}
	receiving := call{name: name, peer: from, tag: recvTag}
	var out, in pml.Buffer
	if err := prepare(c, &sending, &out, send); err != nil {
		return Status{}, err
	}
	if err := prepare(c, &receiving, &in, recv); err != nil {
		return Status{}, err
	}
	if to != ProcNull && from != ProcNull && out.Layout == nil && in.Layout == nil && bulk.Overlap(out.Data, in.Data) {
		return Status{}, c.fail(name, invalid("send and recv overlap"))
	}
	status, err := c.pml.Sendrecv(c.ctx, &out, to, sendTag, &in, from, recvTag)
	return c.finish(name, status, err)
}

// Isend starts a Send. The program leaves buf unchanged until the request has ended.
func Isend[T any](c *Comm, buf []T, to, tag int) Request {
	var b pml.Buffer
	if describeNumbers(&b, reflect.TypeFor[T]().Kind(), buf); !c.usual(&b, to, tag) {
		return isend(c, &call{name: "Isend", peer: to, tag: tag, direction: outward}, Whole(buf), false)
	}
	return Request{c, c.pml.Isend(&b, to, tag, false), "Isend"}
}

// Issend starts an Ssend.
func Issend[T any](c *Comm, buf []T, to, tag int) Request {
	return isend(c, &call{name: "Issend", peer: to, tag: tag, direction: outward}, Whole(buf), true)
}

func isend[T any](c *Comm, k *call, buf View[T], synchronous bool) Request {
	var b pml.Buffer
	if err := prepare(c, k, &b, buf); err != nil {
		return c.refused(k.name, err)
	}
	return Request{c, c.pml.Isend(&b, k.peer, k.tag, synchronous), k.name}
}

// Irecv starts a Recv. The program leaves buf alone until the request has ended.
func Irecv[T any](c *Comm, buf []T, from, tag int) Request {
	var b pml.Buffer
	if describeNumbers(&b, reflect.TypeFor[T]().Kind(), buf); !c.usual(&b, from, tag) {
		return irecv(c, &call{name: "Irecv", peer: from, tag: tag}, Whole(buf))
	}
	return Request{c, c.pml.Irecv(&b, from, tag), "Irecv"}
}

func irecv[T any](c *Comm, k *call, buf View[T]) Request {
	var b pml.Buffer
	if err := prepare(c, k, &b, buf); err != nil {
		return c.refused(k.name, err)
	}
	return Request{c, c.pml.Irecv(&b, k.peer, k.tag), k.name}
}

// SendInit makes a persistent request, which sends buf each time it is started.
// Wait does not release it: Free does.
func SendInit[T any](c *Comm, buf []T, to, tag int) Request {
	return persist(c, &call{name: "SendInit", peer: to, tag: tag, direction: outward}, Whole(buf))
}

// RecvInit makes a persistent request, which receives into buf each time it is started.
func RecvInit[T any](c *Comm, buf []T, from, tag int) Request {
	return persist(c, &call{name: "RecvInit", peer: from, tag: tag}, Whole(buf))
}

func persist[T any](c *Comm, k *call, buf View[T]) Request {
	var b pml.Buffer
	switch err := prepare(c, k, &b, buf); {
	case err != nil:
		return c.refused(k.name, err)
	case k.direction == outward:
		return Request{c, c.pml.SendInit(&b, k.peer, k.tag), k.name}
	}
	return Request{c, c.pml.RecvInit(&b, k.peer, k.tag), k.name}
}

// Discard drops one such message, now or when it comes, and its send succeeds. It is for the
// reply to a request that was given up, and so ignores c's context. It does not wait. A rank or
// tag that Recv would refuse panics.
func Discard(c *Comm, from, tag int) {
	k := call{name: "Discard", peer: from, tag: tag}
	if err := c.must(k.name).WithContext(context.Background()).scrutinize(&k, 0, nil); err != nil {
		panic(err)
	}
	c.pml.Discard(from, tag)
}

// Probe waits for a message, and describes it in elements of T without receiving it.
func Probe[T any](c *Comm, from, tag int) (Status, error) {
	k := call{name: "Probe", peer: from, tag: tag}
	var b pml.Buffer
	if err := prepare(c, &k, &b, View[T]{}); err != nil {
		return Status{}, err
	}
	status, err := c.pml.Probe(c.ctx, &b, from, tag)
	return c.finish(k.name, status, err)
}

// Iprobe is Probe without the wait. It reports whether there is a message.
func Iprobe[T any](c *Comm, from, tag int) (Status, bool, error) {
	k := call{name: "Iprobe", peer: from, tag: tag}
	var b pml.Buffer
	if err := prepare(c, &k, &b, View[T]{}); err != nil {
		return Status{}, false, err
	}
	switch status, found, err := c.pml.Iprobe(&b, from, tag); {
	case err != nil:
		return Status(status), false, c.explain(k.name, err)
	case found:
		return Status(status), true, nil
	}
	return Status{}, false, nil
}
