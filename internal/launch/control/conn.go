package control

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rankwire/rankwire/internal/mem/fifo"

	"github.com/rankwire/rankwire/internal/platform"
)

// A watched peer is lost after at least this many beats in a row without a frame. Counting
// beats, not time, forgives a pause in which this process did not run either.
const (
	beat        = time.Second
	missedBeats = 8
)

// Conn is one end of a control stream. Any goroutine may call it.
type Conn struct {
	outbox  *fifo.Queue[Frame]
	close   func()
	closing chan struct{}
	flushed chan struct{}
	heard   atomic.Bool
	excused atomic.Bool
	allowed atomic.Int64 // beats
}

// NewConn returns a connection that queues frames until Transmit runs.
func NewConn() *Conn {
	closing := make(chan struct{})
	return &Conn{
		outbox: fifo.New[Frame](), flushed: make(chan struct{}),
		closing: closing, close: sync.OnceFunc(func() { close(closing) }),
	}
}

// Send queues f and never blocks.
func (c *Conn) Send(f Frame) { c.outbox.Put(f) }

// Close ends Transmit and Watch. The channel is closed once Transmit has written the queue.
func (c *Conn) Close() <-chan struct{} {
	c.close()
	return c.flushed
}

// Transmit writes frames to w until Close or an error. The reading side reports the loss.
func (c *Conn) Transmit(w io.Writer) {
	defer close(c.flushed)
	buffer := bufio.NewWriter(w)
	for last := false; !last; {
		select {
		case <-c.outbox.Ready():
		case <-c.closing:
			last = true
		}
		for _, f := range c.outbox.Take() {
			f.write(buffer)
		}
		if buffer.Flush() != nil {
			return
		}
	}
}

// Receive hands each frame to deliver, which must not block, and returns why r ended.
func (c *Conn) Receive(r *bufio.Reader, deliver func(Frame)) error {
	for {
		f, err := readFrame(r)
		if err != nil {
			return err
		}
		c.heard.Store(true)
		if f.Kind != Ping {
			deliver(f)
		}
		if f.Kind == Done {
			return io.EOF // whatever a logout script prints is not a frame
		}
	}
}

// Watch exchanges pings. It returns an error if the peer falls silent, or nil after Close.
func (c *Conn) Watch() error {
	ticker := time.NewTicker(beat)
	defer ticker.Stop()
	missed := int64(0)
	for missed < max(c.allowed.Load(), missedBeats) {
		select {
		case <-c.closing:
			return nil
		case <-ticker.C:
		}
		c.Send(Frame{Kind: Ping})
		if missed++; c.heard.Swap(false) || c.excused.Load() {
			missed = 0
		}
	}
	return fmt.Errorf("no answer for %v", time.Duration(missed)*beat)
}

// Greet makes standard output the stream, and renames this process: under another name, it
// survives a "killall -9 rankrun" and cleans up after it.
func (c *Conn) Greet(name string) {
	if !platform.Portable {
		_ = os.WriteFile("/proc/self/comm", []byte(name), 0)
	}
	fmt.Println(Greeting + Version)
	go c.Transmit(os.Stdout)
}

// Listen receives from r in the background, and watches the peer too if asked. The context
// ends, with the cause, when the peer is lost.
func (c *Conn) Listen(r io.Reader, watch bool, deliver func(Frame)) context.Context {
	lost, lose := context.WithCancelCause(context.Background())
	go func() { lose(c.Receive(bufio.NewReader(r), deliver)) }()
	if watch {
		go func() {
			if err := c.Watch(); err != nil {
				lose(err)
			}
		}()
	}
	return lost
}

// Allow lets the peer be silent for d, if that is longer than usual.
func (c *Conn) Allow(d time.Duration) { c.allowed.Store(int64(d / beat)) }

// Excuse says whether the peer is expected to be silent.
func (c *Conn) Excuse(silent bool) { c.excused.Store(silent) }
