//go:build unix

package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/rankwire/rankwire/internal/boot/pmi"
	"github.com/rankwire/rankwire/internal/launch/control"
	"github.com/rankwire/rankwire/internal/launch/job"
	"github.com/rankwire/rankwire/internal/launch/topology"
)

// origin says who spawned a job. Such a job has agents of its own. Until its parent keeps it, it
// also has a verdict of its own, which goes to the parent and ends no other job.
type origin struct {
	id      string
	parent  *run // nil once the job is kept
	spawner int  // a rank of parent
}

// pending reports a spawned job that its parent has not kept.
func (r *run) pending() bool { return r.origin.parent != nil }

// spawn starts a job for one of r's ranks.
func (r *run) spawn(rank int, id string, command pmi.Command) {
	child, err := r.planChild(rank, id, command)
	if err != nil {
		r.pmi.Names.CallOff(id, exitCode(err), err.Error())
		r.pmi.Names.Forget(id)
		return
	}
	r.jobs = append(r.jobs, child)
	child.begin()
}

func (r *run) planChild(rank int, id string, command pmi.Command) (*run, error) {
	if r.phase != running {
		return nil, errors.New("the job is ending")
	}
	from := r.placement.Program[rank]
	spec := *r.spec
	spec.Programs = []job.Program{{Args: command.Args, Ranks: command.Ranks}}
	spec.Stdin, spec.Timeout, spec.Trace = job.NoStdin, 0, ""
	spec.Binding, spec.GPUs = topology.Policy{}, topology.GPUPolicy{} // its agents do not know which are taken

	r.spawned++
	child := r.newRun(&spec, r.spawned)
	child.origin, child.verdict = origin{id, r, rank}, new(verdict)
	var err error
	if child.placement, err = spec.PlaceBeside(r.placement, from, r.occupied(), r.lostHosts); err != nil {
		return nil, err
	}
	if err := child.planHosts(); err != nil {
		return nil, err
	}
	child.pmi.Names = r.pmi.Names

	env := slices.DeleteFunc(slices.Clone(r.programs[from].Env), func(entry string) bool { return entry == pmi.SpawnEnviron(r.origin.id) })
	p := program{Program: control.Program{Args: command.Args, Env: append(env, pmi.SpawnEnviron(id)), Dir: command.Dir, DirOptional: true}}
	if err := r.findSpawned(&p, r.hostOf(rank)); err != nil {
		return nil, err
	}
	child.programs = []program{p}
	return child, child.startMonitor()
}

// occupied counts the live ranks of all jobs, by host.
func (s *session) occupied() map[string]int {
	ranks := map[string]int{}
	for _, r := range s.jobs {
		for rank := range r.placement.Host {
			if !r.casualties.ended[rank] && !r.casualties.announced[rank] && r.phase < ending {
				ranks[r.hostOf(rank).name]++
			}
		}
	}
	return ranks
}

// findSpawned has p shipped, if it is a file that only the spawner's agent has, or is to be preloaded.
func (r *run) findSpawned(p *program, spawner *host) (err error) {
	folder, temporary := strings.CutPrefix(filepath.Dir(filepath.Dir(p.Args[0])), spawner.scratch+"/")
	if index, err := strconv.Atoi(folder); err == nil && temporary && spawner.scratch != "" && index >= 0 && index < len(r.programs) {
		own := &r.programs[index]
		err = own.load()
		p.path, p.content, p.copied = own.path, own.content, true
		return err
	}
	if r.spec.Preload {
		if p.path, err = job.FindExecutable(p.Args[0], job.Getenv(slices.Concat(os.Environ(), p.Env), "PATH"), p.Dir); err != nil {
			return unrunnable{err}
		}
	}
	return nil
}

// heedOutcomes acts on what ranks have published about the jobs that are pending.
func (s *session) heedOutcomes() {
	for _, r := range s.jobs {
		if !r.pending() || r.phase >= ending {
			continue
		}
		switch decided, kept := r.pmi.Names.Outcome(r.origin.id); {
		case kept:
			r.origin.parent, r.verdict = nil, &s.shared
		case decided:
			r.kill()
		}
	}
}

// callOff ends a pending job, and tells its parent why.
func (r *run) callOff() {
	r.pmi.Names.CallOff(r.origin.id, r.verdict.code, cmp.Or(r.verdict.message, "the job is ending"))
	r.kill()
}

// exitedEarly is for any exit of a pending job's rank, since Init returns only in a job that is kept.
func (r *run) exitedEarly(rank int, status syscall.WaitStatus) {
	when := " before Init"
	if r.pmi.Joined(rank) {
		when = " in Init"
	}
	r.fail(1, r.describe(fromStatus(rank, status))+when)
}

// abandonSpawns ends the jobs that a rank which is gone can no longer keep.
func (r *run) abandonSpawns(rank int) {
	for _, child := range r.jobs {
		if child.origin.parent == r && child.origin.spawner == rank {
			child.callOff()
		}
	}
}

// retireSpawned drops the spawned jobs whose agents are all gone.
func (s *session) retireSpawned() {
	for _, r := range slices.Clone(s.jobs[1:]) {
		if r.connected > 0 {
			continue
		}
		if r.pending() {
			r.callOff()
		}
		r.finish()
		r.pmi.Names.Forget(r.origin.id)
		s.jobs = slices.DeleteFunc(s.jobs, func(other *run) bool { return other == r })
	}
}

// process numbers a rank among those of all jobs.
func (r *run) process(rank int) int { return r.number*job.MaxRanks + rank }

// label is the tag of a process: its rank, behind the number of its job if that was spawned.
func label(process int) string {
	if process < job.MaxRanks {
		return strconv.Itoa(process)
	}
	return fmt.Sprintf("%d.%d", process/job.MaxRanks, process%job.MaxRanks)
}

// ofJob follows the names of r's ranks in a message.
func (r *run) ofJob() string {
	if r.number == 0 || r.pending() {
		return ""
	}
	return fmt.Sprint(" of spawned job ", r.number)
}
