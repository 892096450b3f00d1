package core

import (
	"bytes"
	"fmt"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/cci/internal/sendq"
	"github.com/rankwire/rankwire/btl/cci/internal/wire"
	"github.com/rankwire/rankwire/internal/mem/fifo"
)

// The target answers operations in the order in which it was asked, so they need
// no names on the wire. Their data is queued a chunk at a time, as the link
// takes it, so that messages can pass between the chunks.

const (
	chunkSize = 1 << 20
	// copySize is the most data that is cheaper to copy than to borrow.
	copySize = 1 << 10
	// Large buffers start on a page, and so does the kernel's copy of a header and its data.
	// AMD's Zen 3 copies eight times slower to a place 1 to 31 bytes further into a page
	// than the source, so this much filling goes before the header.
	spacing = 32
	// maxIssued bounds the operations that a target must remember.
	maxIssued = 256
	// writer lends the data of writes. No Region is so small.
	writer sendq.Lender = 1
)

// RMA is a read or a write of a peer's registered memory.
type RMA struct {
	ID     uint64 // for Handler.Completed
	Write  bool
	Local  []byte // belongs to the connection until Completed
	Key    wire.Key
	Offset int
	// Fence holds the operation, and those after it, until all before it have completed.
	Fence bool
	// Completion, unless nil, reaches the peer as a message after the operation has succeeded.
	Completion []byte
}

// reply is what a target still owes for one operation.
type reply struct {
	region Region // 0 if the access is denied
	data   []byte // the unsent part of a read
}

// transfers is the state of RMA on a connection.
type transfers struct {
	// As the initiator. Each Local shrinks to the part that is still to be moved.
	ops     fifo.Ring[RMA]
	issued  int  // of ops, whose request is sent
	reads   int  // of those issued
	writing bool // the latest issued has data left to queue

	// As the target.
	replies fifo.Ring[reply]
	write   struct {
		region  Region // 0 if the data is to be dropped
		space   []byte
		missing int64 // not yet announced by a record
	}
}

func (t *transfers) active() bool {
	return t.replies.Len() > 0 || t.writing || t.canIssue()
}

func (t *transfers) canIssue() bool {
	return !t.writing && t.issued < min(t.ops.Len(), maxIssued) && (t.issued == 0 || !t.ops.At(t.issued).Fence)
}

// trim gives up the room that a burst has left in the lists.
func (t *transfers) trim() {
	if t.ops.Len()+t.replies.Len() == 0 {
		t.ops, t.replies = fifo.Ring[RMA]{}, fifo.Ring[reply]{}
	}
}

// stop leaves only the list of operations, which must still be failed.
func (t *transfers) stop() { *t = transfers{ops: t.ops, issued: t.ops.Len()} }

// Start begins an operation, which ends in Handler.Completed unless it is refused here.
func (c *Conn) Start(op RMA) error {
	switch {
	case c.state != open:
		return btl.ErrClosed
	case op.Offset < 0:
		return btl.ErrBounds
	case len(op.Completion) > c.maxSend:
		return c.tooLarge(len(op.Completion))
	}
	op.Completion = bytes.Clone(op.Completion)
	c.rma.ops.Push(op)
	if c.ep.polling {
		c.hold()
	} else {
		c.flush()
	}
	return nil
}

// pump queues requests and up to about a chunk of data each way. It reports
// whether there is more to queue once that has gone.
func (c *Conn) pump() bool {
	t := &c.rma
	// Each direction gets its turn whenever the queue is short, so neither starves the other.
	room := chunkSize - c.out.Unsent()
	for end := c.out.Unsent() + room; t.canIssue() || t.writing && c.out.Unsent() < end; {
		if t.canIssue() {
			c.issue()
			continue
		}
		op := t.ops.At(t.issued - 1)
		op.Local = c.queueData(wire.KindWriteData, op.Local, writer)
		t.writing = len(op.Local) > 0
	}
	for end := c.out.Unsent() + room; t.replies.Len() > 0 && c.out.Unsent() < end; {
		c.answer(t.replies.At(0))
	}
	return t.active()
}

