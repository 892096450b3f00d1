//go:build unix

// Package agent runs one host's ranks for rankrun, and outlives rankrun just long enough
// to clean up. It decides nothing about the job: it reports, and does as it is told.
package agent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/rankwire/rankwire/internal/boot/oob"
	"github.com/rankwire/rankwire/internal/launch/control"
	"github.com/rankwire/rankwire/internal/launch/proctree"
	"github.com/rankwire/rankwire/internal/launch/topology"
	"github.com/rankwire/rankwire/internal/mem/fifo"
)

// linger is how long the ranks' children, such as a tee, may go on writing after the last rank.
const linger = 500 * time.Millisecond

// agent belongs to the goroutine in run. Others use only conn and the channels.
type agent struct {
	conn    *control.Conn
	lost    <-chan struct{} // closed when rankrun's stream has ended or fallen silent; nil until it is read
	scratch string          // a temporary folder, made on first use

	builds    map[int]build // by pid
	shipped   map[int]*os.File
	plan      control.Plan
	commands  map[int]command    // by program
	bindings  []topology.Binding // by local rank
	synthetic bool               // their CPUs are made up

	ranks   map[int]*rank // by rank
	running map[int]*rank // by pid
	groups  proctree.Groups
	hangups *hangups
	started bool
	// ending has the ranks that were asked to end, by process group, while a process is left in it.
	// A wrapper script dies at once, and the program inside still needs its time.
	ending map[int]*rank

	input   chan []byte
	window  chan struct{} // holds a token for each frame of output without credit
	swept   chan struct{} // closed once no process is left to write output
	readers sync.WaitGroup
}

// failure is an error with an exit code of its own.
type failure struct {
	code int
	error
}

// errKilled ends the loop at rankrun's request.
var errKilled = errors.New("killed")

func newAgent() *agent {
	return &agent{
		conn: control.NewConn(), builds: map[int]build{}, shipped: map[int]*os.File{},
		commands: map[int]command{}, ranks: map[int]*rank{}, running: map[int]*rank{}, ending: map[int]*rank{},
		input: make(chan []byte, control.Window+1), window: make(chan struct{}, control.Window), swept: make(chan struct{}),
	}
}

// Main serves rankrun on standard input and output until the job is over.
func Main(remote bool) {
	a := newAgent()
	a.conn.Greet("rankwire-agent")

	if err := a.run(remote); err != nil && !errors.Is(err, errKilled) {
		f := failure{1, err}
		errors.As(err, &f)
		a.conn.Send(control.Frame{Kind: control.Failed, Value: f.code, Data: []byte(err.Error())})
	}
	a.cleanUp()
	a.conn.Send(control.Frame{Kind: control.Done})
	a.flush(remote)
}

func (a *agent) run(remote bool) error {
	children, signals := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(children, syscall.SIGCHLD)
	proctree.NotifyEndings(signals)
	// A write to a rank that has just died raises this too. Ignoring it would pass to the ranks.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if err := proctree.Adopt(); err != nil {
		return err
	}

	inbox := fifo.New[control.Frame]()
	lost := a.conn.Listen(os.Stdin, remote, inbox.Put)
	a.lost = lost.Done()

	for !a.started || len(a.running) > 0 || a.stillEnding() {
		var recheck <-chan time.Time
		if len(a.running) == 0 && a.started {
			recheck = time.After(20 * time.Millisecond) // the end of another's child raises no signal here
		}
		select {
		case <-recheck:
		case <-inbox.Ready():
			for _, f := range inbox.Take() {
				if err := a.handle(f); err != nil {
					return err
				}
			}
		case <-children:
			if err := a.reap(); err != nil {
				return err
			}
		case s := <-signals:
			err := fmt.Errorf("the agent received signal %d (%v)", s, s)
			if !a.started || a.plan.KeepGoing {
				return err
			}
			// A scheduler signals every process. rankrun ends the job, and the ranks keep their grace.
			a.conn.Send(control.Frame{Kind: control.Failed, Value: 1, Data: []byte(err.Error())})
		case <-lost.Done():
			return lostLauncher(lost)
		}
	}
	return a.awaitOutput(lost, inbox)
}

func lostLauncher(lost context.Context) error {
	return fmt.Errorf("the agent lost rankrun: %w", context.Cause(lost))
}

