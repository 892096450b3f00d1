//go:build unix

package launcher

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rankwire/rankwire/internal/launch/control"
	"github.com/rankwire/rankwire/internal/launch/hostlist"
	"github.com/rankwire/rankwire/internal/launch/job"
	"github.com/rankwire/rankwire/internal/launch/topology"
	"github.com/rankwire/rankwire/internal/mem/fifo"
)

// survey learns the topologies of hosts, for a job whose placement depends on them. The host
// that runs rankrun is often unlike the others, so they are asked, by agents that start no rank.
type survey struct {
	*surroundings
	spec    *job.Spec
	known   map[string]topology.Topology // by the key of the host's name
	guessed []hostlist.Host              // in the current attempt
	here    *topology.Topology
	err     error // of reading here
}

// concludedError is the end of a run that has said why it failed.
type concludedError struct{ code int }

func (e concludedError) Error() string { return fmt.Sprint("exit code ", e.code) }

// place places the job on guesses, asks the hosts that this would use, and tries again, so that
// hosts without ranks are left alone. It also returns the lines of the map, if that is wanted.
func (s *survey) place(site job.Site) (*job.Placement, []string, error) {
	site.Topology = s.topology
	for {
		s.guessed = nil
		placement, err := s.spec.Place(site)
		var lines []string
		used := map[string]bool{}
		if err == nil {
			for _, h := range placement.Hosts {
				used[h.Name] = true
			}
			lines, err = s.describe(placement)
		}
		wanted := map[string]hostlist.Host{}
		for _, h := range s.guessed {
			if len(used) == 0 || used[h.Name] {
				wanted[h.Name] = h
			}
		}
		if len(wanted) == 0 || s.spec.DryRun {
			if err != nil && s.err != nil {
				err = s.err
			}
			return placement, lines, err
		}
		if err := s.ask(wanted); err != nil {
			return nil, nil, err
		}
	}
}

func (s *survey) topology(h hostlist.Host) (topology.Topology, bool) {
	if t, ok := s.known[hostlist.Key(h.Name)]; ok {
		return t, true
	}
	if s.here == nil {
		s.here = new(topology.Topology)
		*s.here, s.err = topology.Read(s.spec.Binding)
	}
	if s.isLocal(h.Name) && !s.viaSrun(s.spec, h.Name) {
		return *s.here, true
	}
	s.guessed = append(s.guessed, h)
	if s.err != nil && !s.spec.DryRun { // any guess will do, so that all hosts are asked at once
		t, _ := topology.Synthesize("l3:1 l2:1 l1:1 core:1")
		return t, false
	}
	return *s.here, s.here.Synthetic
}

// ask runs a job that ends when its hosts are ready.
func (s *survey) ask(hosts map[string]hostlist.Host) error {
	spec := *s.spec
	spec.Stdin, spec.Trace = job.NoStdin, ""
	own := &session{surroundings: s.surroundings, events: fifo.New[func()]()}
	r := own.newRun(&spec, 0)
	own.jobs, r.surveyed, r.placement = []*run{r}, s.known, &job.Placement{}
	for i, name := range slices.Sorted(maps.Keys(hosts)) {
		r.placement.Hosts, r.placement.Host = append(r.placement.Hosts, hosts[name]), append(r.placement.Host, i)
	}
	if err := r.planHosts(); err != nil {
		return err
	}
	if err := r.startMonitor(); err != nil {
		return err
	}
	if code := r.loop(); r.verdict.decided {
		return concludedError{code}
	}
	return nil
}

// learn takes an agent's answer to a survey.
func (r *run) learn(h *host, data []byte) {
	t, err := control.Decode[topology.Topology](data)
	if err != nil {
		r.lost(h, fmt.Errorf("its agent sent a malformed topology: %w", err))
	}
	r.surveyed[hostlist.Key(h.name)] = t
}

// describe returns a line for each rank, if the map is to be shown.
func (s *survey) describe(p *job.Placement) ([]string, error) {
	if !s.spec.DisplayMap && (!s.spec.DryRun || !s.spec.ReportBindings) {
		return nil, nil
	}
	ranks, programs := make([][]int, len(p.Hosts)), make([][]int, len(p.Hosts))
	for rank, host := range p.Host {
		ranks[host], programs[host] = append(ranks[host], rank), append(programs[host], p.Program[rank])
	}
	lines := make([]string, len(p.Host))
	for i, h := range p.Hosts {
		var bindings []topology.Binding
		if policy := p.BindingOf(s.spec, ranks[i]); policy.Binds() {
			t, _ := s.topology(h)
			var err error
			if bindings, err = t.Assign(policy, programs[i]); err != nil && !policy.Optional {
				return nil, fmt.Errorf("host %s: %w", h.Name, err)
			}
		}
		for local, rank := range ranks[i] {
			var b topology.Binding
			if bindings != nil {
				b = bindings[local]
			}
			lines[rank] = fmt.Sprintf("rank %d on %s is %v", rank, h.Name, b)
		}
	}
	return lines, nil
}
