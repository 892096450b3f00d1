//go:build unix

package agent

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rankwire/rankwire/internal/boot/pmi"
	"github.com/rankwire/rankwire/internal/launch/control"
	"github.com/rankwire/rankwire/internal/launch/job"
	"github.com/rankwire/rankwire/internal/launch/topology"
)

// rank holds the agent's ends of a rank's descriptors.
type rank struct {
	id                  int
	pmi, stdout, stderr *os.File
	channel             atomic.Pointer[link] // the latest: a wrapper may run one program after another
}

func (a *agent) start() (err error) {
	if a.hangups, err = newHangups(); err != nil {
		return err
	}
	for local := range a.plan.Ranks {
		if err := a.startRank(local); err != nil {
			return err
		}
	}
	a.started = true
	return nil
}

// startRank does not close the agent's ends on an error, since that ends the agent.
func (a *agent) startRank(local int) error {
	r := &rank{id: a.plan.Ranks[local].Rank}
	var stdin, stdout, stderr, socket *os.File
	var errs [4]error
	stdin, errs[0] = a.openStdin(r.id)
	r.stdout, stdout, errs[1] = os.Pipe()
	r.stderr, stderr, errs[2] = os.Pipe()
	r.pmi, socket, errs[3] = pmi.Pair()
	defer func() {
		for _, f := range []*os.File{stdin, stdout, stderr, socket} {
			f.Close()
		}
	}()
	if err := errors.Join(errs[:]...); err != nil {
		return fmt.Errorf("cannot start rank %d: %w", r.id, err)
	}
	if err := a.hangups.watch(r); err != nil {
		return err
	}

	var b topology.Binding
	if a.bindings != nil {
		b = a.bindings[local]
	}
	if a.plan.ReportBindings {
		a.notice(fmt.Sprintf("rank %d is %v", r.id, b))
	}
	if a.synthetic {
		b = topology.Binding{}
	}
	restore, err := b.Apply()
	if err != nil {
		return fmt.Errorf("cannot bind rank %d: %w", r.id, err)
	}
	defer restore()

	c := a.commands[a.plan.Ranks[local].Program]
	c.env = a.environ(local)
	pid, err := a.spawn(c, stdin, stdout, stderr, socket)
	if errors.Is(err, syscall.ENOENT) {
		err = fmt.Errorf("its interpreter is missing (check the #! line, and for DOS line ends): %w", err)
	}
	if err != nil {
		return failure{job.ExitCode(err), fmt.Errorf("cannot run %s as rank %d: %w", c.args[0], r.id, err)}
	}
	a.ranks[r.id], a.running[pid] = r, r
	go a.relayRequests(r)
	a.readers.Go(func() { a.relayOutput(r.stdout, control.Stdout, r.id) })
	a.readers.Go(func() { a.relayOutput(r.stderr, control.Stderr, r.id) })
	return nil
}

func (a *agent) openStdin(id int) (*os.File, error) {
	switch {
	case id != a.plan.StdinRank:
		return os.Open(os.DevNull)
	case !a.plan.RelayStdin:
		return os.NewFile(control.StdinFD, "stdin"), nil
	}
	r, w, err := os.Pipe()
	if err == nil {
		go a.relayInput(w)
	}
	return r, err
}

// relayInput stops giving credit once the rank has closed its input, so rankrun stops reading.
func (a *agent) relayInput(w *os.File) {
	defer w.Close()
	for data := range a.input {
		if _, err := w.Write(data); err != nil || len(data) == 0 {
			return
		}
		a.conn.Send(control.Frame{Kind: control.Credit})
	}
}

func (a *agent) relayRequests(r *rank) {
	socket := &pmi.Socket{File: r.pmi}
	lines := bufio.NewScanner(socket)
	lines.Buffer(make([]byte, 256), pmi.MaxLine)
	for lines.Scan() {
		if bytes.HasPrefix(lines.Bytes(), []byte("cmd=abort")) {
			a.hangups.report(a.conn)
		}
		if file := socket.TakeOOB(); file != nil {
			a.attach(r, file)
		}
		a.conn.Send(control.Frame{Kind: control.PMI, Rank: r.id, Data: bytes.Clone(lines.Bytes())})
	}
	a.hangups.notice(a.conn)
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		a.conn.Send(control.Frame{Kind: control.PMI, Rank: r.id, Data: []byte("(an overlong line)")})
	}
}

// reply hangs up on a rank that does not read, which must not stall the agent.
func (r *rank) reply(line []byte) {
	_ = r.pmi.SetWriteDeadline(time.Now().Add(5 * time.Second))
	if _, err := r.pmi.Write(line); errors.Is(err, os.ErrDeadlineExceeded) {
		r.pmi.Close()
	}
}

func (a *agent) awaitCredit() {
	select {
	case a.window <- struct{}{}:
	case <-a.swept: // no more than a pipeful is left
	}
}

func (a *agent) relayOutput(pipe *os.File, kind control.Kind, id int) {
	send := func(data []byte) {
		a.awaitCredit()
		a.conn.Send(control.Frame{Kind: kind, Rank: id, Data: bytes.Clone(data)})
	}
	// Most ranks say little, so the buffer starts small.
	for buffer := make([]byte, 512); ; {
		n, err := pipe.Read(buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			drain(pipe, send)
		}
		if err != nil {
			break
		}
		send(buffer[:n])
		if n == len(buffer) && n < control.Chunk {
			buffer = make([]byte, min(8*n, control.Chunk))
		}
	}
	a.conn.Send(control.Frame{Kind: kind, Rank: id})
}

// endOutput stops the wait for the pipes to end: one may have been passed to a process
// that is not ours to kill.
func (r *rank) endOutput() {
	_ = r.stdout.SetReadDeadline(time.Now())
	_ = r.stderr.SetReadDeadline(time.Now())
}
