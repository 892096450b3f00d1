//go:build unix

// Package link starts an agent or a relay, here or through ssh or srun, and holds the control
// stream to it. rankrun and its relays use it alike.
package link

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/rankwire/rankwire/internal/launch/control"
)

const (
	// Slow is how long a host may take to answer before something is done about it.
	Slow = 10 * time.Second
	// exitGrace is how long a process may outlast its stream.
	exitGrace = 2 * time.Second
)

// Starter starts links. It belongs to one goroutine.
type Starter struct {
	// Unattended is for a relay, where no user can answer ssh, and the working folder is not theirs.
	Unattended bool

	executable []byte // rankrun itself, once a host has needed it
}

// Link is a running agent or relay. Any goroutine may call it.
type Link struct {
	conn   *control.Conn
	cmd    *exec.Cmd // the agent or relay, or the ssh or srun that leads to it
	stdout io.Closer
	stderr tail
	report func(control.Frame)
}

// Start starts t. From other goroutines, report gets Greeted and the frames that follow, if the
// target answers, and in any case Lost and Reaped. It must not block.
func (s *Starter) Start(t control.Target, report func(control.Frame)) (*Link, error) {
	boot, err := s.bootstrap(t)
	if err != nil {
		return nil, err
	}
	cmd, err := s.command(t)
	if err != nil {
		return nil, err
	}
	l := &Link{conn: control.NewConn(), cmd: cmd, report: report}
	l.conn.Allow(t.Silence)
	// A shared ssh connection lives on, and keeps our end of its standard error open.
	cmd.Stderr, cmd.WaitDelay = &l.stderr, 200*time.Millisecond
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	l.stdout = stdout
	go func() {
		err := l.converse(boot, t.Role != control.Local, stdin, bufio.NewReader(stdout))
		l.conn.Close()
		stdin.Close()
		l.reap(err)
	}()
	return l, nil
}

// Forget frees the copy of rankrun, when no more links will be started.
func (s *Starter) Forget() { s.executable = nil }

// converse returns when the target's output ends.
func (l *Link) converse(boot bootstrap, watch bool, stdin io.WriteCloser, stdout *bufio.Reader) error {
	if err := boot.greet(stdin, stdout); err != nil {
		return err
	}
	l.report(control.Frame{Kind: control.Greeted})
	go func() {
		l.conn.Transmit(stdin)
		stdin.Close()
	}()
	if watch {
		go func() {
			if err := l.conn.Watch(); err != nil {
				l.report(Lost(err))
			}
		}()
	}
	return l.conn.Receive(stdout, l.report)
}

// reap waits for the process whose stream ended with err.
func (l *Link) reap(err error) {
	timer := time.AfterFunc(exitGrace, func() { _ = l.cmd.Process.Kill() })
	status := l.cmd.Wait()
	timer.Stop()
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = cmp.Or(status, errors.New("the connection was closed"))
		if said := l.Said(); said != "" {
			err = errors.New(said)
		}
	}
	l.report(Lost(err))
	l.report(control.Frame{Kind: control.Reaped})
}

// Lost returns the news that a target is lost.
func Lost(why error) control.Frame {
	return control.Frame{Kind: control.Lost, Data: []byte(why.Error())}
}

// Send queues f and never blocks.
func (l *Link) Send(f control.Frame) { l.conn.Send(f) }

// Said returns the end of what the process wrote on its standard error.
func (l *Link) Said() string { return l.stderr.String() }

// Close ends the stream of a target that has greeted, which then cleans up and exits.
func (l *Link) Close() { l.conn.Close() }

// Disconnect gives the target up. One across a network will see the stream end, or fall silent.
func (l *Link) Disconnect() {
	_ = l.cmd.Process.Kill()
	l.stdout.Close()
}

// tail keeps the end of what a process wrote.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const keep = 4 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(len(t.text)-keep, 0):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.TrimSpace(strings.ReplaceAll(string(t.text), "\r", ""))
}
