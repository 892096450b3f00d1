//go:build unix

package agent

import (
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/rankwire/rankwire/internal/boot/pmi"
	"github.com/rankwire/rankwire/internal/launch/control"
	"github.com/rankwire/rankwire/internal/launch/job"
	"github.com/rankwire/rankwire/internal/launch/proctree"
	"github.com/rankwire/rankwire/internal/launch/topology"
)

// prepare finds all that could stop this host's ranks from starting, before any rank of the job does.
func (a *agent) prepare(data []byte) (err error) {
	if a.plan, err = control.Decode[control.Plan](data); err != nil {
		return fmt.Errorf("the agent received a malformed plan: %w", err)
	}
	a.conn.Allow(a.plan.Silence)
	if err := proctree.CheckFileLimit(len(a.plan.Ranks), "ranks"); err != nil {
		return err
	}
	if a.plan.LibMPIShipped {
		if a.plan.LibMPI, err = a.install(control.LibMPI, a.plan.LibMPI); err != nil {
			return err
		}
		if !job.CanPreload(a.plan.LibMPI) {
			return fmt.Errorf("LD_PRELOAD cannot name %s: set TMPDIR to a folder without a space, a colon or a $", a.plan.LibMPI)
		}
	}
	for _, r := range a.plan.Ranks {
		if _, ok := a.commands[r.Program]; !ok {
			if a.commands[r.Program], err = a.resolve(r.Program); err != nil {
				return err
			}
		}
	}
	ready := control.Frame{Kind: control.Ready}
	if a.plan.Survey {
		t, err := topology.Read(a.plan.Binding)
		if err != nil {
			return err
		}
		ready.Data = control.Encode(t)
	} else if len(a.plan.Ranks) > 0 {
		if err := a.bind(); err != nil {
			return err
		}
		a.chooseInterface()
		a.checkGPUs()
	}
	a.conn.Send(ready)
	return nil
}

func (a *agent) resolve(program int) (command, error) {
	p := a.plan.Programs[program]
	if len(p.Args) == 0 {
		return command{}, fmt.Errorf("the agent received a plan that lacks program %d", program)
	}
	// What an outer launcher left would lead the ranks to the wrong job.
	inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "PMI_") || strings.HasPrefix(entry, "PMIX_")
	})
	c := command{args: p.Args, env: merge(inherited, p.Env), dir: p.Dir}

	switch _, err := os.Stat(p.Dir + "/."); {
	case err == nil:
		c.env = merge(c.env, []string{"PWD=" + p.Dir})
	case p.DirOptional:
		c.dir = ""
	default:
		return c, fmt.Errorf("working folder %s: %w", p.Dir, errors.Unwrap(err))
	}

	var err error
	if p.Shipped {
		c.path, err = a.install(program, p.Args[0])
		c.args[0] = c.path
	} else if c.path, err = job.FindExecutable(p.Args[0], job.Getenv(c.env, "PATH"), c.dir); err != nil {
		err = failure{job.ExitCode(err), err}
	}
	if err == nil && a.plan.LibMPI != "" && !usesPackageMPI(c.path) {
		// Last, so that a profiler which is preloaded too gets the calls first.
		c.env = merge(c.env, []string{"LD_PRELOAD=" + strings.TrimPrefix(job.Getenv(c.env, "LD_PRELOAD")+":"+a.plan.LibMPI, ":")})
	}
	return c, err
}

// usesPackageMPI spots a Go program of Rankwire's, in which the C library would only be a second runtime.
func usesPackageMPI(path string) bool {
	built, err := buildinfo.ReadFile(path)
	return err == nil && strings.Contains(built.String(), "\tgithub.com/rankwire/rankwire\t")
}

// environ returns the environment of the rank with the given place on this host.
func (a *agent) environ(local int) []string {
	r, locals := a.plan.Ranks[local], len(a.plan.Ranks)
	env := a.commands[r.Program].env
	own := pmi.Environ(r.Rank, a.plan.Size, pmiFD)
	set := func(value int, names ...string) {
		for _, name := range names {
			own = append(own, name+"="+strconv.Itoa(value))
		}
	}
	set(r.Rank, "RANKWIRE_RANK", "OMPI_COMM_WORLD_RANK")
	set(a.plan.Size, "RANKWIRE_SIZE", "OMPI_COMM_WORLD_SIZE")
	set(local, "RANKWIRE_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID")
	set(locals, "RANKWIRE_LOCAL_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")
	if job.Getenv(env, "GOMAXPROCS") == "" {
		// The agent's own value already heeds the affinity mask and a container's quota.
		share := runtime.GOMAXPROCS(0) / locals
		if a.bindings != nil && a.bindings[local].CPUs != nil {
			share = min(a.bindings[local].Share, runtime.GOMAXPROCS(0))
		}
		// The second lets messages move while the program computes.
		set(max(share, 2), "GOMAXPROCS")
	}
	if os.Getenv("SLURM_LOCALID") != "" { // the agent's, by which all ranks would choose the same device
		set(local, "SLURM_LOCALID")
	}
	return merge(env, own, a.gpuEnviron(env, local))
}

// merge joins lists of NAME=value. Of equal names, the last wins.
func merge(lists ...[]string) []string {
	var merged []string
	index := map[string]int{}
	for _, entry := range slices.Concat(lists...) {
		name, _, _ := strings.Cut(entry, "=")
		if i, ok := index[name]; ok {
			merged[i] = entry
		} else {
			index[name] = len(merged)
			merged = append(merged, entry)
		}
	}
	return merged
}
