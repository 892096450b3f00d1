// Package wireup brings a rank into its job: it opens the modules that the job
// needs, publishes their addresses, and fetches a peer's on first use.
package wireup

import (
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/cci"
	"github.com/rankwire/rankwire/btl/self"
	"github.com/rankwire/rankwire/internal/boot"
	"github.com/rankwire/rankwire/internal/boot/oob"
	"github.com/rankwire/rankwire/internal/boot/pmi"
	"github.com/rankwire/rankwire/internal/rank/monitor"
	"github.com/rankwire/rankwire/internal/rank/observe"
	"github.com/rankwire/rankwire/internal/rank/settings"
	"github.com/rankwire/rankwire/pml"
)

// Options say how a rank was started.
type Options struct {
	// Launcher is nil in a world of one.
	Launcher boot.Launcher
	// Parent is nil unless another job has spawned this one, and waits for it to join.
	Parent   *pmi.Spawn
	Settings settings.Settings
	// Hub is shared by ranks that are goroutines of one process, and otherwise nil.
	Hub *self.Hub
	// Monitor is set if the job's monitor is in this process.
	Monitor *monitor.Monitor
	// OpenTLS is ccitls.Open, which rankrun, and so this package, must not import.
	OpenTLS func(btl.Config, cci.Options) (btl.Module, error)
	// Exit ends the rank, after Abort.
	Exit func(code int)
}

// Rank is a running member of a job.
type Rank struct {
	Options
	Engine *pml.Engine
	Self   btl.Name
	// Hosts has a number for each rank of the job, equal for those on one host.
	Hosts []int
	// Oversubscribed says that ranks outnumber CPUs, or a CPU quota, on rank 0's host. It is the same on all ranks.
	Oversubscribed bool

	observer  *observe.Observer
	secret    []byte
	quota     float64    // in CPUs
	opening   sync.Mutex // guards modules, after Start
	modules   []opened   // best first
	joined    joined
	directory directory
	fetches   sync.WaitGroup
}

// Start returns once every rank of the job can be dialled.
func Start(opt Options) (*Rank, error) {
	r := &Rank{Options: opt, Hosts: []int{0}, quota: cpuQuota()}
	var err error
	r.observer, err = observe.Attach(observe.Config{Settings: opt.Settings, Launcher: opt.Launcher, Monitor: opt.Monitor, Abort: r.Abort})
	if err != nil {
		return nil, err
	}
	if err := r.meet(); err != nil {
		return nil, errors.Join(err, r.observer.Close())
	}
	r.Engine = r.observer.NewEngine(r.engineConfig())
	r.Engine.Expect(r.WorldID())
	r.Engine.Expect(r.PrivateID())
	if err = r.openModules(); err != nil && r.Parent != nil {
		r.withdraw(err)
	}
	if err == nil && r.Launcher != nil {
		if err = r.Launcher.Put(rankKey("modex", r.Self.Rank), r.modex().encode()); err == nil {
			err = r.Launcher.Barrier()
		}
	}
	if err != nil {
		return nil, errors.Join(err, r.Engine.Close(), r.observer.Close())
	}
	r.observer.Enter(oob.Running)
	return r, nil
}

// withdraw ends a spawned rank that cannot open its modules. It passes the barriers at which the
// others start and close, and leaves in good order, or Hydra would end the parent too.
func (r *Rank) withdraw(why error) {
	r.Parent.CallOff(why)
	_ = errors.Join(r.Launcher.Barrier(), r.Launcher.Barrier(), r.Launcher.Finalize()) // the parent has the cause
	r.Exit(0)
}

// WorldID is the id of the communicator of the whole job.
func (r *Rank) WorldID() uint64 { return r.Self.Job << 1 }

// PrivateID is that of a second, which any of its ranks may make with no word to the others.
func (r *Rank) PrivateID() uint64 { return r.WorldID() ^ 2 }

func rankKey(what string, rank int32) string {
	return "rankwire-" + what + "-" + strconv.Itoa(int(rank))
}

