package mpi

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/rankwire/rankwire/internal/rank/exposed"
	"github.com/rankwire/rankwire/internal/rank/reduce"
)

// A rank that has not mapped a part sends its orders to a goroutine of the owner, which
// takes them one at a time. An order is one message, with a small operand inside it:
//
//	verb:1 op:1 mode:1 0:1 tag:4 at:8 size:8, operand
//
// A large Put follows with the order's tag, straight into the window. A reply has that tag + 1.

type verb uint8

const (
	put verb = iota
	accumulate
	// The rest have a reply.
	get
	fetch
	swap
	tryLock
	unlock
	flush
)

const (
	orderTag    = 0
	orderHeader = 24
	maxOperand  = 4 << 10
)

type order struct {
	verb            verb
	op              Op
	mode            exposed.Mode
	at, size        int
	operand, result []byte
}

func (w *window) combiner(o *order) (exposed.Change, error) {
	kernel, err := o.op.kernel(w.typ)
	if err == nil && kernel.User {
		err = invalid("op: a window takes only the built-in ops, since a function cannot travel")
	}
	operand := o.operand
	return func(value []byte, from int) { kernel.Combine(value, value, operand[from:][:len(value)]) }, err
}

// perform carries an order out for a rank.
func (w *window) perform(p exposed.Part, rank int, o *order) error {
	switch o.verb {
	case put:
		copy(p.Bytes(o.at, o.size), o.operand)
	case get:
		copy(o.result, p.Bytes(o.at, o.size))
	case accumulate, fetch:
		change, err := w.combiner(o)
		if err != nil {
			return err
		}
		return w.updater.Update(p, o.at, o.size, o.result, change)
	case swap:
		return w.updater.Update(p, o.at, o.size, o.result, exposed.Swap(o.operand[:o.size], o.operand[o.size:]))
	case tryLock:
		binary.NativeEndian.PutUint32(o.result, uint32(p.TryLock(rank, o.mode)))
	case unlock:
		p.Unlock(o.mode)
	case flush:
		p.Fence()
	}
	return nil
}

// operandRoom holds whole elements, and at least the two of a swap.
func (w *window) operandRoom() int {
	size := w.updater.ElementSize
	return max(maxOperand/size, 2) * size
}

// send gives an order to its target, and waits for the reply if there is one.
func (w *window) send(rank int, o *order) error {
	t := &w.targets[rank]
	if o.verb == accumulate || o.verb == fetch {
		if _, err := w.combiner(o); err != nil {
			return err
		}
	}
	for room := w.operandRoom(); o.verb == accumulate && o.size > room; {
		if err := w.send(rank, &order{verb: accumulate, op: o.op, at: o.at, size: room, operand: o.operand[:room]}); err != nil {
			return err
		}
		o.at, o.size, o.operand = o.at+room, o.size-room, o.operand[room:]
	}
	tag := int(w.orders.Add(1)%(1<<29))*2 + 1
	message := o.appendHeader(make([]byte, 0, orderHeader+min(len(o.operand), maxOperand)), tag)
	inline := len(o.operand) <= w.operandRoom()
	if inline {
		message = append(message, o.operand...)
	}
	if o.verb >= get {
		posted := t.posted.Load()
		status, err := Sendrecv(w.c, message, rank, orderTag, o.result, rank, tag+1)
		if err == nil && status.Count != len(o.result) {
			err = errors.Join(errors.New("the target could not carry it out"), w.c.pml.Lost(AnySource))
		}
		t.flushed.Store(posted)
		return err
	}
	defer t.posted.Add(1)
	if err := Send(w.c, message, rank, orderTag); err != nil || inline {
		return err
	}
	return Send(w.c, o.operand, rank, tag)
}

func (o *order) appendHeader(b []byte, tag int) []byte {
	b = append(b, byte(o.verb), byte(o.op.builtin), byte(o.mode), 0)
	le := binary.LittleEndian
	return le.AppendUint64(le.AppendUint64(le.AppendUint32(b, uint32(tag)), uint64(o.at)), uint64(o.size))
}

// readOrder reports whether an order is one that send makes, and within so many bytes.
func readOrder(b []byte, elementSize, bytes int) (o order, tag int, ok bool) {
	if len(b) < orderHeader {
		return o, 0, false
	}
	le := binary.LittleEndian
	o = order{verb: verb(b[0]), mode: exposed.Mode(b[2]), at: int(le.Uint64(b[8:])), size: int(le.Uint64(b[16:])), operand: b[orderHeader:]}
	o.op.builtin = reduce.Op(b[1])
	switch o.verb {
	case put:
		ok = len(o.operand) == o.size || len(o.operand) == 0
	case accumulate:
		ok = len(o.operand) == o.size
	case fetch:
		ok = o.size == elementSize && len(o.operand) == o.size
	case swap:
		ok = o.size == elementSize && len(o.operand) == 2*o.size
	default:
		ok = o.verb <= flush
	}
	inside := o.at >= 0 && o.size >= 0 && o.at <= bytes && o.size <= bytes-o.at
	return o, int(le.Uint32(b[4:])), ok && inside && o.at%elementSize == 0 && o.size%elementSize == 0
}

// serve runs until ctx ends, or no order can come.
func (w *window) serve(ctx context.Context) {
	c, size := w.c.WithContext(ctx), w.updater.ElementSize
	message, result := make([]byte, orderHeader+w.operandRoom()), make([]byte, max(size, 4))
	for lost := ProcNull; ; {
		status, err := Recv(c, message, AnySource, orderTag)
		if errors.Is(err, ErrPeerLost) && status.Source != lost {
			lost = status.Source // the same twice means that nobody is left
			continue
		}
		if err != nil {
			return
		}
		o, tag, ok := readOrder(message[:status.Count], size, w.targets[c.rank].count*size)
		if !ok {
			c.Revoke()
			return
		}
		w.obey(c, status.Source, tag, &o, result)
	}
}

// obey has nobody to tell of a failed transfer: its cause is known to the other side too.
func (w *window) obey(c *Comm, rank, tag int, o *order, result []byte) {
	own := w.targets[c.rank].part
	switch o.verb {
	case get:
		_ = Send(c, own.Bytes(o.at, o.size), rank, tag+1)
		return
	case put:
		if len(o.operand) < o.size {
			_, _ = Recv(c, own.Bytes(o.at, o.size), rank, tag)
			return
		}
	case fetch, swap:
		o.result = result[:o.size]
	case tryLock:
		o.result = result[:4]
	}
	switch err := w.perform(own, rank, o); {
	case o.verb >= get && err != nil:
		_ = Send[byte](c, nil, rank, tag+1)
	case o.verb >= get:
		_ = Send(c, o.result, rank, tag+1)
	case err != nil:
		c.Revoke() // the next Flush or Fence must not pass for a success
	}
}
