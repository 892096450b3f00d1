package oob

import (
	"encoding/binary"
	"io"
	"sync"
)

// A frame is kind:1 size:4 data.
const (
	headerSize = 5
	maxData    = 16 << 20
)

// Conn is one end of an OOB channel. Any goroutine may call it. Errors in writing are
// dropped, since the reading side sees the stream end.
type Conn struct {
	stream io.ReadWriteCloser

	mu      sync.Mutex
	posted  []Message
	posting bool
}

// NewConn takes over a stream whose Write calls do not interleave.
func NewConn(stream io.ReadWriteCloser) *Conn { return &Conn{stream: stream} }

// Send returns once m is written.
func (c *Conn) Send(m Message) {
	frame := append(make([]byte, 0, headerSize+len(m.Data)), byte(m.Kind))
	frame = binary.LittleEndian.AppendUint32(frame, uint32(len(m.Data)))
	_, _ = c.stream.Write(append(frame, m.Data...))
}

// Post is Send without the wait, for a peer that may be stopped.
func (c *Conn) Post(m Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.posted = append(c.posted, m); !c.posting {
		c.posting = true
		go c.sendPosted()
	}
}

func (c *Conn) sendPosted() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.posted) > 0 {
		m := c.posted[0]
		c.posted = c.posted[1:]
		c.mu.Unlock()
		c.Send(m)
		c.mu.Lock()
	}
	c.posting = false
}

// Receive hands each message to deliver until the stream ends or makes no sense, and then closes it.
func (c *Conn) Receive(deliver func(Message)) {
	defer c.stream.Close()
	for {
		var header [headerSize]byte
		_, err := io.ReadFull(c.stream, header[:])
		size := binary.LittleEndian.Uint32(header[1:])
		if err != nil || size > maxData {
			return
		}
		m := Message{Kind(header[0]), make([]byte, size)}
		if _, err := io.ReadFull(c.stream, m.Data); err != nil {
			return
		}
		deliver(m)
	}
}