func (r *Rank) localRanks() (n int) {
	for _, host := range r.Hosts {
		if host == r.Hosts[r.Self.Rank] {
			n++
		}
	}
	return n
}

func (r *Rank) launcherPID() int {
	if r.Launcher == nil {
		return 0
	}
	return r.Launcher.LauncherPID()
}

// cpus counts the launcher's too, since a bound rank sees only its own.
func (r *Rank) cpus() int { return max(runtime.NumCPU(), cpusOf(r.launcherPID())) }

// throttled reports whether the host's ranks, all running, would use up a CPU quota.
func (r *Rank) throttled() bool { return float64(min(r.localRanks(), r.cpus())) > r.quota }

func (r *Rank) oversubscribedHere() bool { return r.localRanks() > r.cpus() || r.throttled() }

// throttledSpin outlasts a peer's wake-up. With less, ranks that answer at once keep sending each other to sleep.
const throttledSpin = 50 * time.Microsecond

func (r *Rank) engineConfig() pml.Config {
	start := time.Now()
	cfg := pml.Config{
		Self:   r.Self,
		Need:   r.need,
		Credit: r.Settings.UnexpectedBudget / 2 / len(r.Hosts),
		Loans:  r.Settings.UnexpectedBudget / 2,
		Spin:   r.Settings.Spin,
		Now:    func() time.Duration { return time.Since(start) },
	}
	for m := pml.Auto; m <= pml.Put; m++ {
		if m.String() == r.Settings.Rendezvous {
			cfg.Method = m
		}
	}
	if r.throttled() && cfg.Spin == settings.DefaultSpin {
		// A yield saves no quota, and a poller that shares its CPU would yield many times before it slept.
		if cfg.Spin = throttledSpin; r.localRanks() > r.cpus() {
			cfg.Spin = 0
		}
	}
	if r.Hub != nil && len(r.Hosts) > runtime.GOMAXPROCS(0) {
		cfg.Spin = 0 // only parking lets another goroutine run
	} else if cpus := r.cpus(); r.localRanks() > cpus {
		tasks := new(runQueue)
		cfg.Crowded = func() bool { return tasks.running() > cpus }
	}
	return cfg
}

// connect answers the engine's need for a peer.
func (r *Rank) connect(peer btl.Name) {
	theirs, err := r.modexOf(peer)
	if err != nil {
		r.Engine.Lose(peer, fmt.Errorf("fetching its address: %w", err))
		return
	}
	r.Engine.Connect(peer, r.routes(theirs))
}

func (r *Rank) modexOf(peer btl.Name) (modex, error) {
	if peer == r.Self {
		return r.modex(), nil
	}
	if peer.Job != r.Self.Job {
		return r.joined.modexOf(peer)
	}
	encoded, err := r.Launcher.Get(int(peer.Rank), rankKey("modex", peer.Rank))
	if err != nil {
		return nil, err
	}
	return decodeModex(encoded)
}

// Close lets this rank's operations finish, and leaves the job once all ranks have.
// Until then a peer that still expects something of this rank is told that it has left.
func (r *Rank) Close() error {
	r.Engine.Drain()
	r.observer.Enter(oob.Leaving)
	if r.Launcher == nil {
		return r.Halt()
	}
	return errors.Join(r.Launcher.Barrier(), r.Halt(), r.Launcher.Finalize())
}

// Totals is that of the rank's observer.
func (r *Rank) Totals() oob.Totals { return r.observer.Totals() }

// Halt stops the rank's messages at once. Its peers find it lost.
func (r *Rank) Halt() error {
	err := r.Engine.Close()
	r.fetches.Wait()
	return errors.Join(err, r.observer.Close())
}

// Abort ends the job.
func (r *Rank) Abort(code int) {
	r.observer.Flush()
	if r.Launcher != nil {
		r.Launcher.Abort(code)
	}
	if code != 0 && code&0xff == 0 {
		code = 1 // an exit status has eight bits, and 256 must not read as success
	}
	r.Exit(code)
}
