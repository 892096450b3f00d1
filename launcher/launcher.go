//go:build linux

package launcher

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/rankwire/rankwire/internal/boot/pmi"
	"github.com/rankwire/rankwire/internal/launch/console"
	"github.com/rankwire/rankwire/internal/launch/control"
	"github.com/rankwire/rankwire/internal/launch/hostlist"
	"github.com/rankwire/rankwire/internal/launch/job"
	"github.com/rankwire/rankwire/internal/launch/proctree"
	"github.com/rankwire/rankwire/internal/mem/fifo"
	"github.com/rankwire/rankwire/internal/rank/monitor"
)

// run is one job. It belongs to the goroutine in loop; others post events.
type run struct {
	spec       *job.Spec
	placement  *job.Placement
	programs   []program
	executable []byte // rankrun itself, once a host has needed it
	pmi        *pmi.Server
	monitor    *monitor.Monitor
	trace      *monitor.Trace // nil without --trace
	console    *console.Console
	events     *fifo.Queue[func()]

	hosts []*host // those of the placement, then perhaps one that only builds
	local *host   // nil if nothing runs or is built here
	input *input  // nil unless standard input is relayed

	phase      phase
	building   int // programs being built
	unready    int // hosts that have yet to prepare
	connected  int // agents whose process is still there
	suspending int // agents that have yet to stop their ranks
	verdict    verdict
	casualties casualties
	mismatched bool // a rank's OOB channel was refused
	hurried    bool // stop waiting for the reader of our output
}

// Run runs a job to its end, and returns rankrun's exit code. It takes over the process's
// signals and standard streams, and starts the same executable as its agents.
func Run(spec *job.Spec) int {
	r, err := plan(spec)
	if err == nil && spec.DryRun {
		err = r.printPlacement()
	}
	switch {
	case err != nil:
		fmt.Fprintln(os.Stderr, prefix+err.Error())
		return exitCode(err)
	case spec.DryRun:
		return 0
	}
	return r.loop()
}

// plan does all that needs no process.
func plan(spec *job.Spec) (*run, error) {
	allocation, err := hostlist.FromEnv(os.Getenv)
	if err != nil {
		return nil, err
	}
	name, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	site := job.Site{Default: allocation.Hosts, IsLocal: localNames(name)}
	if site.Default == nil {
		if os.Getenv("GOMAXPROCS") != "" {
			runtime.SetDefaultGOMAXPROCS() // the variable is meant for the ranks
		}
		site.Default = []hostlist.Host{{Name: name, Slots: runtime.GOMAXPROCS(0)}}
	}
	r := &run{spec: spec, events: fifo.New[func()](), casualties: casualties{announced: map[int]bool{}, ended: map[int]bool{}}}
	if r.placement, err = spec.Place(site); err != nil || spec.DryRun {
		return r, err
	}
	if err := proctree.CheckFileLimit(len(r.placement.Hosts), "hosts"); err != nil {
		return nil, err
	}
	r.chooseRoutes(allocation, site.IsLocal)
	r.pmi = pmi.NewServer(r.placement.Host)
	for rank, program := range r.placement.Program {
		r.pmi.SetProgram(rank, program)
		h := r.hosts[r.placement.Host[rank]]
		h.ranks = append(h.ranks, control.Rank{Rank: rank, Program: program})
	}
	if err := r.findPrograms(); err != nil {
		return nil, err
	}
	return r, r.startMonitor()
}

func (r *run) printPlacement() error {
	w := bufio.NewWriter(os.Stdout)
	for rank, host := range r.placement.Host {
		fmt.Fprintln(w, rank, r.placement.Hosts[host])
	}
	return w.Flush()
}

func (r *run) loop() int {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGPIPE,
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTSTP, syscall.SIGCONT)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	r.console = r.newConsole()
	r.begin()

	var written <-chan struct{}
	var deadline <-chan time.Time
	for {
		if r.connected == 0 && written == nil {
			r.handleEvents() // the last rank's last words may bear on the verdict
			written = r.console.Close(r.conclude())
		}
		if written != nil && r.hurried && deadline == nil {
			deadline = time.After(time.Second)
		}
		select {
		case <-r.events.Ready():
			r.handleEvents()
		case s := <-signals:
			r.signalled(s.(syscall.Signal))
		case <-written:
			r.handleEvents() // the last write may have failed
			return r.verdict.code
		case <-deadline:
			return r.verdict.code
		}
	}
}

