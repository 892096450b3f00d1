//go:build linux

package launcher

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/rankwire/rankwire/internal/launch/control"
)

// slowHost is how long a host may take to answer before the user is told what the wait is for.
const slowHost = 10 * time.Second

// host is the launcher's view of an agent.
type host struct {
	name  string
	route route
	ranks []control.Rank
	conn  *control.Conn

	process *os.Process // the agent, or the ssh or srun that leads to it
	stdout  io.Closer
	stderr  tail
	scratch string // the agent's temporary folder

	connected  bool // process has yet to be reaped
	greeted    bool
	ready      bool
	suspending bool
	called     bool // it owes an answer to a Sync
	done       bool // the agent has cleaned up
}

func (r *run) connect(h *host) {
	if err := r.startAgent(h); err != nil {
		r.lost(h, err)
		return
	}
	h.connected = true
	r.connected++
	if h != r.local {
		r.after(slowHost, func() {
			if h.connected && !h.greeted {
				r.say(strings.TrimSpace("still waiting for host " + h.name + "\n" + h.stderr.String()))
			}
		})
	}
}

func (r *run) startAgent(h *host) error {
	var boot bootstrap
	if h.route != direct {
		var err error
		if boot, err = r.bootstrap(); err != nil {
			return err
		}
	}
	cmd, err := r.command(h)
	if err != nil {
		return err
	}
	// A shared ssh connection lives on, and keeps our end of its standard error open.
	cmd.Stderr, cmd.WaitDelay = &h.stderr, 200*time.Millisecond
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	h.process, h.stdout = cmd.Process, stdout
	go func() {
		err := r.converse(h, boot, stdin, bufio.NewReader(stdout))
		h.conn.Close()
		stdin.Close()
		r.reap(h, cmd, err)
	}()
	return nil
}

// converse runs outside the loop, until the agent's output ends.
func (r *run) converse(h *host, boot bootstrap, stdin io.WriteCloser, stdout *bufio.Reader) error {
	if err := boot.greet(stdin, stdout); err != nil {
		return err
	}
	r.events.Put(func() { h.greeted = true })
	go func() {
		h.conn.Transmit(stdin)
		stdin.Close()
	}()
	if h.route != direct {
		go func() {
			if err := h.conn.Watch(); err != nil {
				r.events.Put(func() { r.lost(h, err) })
			}
		}()
	}
	return h.conn.Receive(stdout, func(f control.Frame) { r.events.Put(func() { r.received(h, f) }) })
}

// reap waits outside the loop for the process whose stream ended with err.
func (r *run) reap(h *host, cmd *exec.Cmd, err error) {
	ended := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	timer := time.AfterFunc(termGrace, func() { _ = cmd.Process.Kill() })
	status := cmd.Wait()
	timer.Stop()
	if ended {
		err = cmp.Or(status, errors.New("the connection was closed"))
		if said := h.stderr.String(); said != "" {
			err = errors.New(said)
		}
	}
	r.events.Put(func() {
		h.connected = false
		r.connected--
		r.suspended(h)
		if !h.done {
			r.lost(h, err)
		}
	})
}

// disconnect gives up on a host. Its agent will see the stream end, or fall silent.
func (h *host) disconnect() {
	if h.connected {
		_ = h.process.Kill()
		h.stdout.Close()
	}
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

// greet takes the stream from its start to the agent's first frame.
func (b bootstrap) greet(w io.Writer, r *bufio.Reader) error {
	// If a write fails, the process has gone, and what it said on its way out tells more.
	if b.script != "" {
		_, _ = io.WriteString(w, b.script)
	}
	// Login scripts may print first, and need not end their line.
	for {
		text, err := r.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		line := strings.TrimSuffix(string(text), "\n")
		if strings.HasSuffix(line, sendExecutable) {
			_, _ = w.Write(b.executable)
		} else if _, version, ok := strings.Cut(line, control.Greeting); ok {
			if version != control.Version {
				return fmt.Errorf("its rankrun speaks protocol %q and this one %q: install the same version, or use --preload-binary",
					version, control.Version)
			}
			return nil
		}
	}
}
