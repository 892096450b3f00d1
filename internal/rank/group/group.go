// Package group has ordered sets of ranks. Nothing here sends a message.
package group

import (
	"slices"

	"github.com/rankwire/rankwire/btl"
)

// None is the rank of one that is not in a group.
const None = -1

// Group numbers some ranks, of any jobs, from 0. It never changes.
type Group struct {
	Members []btl.Name
	// Hosts has a number for each member, equal for those on one host.
	Hosts []int
}

// OfJob returns all the ranks of a job.
func OfJob(job uint64, hosts []int) Group {
	members := make([]btl.Name, len(hosts))
	for i := range members {
		members[i] = btl.Name{Job: job, Rank: int32(i)}
	}
	return Group{members, hosts}
}

// Size is the number of members.
func (g Group) Size() int { return len(g.Members) }

// Rank returns a member's number, or None.
func (g Group) Rank(member btl.Name) int { return slices.Index(g.Members, member) }

// Include returns the group whose rank i is g's ranks[i].
func (g Group) Include(ranks []int) Group {
	sub := Group{make([]btl.Name, len(ranks)), make([]int, len(ranks))}
	for i, rank := range ranks {
		sub.Members[i], sub.Hosts[i] = g.Members[rank], g.Hosts[rank]
	}
	return sub
}

// Leader returns the first rank on the host of another.
func (g Group) Leader(rank int) int { return slices.Index(g.Hosts, g.Hosts[rank]) }
