//go:build unix

// Package relay starts agents and further relays for rankrun, and passes their frames on, so
// that no host opens many connections. Like an agent, it decides nothing about the job.
//
// It is a process apart from its host's agent, which kills all its descendants and exits as soon
// as its own ranks have ended.
package relay

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/rankwire/rankwire/internal/launch/control"
	"github.com/rankwire/rankwire/internal/launch/link"
	"github.com/rankwire/rankwire/internal/launch/proctree"
	"github.com/rankwire/rankwire/internal/mem/fifo"
)

// grace is how long the children have to clean up, and rankrun to take the last frames.
const grace = 6 * time.Second

// relay belongs to the goroutine in Main; others post events.
type relay struct {
	conn     *control.Conn
	events   *fifo.Queue[func() error]
	starter  link.Starter
	children map[int]*child   // by rankrun's number, until they are reaped
	files    map[int][][]byte // by program: the pieces of its executable
	own      *child           // the agent of this host
	overdue  *time.Timer      // fires when no child has started or greeted for link.Slow
	ending   bool             // rankrun is no longer heeded
}

type child struct {
	*link.Link
	greeted   bool
	abandoned bool // it was too slow to greet
	done      bool
	scratch   string
}

// errKilled ends the loop at rankrun's request.
var errKilled = errors.New("killed")

func newRelay() *relay {
	return &relay{
		conn: control.NewConn(), events: fifo.New[func() error](), starter: link.Starter{Unattended: true},
		children: map[int]*child{}, files: map[int][][]byte{}, overdue: time.NewTimer(link.Slow),
	}
}

// Main serves rankrun on standard input and output until the job is over.
func Main() {
	r := newRelay()
	r.conn.Greet("rankwire-relay")
	if err := r.run(); !errors.Is(err, errKilled) {
		r.conn.Send(control.Frame{Kind: control.Failed, Value: 1, Data: []byte(err.Error())})
	}
	if err := r.cleanUp(); err != nil {
		r.conn.Send(control.Frame{Kind: control.Notice, Data: []byte(err.Error())})
	}
	r.conn.Send(control.Frame{Kind: control.Done})
	select {
	case <-r.conn.Close():
	case <-time.After(time.Minute): // a dead network never takes the last frames
	}
}

func (r *relay) run() error {
	signals := make(chan os.Signal, 1)
	proctree.NotifyEndings(signals)
	// A write to a lost rankrun must not end the relay before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	// In case this host's agent is killed, and cannot clean up.
	if err := proctree.Adopt(); err != nil {
		return err
	}
	lost := r.conn.Listen(os.Stdin, true, func(f control.Frame) { r.events.Put(func() error { return r.handle(f) }) })
	for {
		select {
		case <-r.events.Ready():
			if err := r.handleEvents(); err != nil {
				return err
			}
		case <-r.overdue.C:
			r.abandonSlowChildren()
		case s := <-signals:
			return fmt.Errorf("the relay received signal %d (%v)", s, s)
		case <-lost.Done():
			return fmt.Errorf("the relay lost rankrun: %w", context.Cause(lost))
		}
	}
}

// handleEvents goes on after an error, since the news that a child was reaped comes only once.
func (r *relay) handleEvents() (first error) {
	for _, event := range r.events.Take() {
		if err := event(); first == nil {
			first = err
		}
	}
	return first
}

// handle takes a frame from rankrun. A child that it names may have gone meanwhile.
func (r *relay) handle(f control.Frame) error {
	if r.ending {
		return nil
	}
	c := r.children[f.Rank]
	switch f.Kind {
	case control.Forward:
		inner, err := f.Unwrap()
		if err == nil && c != nil {
			c.Send(inner)
		}
		return err
	case control.Connect:
		return r.connect(f.Rank, f.Data)
	case control.File:
		r.files[f.Value] = append(r.files[f.Value], f.Data)
	case control.Copy:
		if c != nil {
			for _, piece := range r.files[f.Value] {
				c.Send(control.Frame{Kind: control.File, Value: f.Value, Data: piece})
			}
		}
	case control.Disconnect:
		if c != nil {
			c.Disconnect()
		}
	case control.Start:
		clear(r.files)
		r.starter.Forget()
	case control.Suspend:
		r.conn.Excuse(true)
		r.conn.Send(control.Frame{Kind: control.Suspended})
	case control.Resume:
		r.conn.Excuse(false)
	case control.Kill:
		return errKilled
	default:
		return fmt.Errorf("the relay received a frame of unknown kind %d", f.Kind)
	}
	return nil
}

func (r *relay) connect(id int, data []byte) error {
	t, err := control.Decode[control.Target](data)
	if err != nil {
		return fmt.Errorf("the relay received a malformed target: %w", err)
	}
	if r.children[id] != nil {
		return fmt.Errorf("the relay was told twice to start host %s", t.Host)
	}
	r.conn.Allow(t.Silence)
	c := &child{}
	c.Link, err = r.starter.Start(t, func(f control.Frame) {
		r.events.Put(func() error {
			r.heard(id, c, f)
			return nil
		})
	})
	if err != nil {
		r.conn.Send(control.Wrap(id, link.Lost(err)))
		r.conn.Send(control.Wrap(id, control.Frame{Kind: control.Reaped}))
		return nil
	}
	if r.children[id] = c; t.Route == control.Direct {
		r.own = c
	}
	r.overdue.Reset(link.Slow)
	return nil
}

// heard passes on a frame from a child, or news of it.
func (r *relay) heard(id int, c *child, f control.Frame) {
	if r.children[id] != c || c.abandoned && f.Kind != control.Reaped {
		return
	}
	switch f.Kind {
	case control.Greeted:
		c.greeted = true
		r.overdue.Reset(link.Slow)
	case control.Scratch:
		c.scratch = string(f.Data)
	case control.Done:
		c.done = true
	case control.Reaped:
		delete(r.children, id)
	}
	r.conn.Send(control.Wrap(id, f))
}

// abandonSlowChildren lets rankrun try them itself: a firewall may drop what hosts send each other.
func (r *relay) abandonSlowChildren() {
	for id, c := range r.children {
		if !c.greeted && !c.abandoned && c != r.own {
			c.abandoned = true
			why := strings.TrimSpace(fmt.Sprintf("no answer for %v\n%s", link.Slow, c.Said()))
			r.conn.Send(control.Wrap(id, link.Lost(errors.New(why))))
			c.Disconnect()
		}
	}
}

// cleanUp ends the children's streams, and waits for them to do their own.
func (r *relay) cleanUp() error {
	r.ending = true
	for deadline := time.After(grace); len(r.children) > 0; {
		for _, c := range r.children {
			if c.Close(); !c.greeted {
				c.Disconnect()
			}
		}
		select {
		case <-r.events.Ready():
			_ = r.handleEvents() // only frames from rankrun can fail
		case <-deadline:
			for _, c := range r.children {
				c.Disconnect()
			}
			clear(r.children)
		}
	}
	if r.own == nil || r.own.done {
		return nil
	}
	return errors.Join(proctree.KillAll(), os.RemoveAll(r.own.scratch))
}
