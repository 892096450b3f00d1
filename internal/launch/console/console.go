// Package console merges the output of many ranks into whole lines.
//
// A line is normally held back until it is complete. A prompt never is, so where a person
// may be waiting, an unfinished line is shown after a moment, and other ranks' lines queue
// behind it for a while. The only byte ever added to untagged output is a newline between
// one writer's unfinished line and the next writer's.
package console

import (
	"bytes"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/rankwire/rankwire/internal/mem/fifo"
)

const (
	// promptDelay is how long an unfinished line is held before it counts as a prompt.
	promptDelay = 100 * time.Millisecond
	// patience is how long other lines queue behind an unfinished one.
	patience = 2 * time.Second
	// maxHeld bounds the bytes held back for all ranks together.
	maxHeld = 64 << 20
)

// Stream is Stdout or Stderr.
type Stream int

// The two streams.
const (
	Stdout Stream = iota
	Stderr
)

// Config describes where output goes.
type Config struct {
	Writers [2]io.Writer // by Stream
	Shared  bool         // both streams lead to the same file or terminal
	Tag     bool         // start each line with its rank
	// Label, if set, says how a tag shows a rank.
	Label func(rank int) string
	// Prompts reports whether someone may be waiting to see a rank's unfinished lines.
	Prompts func(rank int, stream Stream) bool
	// Failed is called once for a stream that cannot be written. Its output is then dropped.
	Failed func(stream Stream, err error)
}

// Console writes in a goroutine of its own, so no method but Close waits for a slow reader.
type Console struct {
	config Config
	inbox  *fifo.Queue[func()]
	done   chan struct{}

	// The rest belongs to the goroutine in run.
	sources map[origin]*source
	pages   [2]*page
	prompts []*source // hold an unfinished line that is to be shown soon
	held    int
	broken  [2]bool
	closed  bool
}

type origin struct {
	rank   int // -1 for rankrun itself
	stream Stream
}

type source struct {
	origin
	pending []byte
	whole   int // pending[:whole] ends in a newline
	since   time.Time
	ended   bool
	queued  bool // in its page's queue
	prompt  bool // in Console.prompts
}

// page is a file or terminal.
type page struct {
	open  *source // whose unfinished line is the last thing written
	queue []*source
	since time.Time // when the queue formed
}

// New starts a console.
func New(config Config) *Console {
	if config.Label == nil {
		config.Label = strconv.Itoa
	}
	c := &Console{
		config: config, inbox: fifo.New[func()](), done: make(chan struct{}),
		sources: map[origin]*source{}, pages: [2]*page{{}, {}},
	}
	if config.Shared {
		c.pages[Stderr] = c.pages[Stdout]
	}
	go c.run()
	return c
}

// Write takes over a rank's data, and calls consumed when it has room for more.
func (c *Console) Write(rank int, stream Stream, data []byte, consumed func()) {
	c.inbox.Put(func() {
		c.add(c.source(rank, stream), data)
		consumed()
	})
}

// End says that a rank's stream has ended, perhaps in mid-line.
func (c *Console) End(rank int, stream Stream) {
	c.inbox.Put(func() { c.end(c.source(rank, stream)) })
}

// Say writes a line of rankrun's own to Stderr.
func (c *Console) Say(line string) {
	c.inbox.Put(func() { c.add(c.source(-1, Stderr), []byte(line+"\n")) })
}

// Close writes all that is held, then lastLine unless it is empty, and closes the channel.
func (c *Console) Close(lastLine string) <-chan struct{} {
	c.inbox.Put(func() {
		for _, s := range c.sources {
			c.end(s)
		}
		if lastLine != "" {
			c.add(c.source(-1, Stderr), []byte(lastLine+"\n"))
		}
		c.closed = true
	})
	return c.done
}

func (c *Console) run() {
	defer close(c.done)
	var tick <-chan time.Time
	for !c.closed {
		select {
		case <-c.inbox.Ready():
			for _, do := range c.inbox.Take() {
				do()
			}
		case <-tick:
			tick = nil
			c.expire()
		}
		if tick == nil && len(c.prompts)+len(c.pages[Stdout].queue)+len(c.pages[Stderr].queue) > 0 {
			tick = time.After(promptDelay / 2)
		}
	}
}