func (c *Conn) issue() {
	t := &c.rma
	op := t.ops.At(t.issued)
	t.issued++
	kind := wire.KindRead
	if op.Write {
		kind, t.writing = wire.KindWrite, len(op.Local) > 0
	} else {
		t.reads++
	}
	access := wire.Access{Key: op.Key, Offset: int64(op.Offset), Length: int64(len(op.Local))}
	access.Append(c.record(kind, wire.AccessSize)[:0])
}

// answer queues the next part of the oldest reply.
func (c *Conn) answer(r *reply) {
	outcome := wire.KindDone
	switch {
	case r.region == 0 || len(r.data) > 0 && !c.ep.regions.isLive(r.region):
		outcome = wire.KindDenied
	case len(r.data) > 0:
		if r.data = c.queueData(wire.KindReadData, r.data, sendq.Lender(r.region)); len(r.data) > 0 {
			return
		}
	}
	c.record(outcome, 0)
	c.rma.replies.Pop()
}

// queueData queues the first chunk of data, and returns the rest.
func (c *Conn) queueData(kind wire.Kind, data []byte, from sendq.Lender) []byte {
	n := min(len(data), chunkSize)
	if n <= copySize {
		copy(c.record(kind, n), data)
	} else {
		for range spacing / wire.HeaderSize {
			c.record(wire.KindKeepalive, 0)
		}
		wire.PutHeader(c.out.Reserve(wire.HeaderSize), kind, n)
		c.out.Borrow(data[:n], from)
	}
	return data[n:]
}

func outOfTurn(what string) error { return fmt.Errorf("%w: %s out of turn", wire.ErrMalformed, what) }

// accessed starts to serve the peer's read or write.
func (c *Conn) accessed(kind wire.Kind, body []byte) error {
	t := &c.rma
	access, err := wire.ParseAccess(body)
	if err != nil {
		return err
	}
	if t.replies.Len() >= maxIssued || t.write.missing > 0 {
		return outOfTurn("an RMA request")
	}
	region, memory := c.ep.regions.grant(c, access)
	if kind == wire.KindRead {
		t.replies.Push(reply{region: region, data: memory})
		c.hold()
		return nil
	}
	t.write.region, t.write.space, t.write.missing = region, memory, access.Length
	c.finishWrite()
	return nil
}

// finishWrite answers the peer's write if all of its data has come.
func (c *Conn) finishWrite() {
	if w := &c.rma.write; w.missing == 0 {
		c.rma.replies.Push(reply{region: w.region})
		w.region, w.space = 0, nil
		c.hold()
	}
}

// revokeWrite drops the rest of the peer's write, if it is to the given region.
func (c *Conn) revokeWrite(id Region) {
	if w := &c.rma.write; w.region == id {
		w.region, w.space = 0, nil
		if c.in.kind == wire.KindWriteData {
			c.in.space = nil
		}
	}
}

// dataSpace returns where the n bytes of a data record belong.
func (c *Conn) dataSpace(kind wire.Kind, n int) (space []byte, err error) {
	t := &c.rma
	if kind == wire.KindWriteData {
		if n == 0 || int64(n) > t.write.missing {
			return nil, outOfTurn("written data")
		}
		t.write.missing -= int64(n)
		if t.write.region != 0 {
			space, t.write.space = t.write.space[:n], t.write.space[n:]
		}
		return space, nil
	}
	if n == 0 || t.issued == 0 || t.ops.At(0).Write || n > len(t.ops.At(0).Local) {
		return nil, outOfTurn("read data")
	}
	op := t.ops.At(0)
	space, op.Local = op.Local[:n], op.Local[n:]
	return space, nil
}

// completed ends the oldest operation.
func (c *Conn) completed(outcome error) error {
	t := &c.rma
	if t.issued == 0 || len(t.ops.At(0).Local) > 0 && (outcome == nil || t.ops.At(0).Write) {
		return outOfTurn("the end of an RMA operation")
	}
	op := t.ops.Pop()
	t.issued--
	if !op.Write {
		t.reads--
	}
	if op.Completion != nil && outcome == nil {
		c.send(wire.KindMessage, op.Completion)
	}
	if t.canIssue() {
		c.hold()
	}
	c.handler.Completed(op.ID, outcome)
	return nil
}
