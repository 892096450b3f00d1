package job

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rankwire/rankwire/internal/launch/hostlist"
)

// Placement says where each rank runs.
type Placement struct {
	Hosts   []string // those with ranks, in order of their first rank
	Host    []int    // by rank: an index into Hosts
	Program []int    // by rank

	site  Site
	pools [][]candidate // by program
}

// Site is where rankrun finds itself.
type Site struct {
	Default []hostlist.Host        // for a job that names no hosts
	IsLocal func(name string) bool // all such names are one host
}

// Place assigns the job's ranks to hosts.
func (s *Spec) Place(site Site) (*Placement, error) {
	var file []hostlist.Host
	if s.HostFile != "" {
		var err error
		if file, err = hostlist.ReadFile(s.HostFile); err != nil {
			return nil, err
		}
	}
	p := s.newPlacer(site)
	for i, program := range s.Programs {
		named := program.Hosts
		if named == nil {
			named = s.Programs[0].Hosts
		}
		hosts, err := p.candidates(named, file)
		if err != nil {
			return nil, err
		}
		if err := p.place(i, hosts); err != nil {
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
	hosts := slices.DeleteFunc(slices.Clone(other.pools[program]), func(h candidate) bool {
		return slices.ContainsFunc(lost, func(name string) bool { return p.key(name) == h.key })
	})
	room := 0
	for _, h := range hosts {
		room += max(p.limit(h.Host)-p.taken[h.key], 0)
	}
	if n := s.Programs[0].Ranks; n > room {
		return nil, fmt.Errorf("%d more ranks do not fit: max_slots and the ranks for each host leave room for %d", n, room)
	}
	return &p.Placement, p.place(0, hosts)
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

// candidate is a host that the current program may use.
type candidate struct {
	hostlist.Host
	key string
}

func (p *placer) key(name string) string {
	if p.site.IsLocal(name) {
		return ""
	}
	return hostlist.Key(name)
}

// candidates returns the hosts for one program. With both, the names choose from the file.
func (p *placer) candidates(named, file []hostlist.Host) ([]candidate, error) {
	pool := file
	if pool == nil {
		pool = p.site.Default
	}
	hosts := p.merge(pool)
	if named != nil {
		known := map[string]candidate{}
		for _, h := range hosts {
			known[h.key] = h
		}
		hosts = p.merge(named)
		for i := range hosts {
			h := &hosts[i]
			entry, ok := known[h.key]
			if !ok && file != nil {
				return nil, fmt.Errorf("host %s is not in the host file %s", h.Name, p.spec.HostFile)
			}
			if !h.Counted && entry.Counted {
				h.Slots = entry.Slots
			}
			h.MaxSlots = cmp.Or(entry.MaxSlots, h.MaxSlots)
		}
	}
	for i := range hosts {
		h := &hosts[i]
		h.Slots = min(cmp.Or(p.spec.PerHost, h.Slots), p.limit(h.Host))
	}
	return hosts, nil
}

// merge adds up the names for this machine. Lists have merged other repeats already.
func (p *placer) merge(hosts []hostlist.Host) []candidate {
	var merged []candidate
	local := -1
	for _, h := range hosts {
		key := p.key(h.Name)
		if key == "" && local >= 0 {
			first := &merged[local]
			first.Slots, first.Counted = first.Slots+h.Slots, true
			if first.MaxSlots+h.MaxSlots > 0 {
				first.MaxSlots = max(first.MaxSlots+h.MaxSlots, first.Slots)
			}
			continue
		}
		if key == "" {
			local = len(merged)
		}
		merged = append(merged, candidate{h, key})
	}
	return merged
}

// limit is the most ranks that a host may take.
func (p *placer) limit(h hostlist.Host) int {
	limit := cmp.Or(h.MaxSlots, MaxRanks)
	if p.spec.PerHost > 0 && !p.spec.Wrap {
		return min(limit, p.spec.PerHost)
	}
	return limit
}

// count returns how many ranks a program has, and checks that they fit.
func (p *placer) count(program int, hosts []candidate) (int, error) {
	slots, room := 0, 0
	for _, h := range hosts {
		slots += cmp.Or(p.spec.PerHost, h.Slots)
		room += max(p.limit(h.Host)-p.taken[h.key], 0)
	}
	n := p.spec.Programs[program].Ranks
	if n == 0 {
		if n = slots; len(p.spec.Programs) > 1 {
			n = 1
		}
	}
	before := len(p.Host)
	switch {
	case before+n > MaxRanks:
		return 0, fmt.Errorf("%d ranks are more than the limit of %d", before+n, MaxRanks)
	case n <= room:
		return n, nil
	case p.spec.PerHost > 0 && !p.spec.Wrap && n > slots-before:
		return 0, fmt.Errorf("%d ranks do not fit: %d on each of %d hosts makes %d", before+n, p.spec.PerHost, len(hosts), slots)
	default:
		return 0, fmt.Errorf("%d ranks do not fit: max_slots allows %d", before+n, before+room)
	}
}

func (p *placer) place(program int, hosts []candidate) error {
	n, err := p.count(program, hosts)
	if err != nil {
		return err
	}
	p.pools = append(p.pools, hosts)
	var order []int // for each new rank, an index into hosts
	first := 0
	if p.spec.ByHost && program > 0 { // carry on from the last program
		last := p.key(p.Hosts[p.Host[len(p.Host)-1]])
		first = slices.IndexFunc(hosts, func(h candidate) bool { return h.key == last }) + 1
	}
	// deal goes round the hosts until each is at its cap, giving out step(h) ranks at a time.
	deal := func(step, most func(h candidate) int) {
		open := make([]int, len(hosts))
		for i := range open {
			open[i] = (first + i) % len(hosts)
		}
		for len(open) > 0 && len(order) < n {
			open = slices.DeleteFunc(open, func(i int) bool {
				h := hosts[i]
				for range min(step(h), most(h)-p.taken[h.key], n-len(order)) {
					order = append(order, i)
					p.taken[h.key]++
				}
				return p.taken[h.key] >= most(h)
			})
		}
	}
	one := func(candidate) int { return 1 }
	slots := func(h candidate) int { return h.Slots }
	limit := func(h candidate) int { return p.limit(h.Host) }
	switch {
	case p.spec.ByHost:
		deal(one, slots)
		deal(one, limit)
	case p.spec.Wrap:
		deal(slots, slots)
		deal(slots, limit)
	default:
		deal(slots, slots)
		deal(one, limit)
		slices.Sort(order) // neighbours in rank share a host
	}
	for _, i := range order {
		h := hosts[i]
		if _, ok := p.index[h.key]; !ok {
			p.index[h.key] = len(p.Hosts)
			p.Hosts = append(p.Hosts, h.Name)
		}
		p.Host, p.Program = append(p.Host, p.index[h.key]), append(p.Program, program)
	}
	return nil
}
