// Package job describes what rankrun was asked to run, and works out where each rank goes.
package job

import (
	"slices"
	"strings"
	"time"

	"github.com/rankwire/rankwire/internal/launch/hostlist"
	"github.com/rankwire/rankwire/internal/launch/topology"
)

// MaxRanks is the most ranks in a job.
const MaxRanks = hostlist.MaxSlots

// NoStdin as Spec.Stdin gives every rank an empty input.
const NoStdin = -1

// Spec is a job as the command line gives it.
type Spec struct {
	Programs []Program
	Env      []string // NAME=value, for every rank

	HostFile            string
	DefaultHostFile     string         // without HostFile; -H may name other hosts too
	DefaultHostFileFrom string         // the flag or variable that gave it
	DefaultSlots        int            // of a host that a file gives no count
	SlotFor             topology.Level // or else it has a slot for each of these
	RankFile            string         // gives each rank its host and CPUs

	PerHost         int  // ranks on each host; 0 to go by slots
	MostPerHost     int  // of a host's slots, only so many count
	ByHost          bool // deal ranks out a host at a time, not a slot at a time
	Span            bool // deal them out to the sockets, or other objects, of all hosts in turn
	Wrap            bool // Hydra's way: follow the list as written, and start again at its end
	Sequential      bool // likewise, with one rank for each line of a file
	NoLocal         bool
	NoOversubscribe bool
	RankBy          RankOrder

	Binding        topology.Policy
	GPUs           topology.GPUPolicy
	ReportBindings bool
	DisplayMap     bool

	LaunchAgent []string // in place of ssh or srun
	RemoteShell []string // in place of ssh only
	AvoidSrun   bool
	SSHOptions  []string // for whichever of those is not srun
	SrunOptions []string
	ForwardAll  bool // other hosts get the whole environment
	FanOut      int  // the most hosts that one host reaches by ssh; 0 for the default
	Preload     bool
	UseLibMPI   bool   // ranks that are not in Go get Rankwire's C library
	LibMPI      string // its file, if that is given
	Stdin       int
	TagOutput   bool
	Grace       time.Duration // between the signal that ends the ranks and SIGKILL
	Timeout     time.Duration
	Silence     time.Duration // how long a host may be silent, if longer than usual
	DryRun      bool
	KeepGoing   bool
	Trace       string // a file on this host
}

// RankOrder is how ranks are numbered once each host's share is settled.
type RankOrder int

// The orders.
const (
	RankAsMapped RankOrder = iota
	RankBySlot             // all of a host's, then the next one's
	RankByHost             // one from each host in turn
	RankBySpan             // one from each object of each host in turn
)

func (s *Spec) inListOrder() bool { return s.Wrap || s.Sequential }

// Program is one of the commands between colons.
type Program struct {
	Args  []string
	Ranks int // 0 if not given
	Hosts []hostlist.Host
	Env   []string
	Dir   string
}

// Getenv looks name up in a list of NAME=value. The last entry wins.
func Getenv(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// CanPreload reports whether the loader would take a path in LD_PRELOAD as it is.
func CanPreload(path string) bool { return !strings.ContainsAny(path, " :$") }
