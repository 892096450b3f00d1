package binding

import (
	"slices"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
)

// group never changes.
type group []btl.Name

var groups = table[group]{null: abi.GroupNull, class: abi.ErrGroup}

func init() { groups.define(abi.GroupEmpty, new(group)) }

func (g group) register() abi.Handle {
	if len(g) == 0 {
		return abi.GroupEmpty
	}
	return groups.add(&g)
}

func (g group) ranks() map[btl.Name]int {
	ranks := make(map[btl.Name]int, len(g))
	for rank, member := range g {
		ranks[member] = rank
	}
	return ranks
}

// ranksOf returns the ranks that g has for all the members of a part of it.
func (g group) ranksOf(part group) []int {
	ranks, list := g.ranks(), make([]int, len(part))
	for i, member := range part {
		rank, found := ranks[member]
		if list[i] = rank; !found {
			refuse(abi.ErrGroup, "its rank %d is not in the communicator", i)
		}
	}
	return list
}

// filter returns the members that are in other, or else those that are not.
func (g group) filter(other group, inside bool) group {
	ranks := other.ranks()
	return slices.DeleteFunc(slices.Clone(g), func(member btl.Name) bool {
		_, found := ranks[member]
		return found != inside
	})
}

func (g group) member(rank int) btl.Name {
	if uint(rank) >= uint(len(g)) {
		refuse(abi.ErrRank, "it is %d, in a group of %d", rank, len(g))
	}
	return g[rank]
}

func (g group) include(ranks []int) group {
	part := make(group, len(ranks))
	for i, rank := range ranks {
		part[i] = g.member(rank)
	}
	if len(part.ranks()) < len(part) {
		refuse(abi.ErrRank, "one is given twice")
	}
	return part
}

func (g group) includeRanges(ranges [][3]int32) group {
	var ranks []int
	for _, r := range ranges {
		first, last, stride := int(r[0]), int(r[1]), int(r[2])
		if stride == 0 || (last-first)*stride < 0 {
			refuse(abi.ErrArg, "a stride of %d does not lead from %d to %d", stride, first, last)
		}
		for rank := first; (last-rank)*stride >= 0 && len(ranks) <= len(g); rank += stride {
			ranks = append(ranks, rank)
		}
	}
	return g.include(ranks)
}

func mpiGroupFree(h *abi.Handle) { groups.remove(h) }
func mpiGroupSize(g group) int   { return len(g) }

func mpiGroupRank(g group) int {
	if rank := slices.Index(g, world.core.World.Self); rank >= 0 {
		return rank
	}
	return abi.Undefined
}

func mpiGroupTranslateRanks(from group, n int, ranks ints, to group, translated ints) {
	theirs := to.ranks()
	for i, rank := range ranks.read(n) {
		if rank == abi.ProcNull {
			translated.set(i, rank)
		} else if rank, found := theirs[from.member(rank)]; found {
			translated.set(i, rank)
		} else {
			translated.set(i, abi.Undefined)
		}
	}
}

func mpiGroupCompare(a, b group) int {
	switch {
	case slices.Equal(a, b):
		return abi.Ident
	case len(a) == len(b) && len(a.filter(b, false)) == 0:
		return abi.Similar
	}
	return abi.Unequal
}

func mpiGroupUnion(a, b group) abi.Handle        { return slices.Concat(a, b.filter(a, false)).register() }
func mpiGroupIntersection(a, b group) abi.Handle { return a.filter(b, true).register() }
func mpiGroupDifference(a, b group) abi.Handle   { return a.filter(b, false).register() }

func mpiGroupIncl(g group, n int, ranks ints) abi.Handle { return g.include(ranks.read(n)).register() }

func mpiGroupExcl(g group, n int, ranks ints) abi.Handle {
	return mpiGroupDifference(g, g.include(ranks.read(n)))
}

func mpiGroupRangeIncl(g group, n int, ranges array[[3]int32]) abi.Handle {
	return g.includeRanges(ranges.slice(n)).register()
}

func mpiGroupRangeExcl(g group, n int, ranges array[[3]int32]) abi.Handle {
	return mpiGroupDifference(g, g.includeRanges(ranges.slice(n)))
}