func (a *agent) handle(f control.Frame) error {
	switch f.Kind {
	case control.Build:
		return a.build(f.Value, f.Data)
	case control.File:
		return a.store(f.Value, f.Data)
	case control.Prepare:
		return a.prepare(f.Data)
	case control.Start:
		return a.start()
	case control.PMI, control.OOB:
		switch r := a.ranks[f.Rank]; {
		case r == nil:
			return fmt.Errorf("the agent received a frame for rank %d, which it has not started", f.Rank)
		case f.Kind == control.PMI:
			r.reply(f.Data)
		default:
			r.tell(oob.Message{Kind: oob.Kind(f.Value), Data: f.Data})
		}
	case control.Input:
		select {
		case a.input <- f.Data:
		default:
			return errors.New("the agent received more input than it gave credit for")
		}
	case control.Credit:
		select {
		case <-a.window:
		default:
		}
	case control.Signal:
		s := syscall.Signal(f.Value)
		if a.signal(s); s != syscall.SIGUSR1 && s != syscall.SIGUSR2 {
			maps.Copy(a.ending, a.running)
		}
	case control.Suspend:
		a.conn.Excuse(true)
		a.signal(syscall.SIGSTOP)
		a.conn.Send(control.Frame{Kind: control.Suspended})
	case control.Resume:
		a.conn.Excuse(false)
		a.signal(syscall.SIGCONT)
	case control.Sync:
		defer a.conn.Send(f)
		return a.reap()
	case control.Kill:
		a.killEnding()
		return errKilled
	default:
		return fmt.Errorf("the agent received a frame of unknown kind %d", f.Kind)
	}
	return nil
}

// signal reaches each rank's process group, and so the program inside a wrapper script.
func (a *agent) signal(s syscall.Signal) {
	if s == syscall.SIGUSR1 {
		a.askForReports()
		return
	}
	for pid := range a.running {
		_ = syscall.Kill(-pid, s)
	}
}

// stillEnding forgets the process groups that are empty, and reports whether any is left.
func (a *agent) stillEnding() bool {
	maps.DeleteFunc(a.ending, func(group int, _ *rank) bool { return syscall.Kill(-group, 0) != nil })
	return len(a.ending) > 0
}

// killEnding kills and names the ranks that have had their time.
func (a *agent) killEnding() {
	if len(a.ending) > 0 {
		_ = a.reap() // only a build can fail, and none runs beside ranks
	}
	a.stillEnding()
	for group, r := range a.ending {
		_ = syscall.Kill(-group, syscall.SIGKILL)
		a.conn.Send(control.Frame{Kind: control.Killed, Rank: r.id})
	}
}

func (a *agent) reap() error {
	for pid, status := range proctree.Reap {
		a.groups.Reaped(pid)
		if err := a.exited(pid, status); err != nil {
			return err
		}
	}
	return nil
}

func (a *agent) exited(pid int, status syscall.WaitStatus) error {
	if b, ok := a.builds[pid]; ok {
		delete(a.builds, pid)
		return a.built(b, status)
	}
	if r, ok := a.running[pid]; ok {
		delete(a.running, pid)
		if a.plan.KeepGoing && status.Signaled() {
			_ = syscall.Kill(-pid, syscall.SIGKILL) // a program must not live on after its wrapper, as a lost rank
		}
		a.hangups.report(a.conn)
		a.conn.Send(control.Frame{Kind: control.Exit, Rank: r.id, Value: int(status)})
	}
	return nil
}

// awaitOutput returns when every pipe has ended, or what holds one open has had its time.
func (a *agent) awaitOutput(lost context.Context, inbox *fifo.Queue[control.Frame]) error {
	ended := make(chan struct{})
	go func() {
		a.readers.Wait()
		close(ended)
	}()
	for deadline := time.After(linger); ; {
		select {
		case <-inbox.Ready():
			for _, f := range inbox.Take() {
				if err := a.handle(f); err != nil {
					return err
				}
			}
		case <-deadline:
			// Time spent on a slow reader of rankrun's output is not the writer's fault.
			if len(a.window) < cap(a.window) {
				return nil
			}
			deadline = time.After(linger)
		case <-ended:
			return nil
		case <-lost.Done():
			return lostLauncher(lost)
		}
	}
}

func (a *agent) cleanUp() {
	a.signal(syscall.SIGKILL)
	if err := a.groups.Kill(); err != nil {
		a.notice(err.Error())
	}
	if a.scratch != "" {
		if err := os.RemoveAll(a.scratch); err != nil {
			a.notice(err.Error())
		}
	}
	close(a.swept)
	for _, r := range a.ranks {
		r.endOutput()
	}
	a.readers.Wait()
	for _, r := range a.ranks {
		r.awaitOOB()
	}
}

// flush waits for the last frames to be written. A dead network would never take them.
func (a *agent) flush(remote bool) {
	var deadline <-chan time.Time
	if remote {
		// srun may drop the last output of a task that exits before rankrun has ended the stream.
		if a.lost != nil {
			<-a.lost
		}
		deadline = time.After(time.Minute)
	}
	select {
	case <-a.conn.Close():
	case <-deadline:
	}
}

func (a *agent) notice(text string) {
	a.conn.Send(control.Frame{Kind: control.Notice, Data: []byte(text)})
}
