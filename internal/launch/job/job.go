// Package job describes what rankrun was asked to run, and works out where each rank goes.
package job

import (
	"slices"
	"strings"
	"time"

	"github.com/rankwire/rankwire/internal/launch/hostlist"
)

// MaxRanks is the most ranks in a job.
const MaxRanks = hostlist.MaxSlots

// NoStdin as Spec.Stdin gives every rank an empty input.
const NoStdin = -1

// Spec is a job as the command line gives it.
type Spec struct {
	Programs []Program
	Env      []string // NAME=value, for every rank

	HostFile string
	PerHost  int  // ranks on each host; 0 to go by slots
	ByHost   bool // deal ranks out a host at a time, not a slot at a time
	Wrap     bool // Hydra's way: when all slots are taken, start again at the first

	BindTo         string // "", "core" or "socket"
	CoresPerRank   int
	ReportBindings bool

	LaunchAgent []string // in place of ssh or srun
	FanOut      int      // the most hosts that one host reaches by ssh; 0 for the default
	Preload     bool
	Stdin       int
	TagOutput   bool
	Timeout     time.Duration
	Silence     time.Duration // how long a host may be silent, if longer than usual
	DryRun      bool
	KeepGoing   bool
	Trace       string // a file on this host
}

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
