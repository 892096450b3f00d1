package job

import "slices"

// dealer gives a program's ranks to hosts that have room for them.
type dealer struct {
	hosts []candidate
	first int // the host to start at
	ranks int
	taken map[string]int // by key, with the ranks of other programs
	order []int          // for each rank so far, an index into hosts
}

func one(candidate) int       { return 1 }
func slots(h candidate) int   { return h.Slots }
func limit(h candidate) int   { return h.limit }
func objects(h candidate) int { return h.objects }

// give hands a host up to n ranks, and reports whether it then has the most that it should.
func (d *dealer) give(host, n, most int) (full bool) {
	key := d.hosts[host].key
	for range min(n, most-d.taken[key], d.ranks-len(d.order)) {
		d.order = append(d.order, host)
		d.taken[key]++
	}
	return d.taken[key] >= most
}

// deal goes round the hosts until each is at its cap, giving out step(h) ranks at a time.
func (d *dealer) deal(step, most func(candidate) int) {
	open := make([]int, len(d.hosts))
	for i := range open {
		open[i] = (d.first + i) % len(d.hosts)
	}
	for len(open) > 0 && len(d.order) < d.ranks {
		open = slices.DeleteFunc(open, func(i int) bool { return d.give(i, step(d.hosts[i]), most(d.hosts[i])) })
	}
}

// follow goes through the list again and again, passing over the slots that are already taken.
func (d *dealer) follow(turns []turn) {
	index, skip := map[string]int{}, map[string]int{}
	for i, h := range d.hosts {
		index[h.key], skip[h.key] = i, d.taken[h.key]
	}
	for open := slices.Clone(turns); len(open) > 0 && len(d.order) < d.ranks; {
		open = slices.DeleteFunc(open, func(t turn) bool {
			i, usable := index[t.key]
			skipped := min(skip[t.key], t.slots)
			skip[t.key] -= skipped
			return !usable || d.give(i, t.slots-skipped, d.hosts[i].limit)
		})
	}
}

// renumber keeps each host's share, and deals the numbers out again.
func (d *dealer) renumber(step func(candidate) int) {
	share := map[string]int{}
	for _, i := range d.order {
		share[d.hosts[i].key]++
	}
	d.order, d.taken = nil, map[string]int{}
	d.deal(step, func(h candidate) int { return share[h.key] })
}
