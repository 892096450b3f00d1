//go:build unix

package launcher

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rankwire/rankwire/internal/launch/control"
	"github.com/rankwire/rankwire/internal/launch/job"
	"github.com/rankwire/rankwire/internal/launch/link"
	"github.com/rankwire/rankwire/internal/platform"
	"github.com/rankwire/rankwire/internal/rank/settings"
)

// program is a job.Program, as found on this host.
type program struct {
	control.Program
	source  *control.Package // nil unless it is Go source
	builtAs int              // the first program with the same source
	path    string           // the executable here, if it is built or preloaded
	content []byte           // of path, once a host has needed it
	file    *os.File         // path, if it is built: its agent may remove it before a rank spawns it
	copied  bool             // this host too needs content, since path may be gone
}

// unrunnable is an error about a program's file, for which shells have exit codes.
type unrunnable struct{ error }

func exitCode(err error) int {
	if u, ok := errors.AsType[unrunnable](err); ok {
		return job.ExitCode(u.error)
	}
	return 1
}

func (r *run) findPrograms() error {
	cwd, err := os.Getwd()
	if err != nil {
		return fmt.Errorf("working folder: %w", err)
	}
	if r.spec.UseLibMPI {
		if r.libMPI, err = findLibMPI(r.spec.LibMPI, cwd); err != nil {
			return err
		}
	}
	for i, given := range r.spec.Programs {
		p := program{builtAs: i, Program: control.Program{
			Args: slices.Clone(given.Args), Env: slices.Concat(r.spec.Env, given.Env),
			Dir: job.Within(cwd, given.Dir), DirOptional: given.Dir == "",
		}}
		if err := r.find(&p, cwd); err != nil {
			return err
		}
		if p.source != nil {
			r.needLocalAgent()
			if first := slices.IndexFunc(r.programs, p.sameSource); first >= 0 {
				p.builtAs = first
			}
		}
		r.programs = append(r.programs, p)
	}
	return nil
}

// find tells source from an executable. It leaves a missing executable to each host's
// agent, since the program need not exist here.
func (r *run) find(p *program, cwd string) error {
	name := p.Args[0]
	env := slices.Concat(os.Environ(), p.Env)
	var notFound error
	// With -wdir, a relative name may be meant from there or from here.
	for _, dir := range slices.Compact([]string{p.Dir, cwd}) {
		path, err := job.FindExecutable(name, job.Getenv(env, "PATH"), dir)
		isGoFile := strings.HasSuffix(name, ".go")
		if err == nil && !isGoFile {
			if r.spec.Preload {
				p.path = path
			}
			if dir != p.Dir {
				p.Args[0] = path
			}
			return nil
		}
		notFound, path = err, job.Within(dir, name)
		switch info, err := os.Stat(path); {
		case err != nil:
		case info.IsDir():
			return r.setSource(p, path, ".", env)
		case isGoFile:
			return r.setSource(p, filepath.Dir(path), "./"+filepath.Base(path), env)
		}
	}
	if r.spec.Preload && notFound != nil {
		return unrunnable{notFound}
	}
	return nil
}

func (r *run) setSource(p *program, dir, target string, env []string) error {
	p.source = &control.Package{Name: p.Args[0], Dir: dir, Target: target}
	s, err := settings.Load(func(name string) string { return job.Getenv(env, name) })
	if err != nil {
		return err
	}
	if platform.Portable {
		p.source.Tags = withTag(os.Getenv("GOFLAGS"), "portable")
	}
	switch {
	case slices.Contains(s.BTL, "ucx") && !platform.Portable:
		p.source.Tags = withTag(os.Getenv("GOFLAGS"), "ucx")
	case r.hasRemoteHosts() && os.Getenv("CGO_ENABLED") == "":
		// What is shipped should not depend on this host's C library.
		p.source.Env = []string{"CGO_ENABLED=0"}
	}
	return nil
}

