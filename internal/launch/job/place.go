package job

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rankwire/rankwire/internal/launch/hostlist"
	"github.com/rankwire/rankwire/internal/launch/topology"
)

// Placement says where each rank runs.
type Placement struct {
	Hosts   []hostlist.Host      // those with ranks, in order of their first rank
	Host    []int                // by rank: an index into Hosts
	Program []int                // by rank
	CPUs    []topology.Selection // by rank, if a rankfile gives them

	Warnings []string

	site  Site
	pools []pool // by program
}

// Site is where rankrun finds itself.
type Site struct {
	Default []hostlist.Host        // for a job that names no hosts
	IsLocal func(name string) bool // all such names are one host
	// Topology describes a host, or else makes a guess. Only jobs that count cores or sockets call it.
	Topology func(hostlist.Host) (t topology.Topology, known bool)
}

// Place assigns the job's ranks to hosts.
func (s *Spec) Place(site Site) (*Placement, error) {
	p := s.newPlacer(site)
	listed, closed, err := p.readHosts()
	if err != nil {
		return nil, err
	}
	place := p.place
	if s.RankFile != "" {
		place = p.seatRanks
	}
	for i, program := range s.Programs {
		named := program.Hosts
		if named == nil {
			named = s.Programs[0].Hosts
		}
		pool, err := p.choose(named, listed, closed)
		if err != nil {
			return nil, err
		}
		p.pools = append(p.pools, pool)
		if err := place(i, pool); err != nil {
			return nil, err
		}
	}
	if size := len(p.Host); s.Stdin >= size {
		return nil, fmt.Errorf("--stdin %d: want a rank from 0 to %d, or none", s.Stdin, size-1)
	}
	return &p.Placement, nil
}

// PlaceBeside places a spawned job on the hosts that a program of another job could use, but for
// those that are lost. Slots that are free go first; occupied counts the ranks that run, by host.
func (s *Spec) PlaceBeside(other *Placement, program int, occupied map[string]int, lost []string) (*Placement, error) {
	p := s.newPlacer(other.site)
	for name, ranks := range occupied {
		p.taken[p.key(name)] += ranks
	}
	pool := other.pools[program]
	pool.hosts = slices.DeleteFunc(slices.Clone(pool.hosts), func(h candidate) bool {
		return slices.ContainsFunc(lost, func(name string) bool { return p.key(name) == h.key })
	})
	room := 0
	for _, h := range pool.hosts {
		room += max(h.limit-p.taken[h.key], 0)
	}
	if n := s.Programs[0].Ranks; n > room {
		return nil, fmt.Errorf("%d more ranks do not fit: max_slots and the ranks for each host leave room for %d", n, room)
	}
	p.pools = append(p.pools, pool)
	return &p.Placement, p.place(0, pool)
}

// BindingOf returns the policy for a host that has these ranks.
func (p *Placement) BindingOf(s *Spec, ranks []int) topology.Policy {
	policy := s.Binding
	if p.CPUs != nil && policy.Binds() {
		policy.Lists = nil
		for _, rank := range ranks {
			policy.Lists = append(policy.Lists, p.CPUs[rank])
		}
	}
	return policy
}

func (s *Spec) newPlacer(site Site) *placer {
	return &placer{Placement: Placement{site: site}, spec: s, taken: map[string]int{}, index: map[string]int{}}
}

type placer struct {
	Placement
	spec  *Spec
	taken map[string]int // ranks so far, by key
	index map[string]int // into Hosts, by key
}

func (p *placer) key(name string) string {
	if p.site.IsLocal(name) {
		return ""
	}
	return hostlist.Key(name)
}

// ranksOf returns how many ranks a program has, given the slots for it.
func (p *placer) ranksOf(program, slots int) int {
	if len(p.spec.Programs) > 1 {
		slots = 1
	}
	return cmp.Or(p.spec.Programs[program].Ranks, slots)
}

// count returns how many ranks a program has, and checks that they fit.
func (p *placer) count(program int, hosts []candidate) (int, error) {
	slots, room := 0, 0
	for _, h := range hosts {
		slots += cmp.Or(h.quota, h.Slots)
		room += max(h.limit-p.taken[h.key], 0)
	}
	s, n, before := p.spec, p.ranksOf(program, slots), len(p.Host)
	switch over := n > slots-before; {
	case before+n > MaxRanks:
		return 0, fmt.Errorf("%d ranks are more than the limit of %d", before+n, MaxRanks)
	case n <= room:
		return n, nil
	case over && s.Binding.PerObject > 0:
		return 0, fmt.Errorf("%d ranks do not fit: %d on each %v makes %d", before+n, s.Binding.PerObject, s.Binding.Map, slots)
	case over && s.PerHost > 0 && !s.inListOrder():
		return 0, fmt.Errorf("%d ranks do not fit: %d on each of %d hosts makes %d", before+n, s.PerHost, len(hosts), slots)
	case s.NoOversubscribe:
		return 0, fmt.Errorf("%d ranks do not fit: there are slots for %d, and no oversubscribing is asked for", before+n, before+room)
	default:
		return 0, fmt.Errorf("%d ranks do not fit: max_slots allows %d", before+n, before+room)
	}
}

func (p *placer) place(program int, pool pool) error {
	n, err := p.count(program, pool.hosts)
	if err != nil {
		return err
	}
	s, hosts := p.spec, pool.hosts
	d := dealer{hosts: hosts, ranks: n, taken: p.taken}
	if s.ByHost && program > 0 { // carry on from the last program
		last := p.key(p.Hosts[p.Host[len(p.Host)-1]].Name)
		d.first = slices.IndexFunc(hosts, func(h candidate) bool { return h.key == last }) + 1
	}
	switch {
	case s.ByHost:
		d.deal(one, slots)
		d.deal(one, limit)
	case s.Span:
		d.deal(objects, slots)
		d.deal(objects, limit)
	case s.inListOrder():
		d.follow(pool.turns)
	default:
		d.deal(slots, slots)
		d.deal(one, limit)
		slices.Sort(d.order) // neighbours in rank share a host
	}
	switch s.RankBy {
	case RankBySlot:
		slices.Sort(d.order)
	case RankByHost:
		d.renumber(one)
	case RankBySpan:
		d.renumber(objects)
	}
	for _, i := range d.order {
		p.add(hosts[i], program)
	}
	return nil
}

// add puts the next rank on h.
func (p *placer) add(h candidate, program int) {
	if _, ok := p.index[h.key]; !ok {
		p.index[h.key] = len(p.Hosts)
		p.Hosts = append(p.Hosts, h.Host)
	}
	p.Host, p.Program = append(p.Host, p.index[h.key]), append(p.Program, program)
}
