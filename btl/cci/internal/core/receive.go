package core

import (
	"fmt"
	"math"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/cci/internal/sendq"
	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

// bulkAhead is how far to read when RMA data is likely to come next. What is
// read ahead must be copied; the rest goes straight to its place.
const bulkAhead = 2 << 10

// inbound is a record that has partly arrived.
type inbound struct {
	header  [wire.HeaderSize]byte
	have    int // of header
	kind    wire.Kind
	missing int    // of the body
	space   []byte // where the missing bytes go; nil if they are to be dropped
	block   []byte // gathers a body that is not RMA data
}

func (in *inbound) dropBlock(pool *sendq.Pool) {
	if in.block != nil {
		pool.Put(in.block)
		in.block = nil
	}
}

// receiver is a Conn as its link sees it.
type receiver Conn

func (r *receiver) Drained()         { (*Conn)(r).drained() }
func (r *receiver) Broken(err error) { (*Conn)(r).release(err) }
func (r *receiver) Filled(n int)     { (*Conn)(r).filled(n) }
func (r *receiver) Feed(data []byte) { (*Conn)(r).feed(data) }

func (r *receiver) Space() (direct []byte, ahead int) {
	if r.rma.reads > 0 || r.rma.write.missing > 0 || r.state < open {
		return r.in.space, bulkAhead
	}
	return r.in.space, math.MaxInt
}

func (c *Conn) drained() {
	if c.starved || c.out.Unsent() > 0 || c.rma.active() {
		c.hold()
	}
}

func (c *Conn) feed(data []byte) {
	c.heard = true
	in := &c.in
	for len(data) > 0 && c.state <= open {
		if in.missing > 0 {
			n := min(len(data), in.missing)
			copy(in.space, data[:n])
			data = data[n:]
			c.filled(n)
			continue
		}
		header := data
		if in.have == 0 && len(data) >= wire.HeaderSize {
			data = data[wire.HeaderSize:]
		} else {
			n := copy(in.header[in.have:], data)
			if in.have += n; in.have < wire.HeaderSize {
				return
			}
			header, data, in.have = in.header[:], data[n:], 0
		}
		kind, n := wire.ParseHeader(header)
		data = data[c.begin(kind, n, data):]
	}
}

// begin starts on a record with n bytes of body. If those can be used where they
// are, at the start of data, it returns n, and otherwise 0.
func (c *Conn) begin(kind wire.Kind, n int, data []byte) int {
	in := &c.in
	limit := c.maxSend
	if c.state < open {
		limit = wire.MaxHandshake
	}
	switch {
	case c.state == open && (kind == wire.KindReadData || kind == wire.KindWriteData):
		space, err := c.dataSpace(kind, n)
		in.kind, in.missing, in.space = kind, n, space
		c.check(err)
	case n > limit:
		c.check(fmt.Errorf("%w: a record of %d bytes, where the most is %d", wire.ErrMalformed, n, limit))
	case n <= len(data):
		c.check(c.dispatch(kind, data[:n:n]))
		return n
	default:
		in.block = c.ep.pool.Get(n)[:n]
		in.kind, in.missing, in.space = kind, n, in.block
	}
	return 0
}

func (c *Conn) filled(n int) {
	c.heard = true
	in := &c.in
	if in.space != nil {
		in.space = in.space[n:]
	}
	if in.missing -= n; in.missing > 0 {
		return
	}
	in.space = nil
	if in.block != nil {
		c.check(c.dispatch(in.kind, in.block))
		in.dropBlock(&c.ep.pool)
	} else if in.kind == wire.KindWriteData {
		c.finishWrite()
	}
}

func (c *Conn) check(err error) {
	if err != nil {
		c.release(err)
	}
}

func (c *Conn) dispatch(kind wire.Kind, body []byte) error {
	if c.state < open {
		return c.handshakeRecord(kind, body)
	}
	switch kind {
	case wire.KindMessage:
		c.handler.Message(body)
	case wire.KindRead, wire.KindWrite:
		return c.accessed(kind, body)
	case wire.KindDone:
		return c.completed(nil)
	case wire.KindDenied:
		return c.completed(btl.ErrBounds)
	case wire.KindKeepalive:
	case wire.KindGoodbye:
		c.linger(fmt.Errorf("%w by the peer", btl.ErrClosed))
	default:
		return fmt.Errorf("%w: a record of kind %d", wire.ErrMalformed, kind)
	}
	return nil
}