// withTag adds a tag to those in GOFLAGS, which a -tags on the command line would replace.
func withTag(goflags, tag string) string {
	all := tag
	for flag := range strings.FieldsSeq(goflags) {
		if tags, ok := strings.CutPrefix(strings.TrimLeft(flag, "-"), "tags="); ok {
			all = tags + "," + tag
		}
	}
	return all
}

func (p *program) sameSource(other program) bool {
	a, b := p.source, other.source
	return b != nil && a.Dir == b.Dir && a.Target == b.Target && a.Tags == b.Tags
}

func (r *run) built(index int, path string) {
	for i := range r.programs {
		if p := &r.programs[i]; p.builtAs == index {
			p.path, p.Args[0] = path, path
			p.file, _ = os.Open(path) // without it, load tries the path and reports the error
		}
	}
}

// sendPlan queues all that a host needs to get ready.
func (r *run) sendPlan(h *host) {
	numbers := make([]int, len(h.ranks))
	for i, rank := range h.ranks {
		numbers[i] = rank.Rank
	}
	plan := control.Plan{
		Size: len(r.placement.Host), Programs: map[int]control.Program{}, Ranks: h.ranks,
		StdinRank: r.spec.Stdin, RelayStdin: r.input != nil,
		Binding: r.placement.BindingOf(r.spec, numbers), ReportBindings: r.spec.ReportBindings,
		GPUs: r.spec.GPUs, Interface: h.netInterface, Survey: r.surveyed != nil,
		KeepGoing: r.spec.KeepGoing, Silence: r.spec.Silence,
	}
	for _, rank := range h.ranks {
		if _, listed := plan.Programs[rank.Program]; listed {
			continue
		}
		p := &r.programs[rank.Program]
		sent := p.Program
		sent.Shipped = p.copied
		if h != r.local {
			all := r.spec.ForwardAll && h.route != control.ViaSrun // srun has passed them, with the node's own GPUs
			sent.Env, sent.Shipped = slices.Concat(forwarded(os.Environ(), all), p.Env), p.path != ""
		}
		if sent.Shipped {
			if err := p.ship(h.node, rank.Program); err != nil {
				r.fail(exitCode(err), err.Error())
				return
			}
		}
		plan.Programs[rank.Program] = sent
	}
	if err := r.sendLibMPI(h, &plan); err != nil {
		r.fail(1, err.Error())
		return
	}
	h.send(control.Frame{Kind: control.Prepare, Data: control.Encode(plan)})
}

// ship gets the executable to n. It crosses each link once, since a relay keeps a copy.
func (p *program) ship(n *node, index int) error {
	if n.shipped[index] {
		return nil
	}
	n.shipped[index] = true
	if n.parent != nil {
		if err := p.ship(n.parent, index); err != nil {
			return err
		}
		n.parent.send(control.Frame{Kind: control.Copy, Rank: n.id, Value: index})
		return nil
	}
	if err := p.load(); err != nil {
		return err
	}
	for piece := range slices.Chunk(p.content, control.Chunk) {
		n.send(control.Frame{Kind: control.File, Value: index, Data: piece})
	}
	return nil
}

// load reads the executable, once.
func (p *program) load() (err error) {
	switch {
	case p.content != nil:
	case p.file != nil:
		p.content, err = io.ReadAll(p.file)
	default:
		p.content, err = os.ReadFile(p.path)
	}
	if err != nil {
		p.content = nil
		return unrunnable{fmt.Errorf("cannot preload the program: %w", err)}
	}
	return nil
}

// forwarded returns the variables that reach other hosts without being named: the settings, or
// all but those that describe this host or this login.
func forwarded(environ []string, all bool) []string {
	return slices.DeleteFunc(environ, func(entry string) bool {
		starts := func(prefixes ...string) bool {
			return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
		}
		if starts("RANKWIRE_", "GOMAXPROCS=") || link.IsTaskShape(entry) {
			return false
		}
		return !all || starts("HOSTNAME=", "HOST=", "PWD=", "DISPLAY=", "KRB5CCNAME=", "SSH_", "XDG_RUNTIME_DIR=", "PMI_", "PMIX_", "SLURM")
	})
}
