package oob

import (
	"encoding/binary"
	"errors"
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
	for m, err := c.Read(); err == nil; m, err = c.Read() {
		deliver(m)
	}
}

// Read returns the next message. It is for one goroutine at a time.
func (c *Conn) Read() (Message, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(c.stream, header[:]); err != nil {
		return Message{}, err
	}
	size := binary.LittleEndian.Uint32(header[1:])
	if size > maxData {
		return Message{}, errors.New("a frame is malformed")
	}
	m := Message{Kind(header[0]), make([]byte, size)}
	_, err := io.ReadFull(c.stream, m.Data)
	return m, err
}
