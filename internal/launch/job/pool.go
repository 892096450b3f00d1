package job

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/rankwire/rankwire/internal/launch/hostlist"
	"github.com/rankwire/rankwire/internal/launch/topology"
)

// pool is the hosts that a program may use.
type pool struct {
	hosts []candidate
	turns []turn // the list as it was written
}

type candidate struct {
	hostlist.Host
	key     string
	quota   int // the ranks that -N or ppr gives it; 0 to go by slots
	limit   int // the most that it may take
	objects int // that ranks are mapped to, if the job spans them
}

// turn is a mention of a host, or several in a row.
type turn struct {
	key   string
	slots int
}

// readHosts returns the hosts of a job whose programs name none, and whether programs may name no others.
func (p *placer) readHosts() (hosts []hostlist.Host, closed bool, err error) {
	s := p.spec
	switch {
	case s.HostFile != "":
		hosts, err = hostlist.ReadFile(s.HostFile)
	case s.DefaultHostFile != "":
		if hosts, err = hostlist.ReadFile(s.DefaultHostFile); errors.Is(err, hostlist.ErrNoHost) {
			return p.site.Default, false, nil // Open MPI ships one that has only comments
		} else if err != nil {
			err = fmt.Errorf("%s: %w", s.DefaultHostFileFrom, err)
		}
	default:
		return p.site.Default, false, nil
	}
	mentions := map[string]int{}
	for _, h := range hosts {
		mentions[hostlist.Key(h.Name)]++
	}
	for i := range hosts {
		switch h := &hosts[i]; {
		case s.Sequential:
			h.Slots, h.Counted = 1, true
		case h.Counted || mentions[hostlist.Key(h.Name)] > 1:
		case s.DefaultSlots > 0:
			h.Slots, h.Counted = s.DefaultSlots, true
		case s.SlotFor != topology.None:
			h.Auto, h.Counted = true, true
		}
	}
	return hosts, s.HostFile != "", err
}

// choose returns the pool for one program. With a host file, the names choose from it.
func (p *placer) choose(named, listed []hostlist.Host, closed bool) (pool, error) {
	chosen, err := p.merge(listed)
	if err == nil && named != nil {
		chosen, err = p.narrow(chosen, named, closed)
	}
	if err != nil {
		return chosen, err
	}
	if p.spec.NoLocal {
		if chosen.hosts = slices.DeleteFunc(chosen.hosts, func(h candidate) bool { return h.key == "" }); len(chosen.hosts) == 0 {
			return chosen, errors.New("ranks are to keep off this host, and no other is named")
		}
	}
	turns := map[string]int{}
	for _, t := range chosen.turns {
		turns[t.key]++
	}
	index := map[string]*candidate{}
	for i := range chosen.hosts {
		h := &chosen.hosts[i]
		if err := p.size(h, turns[h.key]); err != nil {
			return chosen, fmt.Errorf("host %s: %w", h.Name, err)
		}
		index[h.key] = h
	}
	for i, t := range chosen.turns {
		if h := index[t.key]; h != nil && (turns[t.key] == 1 || h.quota > 0) {
			chosen.turns[i].slots = max(h.Slots/turns[t.key], 1)
		}
	}
	return chosen, nil
}

func (p *placer) narrow(listed pool, named []hostlist.Host, closed bool) (pool, error) {
	known := map[string]candidate{}
	for _, h := range listed.hosts {
		known[h.key] = h
	}
	chosen, err := p.merge(named)
	for i := range chosen.hosts {
		h := &chosen.hosts[i]
		entry, ok := known[h.key]
		if !ok && closed {
			return chosen, fmt.Errorf("host %s is not in the host file %s", h.Name, p.spec.HostFile)
		}
		if !h.Counted && entry.Counted {
			h.Slots, h.Auto, h.Counted = entry.Slots, entry.Auto, true
		}
		h.MaxSlots = cmp.Or(entry.MaxSlots, h.MaxSlots)
		h.Port, h.Interface = cmp.Or(h.Port, entry.Port), cmp.Or(h.Interface, entry.Interface)
	}
	return chosen, err
}

// merge adds up the mentions of each host. This machine may have several names.
func (p *placer) merge(mentions []hostlist.Host) (pool, error) {
	var merged pool
	index := map[string]int{}
	for _, h := range mentions {
		key := p.key(h.Name)
		if h.Unheeded != "" && !slices.Contains(p.Warnings, h.Unheeded) {
			p.Warnings = append(p.Warnings, h.Unheeded)
		}
		if last := len(merged.turns) - 1; last >= 0 && merged.turns[last].key == key {
			merged.turns[last].slots += h.Slots
		} else {
			merged.turns = append(merged.turns, turn{key, h.Slots})
		}
		i, ok := index[key]
		if !ok {
			index[key], merged.hosts = len(merged.hosts), append(merged.hosts, candidate{Host: h, key: key})
			continue
		}
		first := &merged.hosts[i]
		if err := first.Add(h); err != nil {
			return merged, err
		}
		if first.MaxSlots > 0 {
			first.MaxSlots = max(first.MaxSlots, first.Slots)
		}
	}
	return merged, nil
}

// size settles how many ranks a host is meant for, and may take.
func (p *placer) size(h *candidate, turns int) (err error) {
	s, policy := p.spec, p.spec.Binding
	count := func(level topology.Level) (n int) {
		if err == nil {
			t, _ := p.site.Topology(h.Host)
			n, err = t.Count(level)
		}
		return n
	}
	if h.Auto {
		h.Slots = count(cmp.Or(s.SlotFor, policy.Unit()))
	}
	h.limit = cmp.Or(h.MaxSlots, MaxRanks)
	switch {
	case policy.PerObject > 0:
		h.quota = policy.PerObject * count(policy.Map)
	case s.PerHost > 0 && s.inListOrder():
		h.quota = s.PerHost * turns
	case s.PerHost > 0:
		h.quota = s.PerHost
	case policy.Width > 0 && policy.Stride == 0 && err == nil:
		h.Slots, err = p.wideSlots(h.Host)
	case s.MostPerHost > 0:
		h.Slots = min(h.Slots, s.MostPerHost)
	}
	if h.quota > 0 && !s.inListOrder() {
		h.limit = min(h.limit, h.quota)
	}
	if h.Slots = min(cmp.Or(h.quota, h.Slots), h.limit); s.NoOversubscribe {
		h.limit = h.Slots
	}
	if s.Span || s.RankBy == RankBySpan {
		h.objects = count(cmp.Or(policy.Map, policy.Unit()))
	}
	return err
}

// wideSlots returns the ranks of PE=n that a host takes: as in Open MPI, one for each slot while
// its cores last. Where those are not known, or too few for one rank, each slot counts as a core.
func (p *placer) wideSlots(h hostlist.Host) (int, error) {
	t, known := p.site.Topology(h)
	ranks, err := t.Capacity(p.spec.Binding)
	if !known {
		err = nil
	}
	if !known || ranks == 0 {
		ranks = max(ranks, h.Slots/p.spec.Binding.Width)
	}
	return min(cmp.Or(ranks, h.Slots), h.Slots), err
}
