// Package coll builds one rank's schedule for a collective, which package pml runs.
//
// It works on bytes and trusts its caller. Whatever shapes the messages of a schedule
// depends only on what all ranks share: the Group's arguments, the length, the root and
// the kind of op. Whether a call is in place is each rank's own affair.
package coll

import (
	"slices"

	"github.com/rankwire/rankwire/internal/rank/coll/algo"
)

// Group is one rank's view of a communicator. It never changes.
type Group struct {
	all    team
	forced algo.Forced

	// The rest is set only if there are two levels.
	local   team  // the ranks of this host
	leaders team  // the first rank of each host; me is this host's place
	hostOf  []int // each rank's place among the leaders
	blocked bool  // every host's ranks are adjacent, so two levels keep the rank order
}

// team is the ranks that run one algorithm, numbered from 0.
type team struct {
	n, me          int
	ranks          []int // nil if the numbers are the ranks
	oneHost        bool
	oversubscribed bool
	// A root stands in for the leader of its host: if not 0, number standIn-1 is rank root.
	standIn, root int
}

func (t *team) rank(i int) int {
	switch {
	case t.ranks == nil:
		return i
	case i == t.standIn-1:
		return t.root
	}
	return t.ranks[i]
}

// after returns the number that is d places on, round the ring. d is from -n to n.
func (t *team) after(d int) int {
	switch i := t.me + d; {
	case i < 0:
		return i + t.n
	case i >= t.n:
		return i - t.n
	default:
		return i
	}
}

// NewGroup describes a communicator whose rank r is on host hosts[r], under any numbering
// of hosts. Oversubscribed says that ranks outnumber CPUs, and must be the same on all ranks.
func NewGroup(rank int, hosts []int, oversubscribed bool, forced algo.Forced) *Group {
	oversubscribed = forced.Oversubscribed.Or(oversubscribed)
	g := &Group{all: team{n: len(hosts), me: rank}, forced: forced}
	if !slices.ContainsFunc(hosts, func(h int) bool { return h != hosts[0] }) {
		g.all.oneHost, g.all.oversubscribed = true, oversubscribed
		return g
	}
	var local, leaders []int
	places, hostOf := map[int]int{}, make([]int, len(hosts))
	for r, host := range hosts {
		if _, ok := places[host]; !ok {
			places[host], leaders = len(leaders), append(leaders, r)
		}
		if hostOf[r] = places[host]; host == hosts[rank] {
			local = append(local, r)
		}
	}
	if len(leaders) < len(hosts) {
		g.local = team{n: len(local), me: slices.Index(local, rank), ranks: local, oneHost: true, oversubscribed: oversubscribed}
		g.leaders = team{n: len(leaders), me: hostOf[rank], ranks: leaders}
		g.hostOf, g.blocked = hostOf, slices.IsSorted(hostOf)
	}
	return g
}

// twoLevel reports whether c runs within hosts and then between them. A forced
// algorithm spans all ranks, unless two levels are forced too.
func (g *Group) twoLevel(c algo.Collective, ordered bool) bool {
	return g.hostOf != nil && (g.blocked || !ordered) && g.forced.TwoLevel.Or(g.forced.Algorithm[c] == algo.Auto)
}

// levels returns the leaders, with root standing in for its own, and this host's
// leader among them as a number in the local team.
func (g *Group) levels(root int) (leaders team, localRoot int) {
	leaders = g.leaders
	leaders.standIn, leaders.root = g.hostOf[root]+1, root
	if g.hostOf[root] == leaders.me {
		localRoot, _ = slices.BinarySearch(g.local.ranks, root)
	}
	return leaders, localRoot
}
