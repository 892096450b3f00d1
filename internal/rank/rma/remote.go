package rma

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"github.com/rankwire/rankwire/internal/rank/reduce"
	"github.com/rankwire/rankwire/pml"
)

// A rank that has not mapped a part sends its accesses to a goroutine of the owner, which
// takes them one at a time. An access is one message, with a small operand inside it:
//
//	opcode:1 op:1 mode:1 kind:1 tag:4 at:8 size:8, operand
//
// A tryLock has its ticket for an operand, and a fetch by NoOp needs none. A large Put follows
// with the access's tag, straight into the window. A reply has that tag + 1.

const (
	accessTag    = 0
	accessHeader = 24
	maxOperand   = 4 << 10
)

var le = binary.LittleEndian

func buffer(data []byte) *pml.Buffer { return &pml.Buffer{Data: data, Elem: 1} }

// operandRoom holds whole elements, and at least the two of a swap.
func operandRoom(elementSize int) int { return max(maxOperand/elementSize, 2) * elementSize }

// send gives an access to its target, and waits for the reply if there is one.
func (w *Window) send(rank int, a *access) error {
	c, t, ctx := w.c.PML, &w.targets[rank], context.Background()
	for room := operandRoom(w.elementSize(a.kind)); (a.opcode == accumulate || a.opcode == fetch) && a.size > room; {
		if err := w.send(rank, a.cut(room)); err != nil {
			return err
		}
	}
	tag := int(w.sent.Add(1)%(1<<29))*2 + 1
	message := a.appendHeader(make([]byte, 0, accessHeader+min(len(a.operand), maxOperand)), tag)
	inline := len(a.operand) <= operandRoom(w.size)
	if inline {
		message = append(message, a.operand...)
	}
	if a.opcode == tryLock {
		message = le.AppendUint32(message, a.ticket)
	}
	if a.opcode >= get {
		posted := t.posted.Load()
		status, err := w.ask(rank, message, tag+1, a)
		if err == nil && status.Count != len(a.result) {
			err = errors.Join(errors.New("the target could not carry it out"), c.Lost(pml.AnySource))
		}
		if err == nil {
			t.flushed.Store(posted)
		}
		return err
	}
	defer t.posted.Add(1)
	if err := c.Send(ctx, buffer(message), rank, accessTag, false); err != nil || inline {
		return err
	}
	return c.Send(ctx, buffer(a.operand), rank, tag, false)
}

// cut takes the first n bytes off an access that combines, and returns their access.
func (a *access) cut(n int) *access {
	first := &access{opcode: a.opcode, op: a.op, kind: a.kind, at: a.at, size: n, operand: take(&a.operand, n), result: take(&a.result, n)}
	a.at, a.size = a.at+n, a.size-n
	return first
}

// answerPatience is how long a reply is still waited for when its context has ended.
const answerPatience = 50 * time.Millisecond

// ask sends an access that has a reply. If the wait is given up, the access still takes effect, and a try is then undone.
func (w *Window) ask(rank int, message []byte, replyTag int, a *access) (pml.Status, error) {
	c, engine := w.c.PML, w.c.World.Engine
	if a.ctx == nil || a.ctx.Done() == nil {
		return c.Sendrecv(context.Background(), buffer(message), rank, accessTag, buffer(a.result), rank, replyTag)
	}
	reply := make([]byte, len(a.result))
	handles := []pml.Handle{c.Irecv(buffer(reply), rank, replyTag)}
	_ = engine.Free(c.Isend(buffer(message), rank, accessTag, false)) // if the send fails, so does the receive
	ended, status, err := engine.WaitAny(a.ctx, handles)
	if ended < 0 {
		ctx, cancel := context.WithTimeout(context.Background(), answerPatience)
		defer cancel()
		ended, status, err = engine.WaitAny(ctx, handles)
	}
	if ended >= 0 {
		copy(a.result, reply)
		return status, err
	}
	if mode := a.mode; a.opcode == tryLock {
		engine.OnComplete(handles[0], func(_ pml.Status, err error) {
			if err == nil {
				go w.undoTry(context.Background(), rank, mode, reply) // it waits, and the program's callbacks must not
			}
		})
	}
	_ = engine.Free(handles[0]) // nobody else has the handle
	return status, a.ctx.Err()
}