func (r *run) handleEvents() {
	for _, event := range r.events.Take() {
		event()
	}
}

// after runs event in the loop, once d has passed.
func (r *run) after(d time.Duration, event func()) {
	time.AfterFunc(d, func() { r.events.Put(event) })
}

// begin builds what must be built before it calls on any other host.
func (r *run) begin() {
	if r.local != nil {
		// In case the agent is killed, and cannot clean up.
		if err := proctree.Adopt(); err != nil {
			r.fail(1, err.Error())
			return
		}
		r.connect(r.local)
	}
	for i, p := range r.programs {
		if p.source != nil && p.builtAs == i {
			r.building++
			r.local.conn.Send(control.Frame{Kind: control.Build, Value: i, Data: control.Encode(*p.source)})
		}
	}
	if r.building == 0 {
		r.prepare()
	}
}

func (r *run) prepare() {
	if r.spec.Timeout > 0 {
		r.after(r.spec.Timeout, r.timedOut)
	}
	r.unready = len(r.hosts)
	r.input = r.newInput()
	for _, h := range r.hosts {
		if r.phase != starting {
			return
		}
		if err := r.sendPlan(h); err != nil {
			r.fail(exitCode(err), err.Error())
		} else if h != r.local {
			r.connect(h)
		}
	}
}

func (r *run) start() {
	r.phase = running
	if r.trace != nil {
		r.trace.Begin() // not sooner: in "--trace ./solver input", the file is the user's program
	}
	r.broadcast(control.Frame{Kind: control.Start})
	if r.input != nil {
		go r.input.relay(func(err error) {
			r.events.Put(func() { r.fail(1, "cannot read standard input: "+err.Error()) })
		})
	}
}

func (r *run) broadcast(f control.Frame) {
	for _, h := range r.hosts {
		if h.connected {
			h.conn.Send(f)
		}
	}
}

// received handles a frame from an agent.
func (r *run) received(h *host, f control.Frame) {
	switch f.Kind {
	case control.Built:
		r.built(f.Value, string(f.Data))
		if r.building--; r.building == 0 {
			r.prepare()
		}
	case control.Scratch:
		h.scratch = string(f.Data)
	case control.Ready:
		h.ready = true
		if r.unready--; r.unready == 0 && r.phase == starting {
			r.start()
		}
	case control.Failed:
		if !r.outliveHost(h, errors.New(string(f.Data))) {
			r.fail(f.Value, r.about(h)+string(f.Data))
		}
	case control.Notice:
		r.say(r.about(h) + string(f.Data))
	case control.PMI:
		if failure := r.pmi.Handle(f.Rank, string(f.Data), replies{h.conn, f.Rank}); failure != nil {
			r.rankFailed(fromPMI(failure))
		}
	case control.OOB:
		r.heard(h, f)
	case control.OOBClosed:
		if r.monitor.Detach(f.Rank) && r.keepsGoing() {
			r.announceLoss("died", f.Rank)
		}
	case control.Stdout:
		r.output(h, console.Stdout, f)
	case control.Stderr:
		r.output(h, console.Stderr, f)
	case control.Credit:
		r.input.credit()
	case control.Hangup:
		if r.pmi.Joined(f.Rank) {
			r.verdict.note(f.Rank)
		}
	case control.Exit:
		r.exited(f.Rank, syscall.WaitStatus(f.Value))
	case control.Suspended:
		r.suspended(h)
	case control.Done:
		h.done = true
		h.conn.Close()
		r.answered(h)
	case control.Sync:
		r.answered(h)
	default:
		r.lost(h, fmt.Errorf("its agent sent a frame of unknown kind %d", f.Kind))
	}
}

// replies carries the PMI server's lines to one rank.
type replies struct {
	conn *control.Conn
	rank int
}

func (w replies) Write(line []byte) (int, error) {
	w.conn.Send(control.Frame{Kind: control.PMI, Rank: w.rank, Data: append([]byte(nil), line...)})
	return len(line), nil
}

const prefix = "rankrun: "

func (r *run) say(line string) { r.console.Say(prefix + line) }

// about starts a message from a host, unless it can only be this one.
func (r *run) about(h *host) string {
	if h == r.local && (len(r.hosts) == 1 || r.building > 0) {
		return ""
	}
	return "host " + h.name + ": "
}