func (c *Console) source(rank int, stream Stream) *source {
	o := origin{rank, stream}
	if c.sources[o] == nil {
		c.sources[o] = &source{origin: o}
	}
	return c.sources[o]
}

func (c *Console) add(s *source, data []byte) {
	end := bytes.LastIndexByte(data, '\n') + 1
	if end > 0 || len(s.pending) == 0 {
		s.since = time.Now()
	}
	if end > 0 {
		s.whole = len(s.pending) + end
	}
	if s.pending == nil {
		s.pending = data
	} else {
		s.pending = append(s.pending, data...)
	}
	if c.held += len(data); c.held > maxHeld {
		c.shed()
	}
	c.advance(s)
	if len(s.pending) > s.whole && !s.prompt && c.config.Prompts(s.rank, s.stream) {
		s.prompt, c.prompts = true, append(c.prompts, s)
	}
}

func (c *Console) end(s *source) {
	s.ended = true
	c.advance(s)
}

// advance writes what s can write now, and then what was waiting for it.
func (c *Console) advance(s *source) {
	p := c.pages[s.stream]
	n := s.whole
	if s.ended || p.open == s && n == 0 {
		n = len(s.pending)
	}
	switch {
	case n == 0:
	case !p.blocks(s):
		c.emit(s, n)
	case !s.queued:
		if len(p.queue) == 0 {
			p.since = time.Now()
		}
		s.queued, p.queue = true, append(p.queue, s)
	}
	if p.open == nil || p.open.ended {
		c.release(p)
	}
}

func (p *page) blocks(s *source) bool {
	return p.open != nil && !p.open.ended && p.open.rank != s.rank
}

// release writes the lines in a page's queue.
func (c *Console) release(p *page) {
	for _, s := range p.queue {
		s.queued = false
		if s.ended {
			c.emit(s, len(s.pending))
		} else {
			c.emit(s, s.whole)
		}
	}
	p.queue = nil
}

// expire writes what has waited long enough.
func (c *Console) expire() {
	for _, p := range c.pages {
		if time.Since(p.since) >= patience {
			c.release(p)
		}
	}
	c.prompts = slices.DeleteFunc(c.prompts, func(s *source) bool {
		wait := promptDelay
		if c.pages[s.stream].blocks(s) {
			wait = patience
		}
		if time.Since(s.since) >= wait {
			c.emit(s, len(s.pending))
		}
		s.prompt = len(s.pending) > 0
		return !s.prompt
	})
}

// shed makes room by writing the largest backlog as it is.
func (c *Console) shed() {
	largest := &source{}
	for _, s := range c.sources {
		if len(s.pending) > len(largest.pending) {
			largest = s
		}
	}
	c.emit(largest, len(largest.pending))
}

// emit writes the first n pending bytes of s, where n is at least s.whole.
func (c *Console) emit(s *source, n int) {
	if n == 0 {
		return
	}
	p, text := c.pages[s.stream], s.pending[:n]
	if p.open != nil && p.open != s {
		c.write(p.open.stream, []byte{'\n'})
	}
	if c.config.Tag && s.rank >= 0 {
		text = tag(text, c.config.Label(s.rank), p.open == s)
	}
	c.write(s.stream, text)
	if p.open = s; text[len(text)-1] == '\n' {
		p.open = nil
	}
	// A copy lets go of a long line's buffer.
	s.pending, s.whole = append([]byte(nil), s.pending[n:]...), 0
	c.held -= n
}

func tag(text []byte, rank string, midLine bool) []byte {
	label := "[" + rank + "] "
	var tagged []byte
	for line := range bytes.Lines(text) {
		if !midLine {
			tagged = append(tagged, label...)
		}
		tagged, midLine = append(tagged, line...), false
	}
	return tagged
}

func (c *Console) write(stream Stream, text []byte) {
	if c.broken[stream] {
		return
	}
	if _, err := c.config.Writers[stream].Write(text); err != nil {
		c.broken[stream] = true
		c.config.Failed(stream, err)
	}
}