func (a *access) appendHeader(b []byte, tag int) []byte {
	b = append(b, byte(a.opcode), byte(a.op), byte(a.mode), a.kind)
	return le.AppendUint64(le.AppendUint64(le.AppendUint32(b, uint32(tag)), uint64(a.at)), uint64(a.size))
}

// readAccess reports whether an access is one that send makes, and within so many bytes.
func (w *Window) readAccess(b []byte, bytes int) (a access, tag int, ok bool) {
	if len(b) < accessHeader {
		return a, 0, false
	}
	a = access{
		opcode: opcode(b[0]), op: reduce.Op(b[1]), mode: LockMode(b[2]), kind: b[3],
		at: int(le.Uint64(b[8:])), size: int(le.Uint64(b[16:])), operand: b[accessHeader:],
	}
	elementSize := w.elementSize(a.kind)
	if elementSize == 0 {
		return a, 0, false
	}
	switch a.opcode {
	case put:
		ok = len(a.operand) == a.size || len(a.operand) == 0
	case accumulate:
		ok = len(a.operand) == a.size
	case scatter, scatterFetch:
		ok = true
		for block := range a.blocks() {
			ok = ok && block.operand != nil && w.holds(block, bytes)
		}
	case fetch:
		ok = a.size <= operandRoom(elementSize) && (len(a.operand) == a.size || a.op == reduce.NoOp)
	case swap:
		ok = a.size == elementSize && len(a.operand) == 2*a.size
	case tryLock:
		if ok = len(a.operand) == 4; ok {
			a.ticket = le.Uint32(a.operand)
		}
	default:
		ok = a.opcode <= flush
	}
	tag = int(le.Uint32(b[4:]))
	return a, tag, ok && w.holds(&a, bytes) && tag < 1<<30
}

// holds reports whether an access is of whole elements, within so many bytes.
func (w *Window) holds(a *access, bytes int) bool {
	return a.at >= 0 && a.size >= 0 && a.at <= bytes && a.size <= bytes-a.at && a.at%w.size == 0 && a.size%w.elementSize(a.kind) == 0
}

// serve runs until ctx ends, or no access can come.
func (w *Window) serve(ctx context.Context) {
	message, result := make([]byte, accessHeader+operandRoom(w.size)), make([]byte, operandRoom(w.size))
	for lost := pml.ProcNull; ctx.Err() == nil; {
		status, err := w.c.PML.Recv(ctx, buffer(message), pml.AnySource, accessTag)
		if errors.Is(err, pml.ErrPeerLost) && status.Source != lost {
			lost = status.Source // the same twice means that nobody is left
			continue
		}
		if err != nil {
			return
		}
		a, tag, ok := w.readAccess(message[:status.Count], len(w.Local()))
		if !ok || w.isDetached(&a) {
			w.c.PML.Revoke()
			return
		}
		w.handle(ctx, status.Source, tag, &a, result)
	}
}

// handle has nobody to tell of a failed transfer: its cause is known to the other side too.
func (w *Window) handle(ctx context.Context, rank, tag int, a *access, result []byte) {
	c, own := w.c.PML, w.own
	switch a.opcode {
	case get:
		_ = c.Send(ctx, buffer(own.bytes(a.at, a.size)), rank, tag+1, false)
		return
	case put:
		if len(a.operand) < a.size {
			_, _ = c.Recv(ctx, buffer(own.bytes(a.at, a.size)), rank, tag)
			return
		}
	case fetch, swap:
		a.result = result[:a.size]
	case scatterFetch:
		size := 0
		for block := range a.blocks() {
			size += block.size
		}
		a.result = result[:size]
	case tryLock:
		a.result = result[:lockReplySize]
	}
	switch err := w.perform(own, rank, a); {
	case a.opcode >= get && err != nil:
		_ = c.Send(ctx, buffer(nil), rank, tag+1, false)
	case a.opcode >= get:
		_ = c.Send(ctx, buffer(a.result), rank, tag+1, false)
	case err != nil:
		c.Revoke() // the next Flush or Fence must not pass for a success
	}
}
