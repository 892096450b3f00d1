//go:build unix

package launcher

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/rankwire/rankwire/internal/boot/pmi"
	"github.com/rankwire/rankwire/internal/launch/console"
	"github.com/rankwire/rankwire/internal/launch/control"
	"github.com/rankwire/rankwire/internal/launch/job"
	"github.com/rankwire/rankwire/internal/launch/link"
	"github.com/rankwire/rankwire/internal/launch/proctree"
	"github.com/rankwire/rankwire/internal/launch/topology"
	"github.com/rankwire/rankwire/internal/mem/fifo"
	"github.com/rankwire/rankwire/internal/rank/monitor"
)

// session is what the first job shares with those that are spawned. It belongs to the goroutine
// in loop; others post events.
type session struct {
	*surroundings
	console *console.Console
	events  *fifo.Queue[func()]

	libMPI    *program // or nil
	jobs      []*run   // the first, and the spawned ones that still have agents
	spawned   int      // jobs so far
	lostHosts []string // no job is spawned on them
	unswept   []string // the temporary folders of local agents that did not clean up

	called     int // agents that owe an answer to a Sync
	suspending int // nodes that have yet to answer a Suspend
	shared     verdict
	toll       toll
	terminated time.Time // when the first SIGTERM came
	hurried    bool      // stop waiting for the reader of our output
}

// run is one job.
type run struct {
	*session
	number    int // 0 unless it was spawned
	origin    origin
	spec      *job.Spec
	placement *job.Placement
	programs  []program
	starter   link.Starter
	target    control.Target // what all nodes have in common
	pmi       *pmi.Server
	monitor   *monitor.Monitor
	trace     *monitor.Trace // nil without --trace

	nodes []*node // by id
	hosts []*host // those of the placement, then perhaps one that only builds
	local *host   // nil if nothing runs or is built here
	input *input  // nil unless standard input is relayed

	phase      phase
	building   int      // programs being built
	unready    int      // hosts that have yet to prepare
	connected  int      // nodes whose process is still there
	links      int      // nodes that rankrun starts itself
	verdict    *verdict // the shared one, unless the job is pending
	casualties casualties
	surveyed   map[string]topology.Topology // where the answers go; nil unless this run is a survey
	killed     []int                        // ranks that outlasted their grace
	graceful   bool                         // they had all of it
	mismatched bool                         // a rank's OOB channel was refused
	bypassed   bool                         // the user has heard that a relay could not reach a host
}

func (s *session) newRun(spec *job.Spec, number int) *run {
	return &run{session: s, number: number, spec: spec, verdict: &s.shared, casualties: casualties{announced: map[int]bool{}, ended: map[int]bool{}}}
}

// Run runs a job to its end, and returns rankrun's exit code. It takes over the process's
// signals and standard streams, and starts the same executable as its agents.
func Run(spec *job.Spec) int {
	r, err := plan(spec)
	if err == nil && spec.DryRun {
		err = r.printPlacement()
	}
	switch ended, said := errors.AsType[concludedError](err); {
	case said:
		return ended.code
	case err != nil:
		fmt.Fprintln(os.Stderr, prefix+err.Error())
		return exitCode(err)
	case spec.DryRun:
		return 0
	}
	return r.loop()
}

// plan does all that comes before the job's own agents.
func plan(spec *job.Spec) (*run, error) {
	around, err := lookAround()
	if err != nil {
		return nil, err
	}
	s := &session{surroundings: around, events: fifo.New[func()]()}
	r := s.newRun(spec, 0)
	s.jobs = []*run{r}
	hosts := survey{surroundings: around, spec: spec, known: map[string]topology.Topology{}}
	var lines []string
	if r.placement, lines, err = hosts.place(job.Site{Default: around.defaultHosts, IsLocal: around.isLocal}); err != nil {
		return nil, err
	}
	for _, warning := range r.placement.Warnings {
		fmt.Fprintln(os.Stderr, prefix+"warning: "+warning)
	}
	for _, line := range lines {
		fmt.Fprintln(os.Stderr, prefix+line)
	}
	if spec.DryRun {
		return r, nil
	}
	if err := r.planHosts(); err != nil {
		return nil, err
	}
	if err := r.findPrograms(); err != nil {
		return nil, err
	}
	return r, r.startMonitor()
}

// planHosts follows the placement.
func (r *run) planHosts() error {
	r.chooseRoutes()
	if err := r.planLinks(); err != nil {
		return err
	}
	r.pmi = pmi.NewServer(r.placement.Host)
	r.pmi.AllowSpawn(r.spawn)
	for rank, program := range r.placement.Program {
		r.pmi.SetProgram(rank, program)
		h := r.hosts[r.placement.Host[rank]]
		h.ranks = append(h.ranks, control.Rank{Rank: rank, Program: program})
	}
	return nil
}

func (r *run) printPlacement() error {
	w := bufio.NewWriter(os.Stdout)
	for rank, host := range r.placement.Host {
		fmt.Fprintln(w, rank, r.placement.Hosts[host].Name)
	}
	return w.Flush()
}

func (r *run) loop() int {
	signals := r.signals()
	r.console = r.newConsole()
	r.begin()

	var written <-chan struct{}
	var deadline <-chan time.Time
	for {
		if r.retireSpawned(); r.connected == 0 && len(r.jobs) == 1 && written == nil {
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
		r.connect(r.local.node)
	}
	for i, p := range r.programs {
		if p.source != nil && p.builtAs == i {
			r.building++
			r.local.send(control.Frame{Kind: control.Build, Value: i, Data: control.Encode(*p.source)})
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
	if r.local != nil && r.phase == starting {
		r.sendPlan(r.local)
	}
	for _, n := range r.nodes {
		if r.phase == starting && n.parent == nil && n.route != control.Direct {
			r.connect(n)
		}
	}
}

func (r *run) start() {
	r.phase = running
	if r.trace != nil {
		r.trace.Begin() // not sooner: in "--trace ./solver input", the file is the user's program
	}
	r.starter.Forget()
	r.tellAll(control.Frame{Kind: control.Start})
	if r.input != nil {
		go r.input.relay(func(err error) {
			r.events.Put(func() { r.fail(1, "cannot read standard input: "+err.Error()) })
		})
	}
}

// broadcast sends f to every agent.
func (r *run) broadcast(f control.Frame) {
	for _, h := range r.hosts {
		h.tell(f)
	}
}

// tellAll sends f to the relays too.
func (r *run) tellAll(f control.Frame) {
	for _, n := range r.nodes {
		n.tell(f)
	}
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
