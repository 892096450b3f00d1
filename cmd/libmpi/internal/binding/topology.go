package binding

import (
	"maps"
	"slices"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/pml"
)

// topology never changes.
type topology struct {
	kind             int
	sources, targets []int // this rank's neighbours. A grid has MPI_PROC_NULL at its edges

	dims, periods         []int // of a grid
	index, edges          []int // of a graph
	weighted              bool  // a distributed graph
	inWeights, outWeights []int
}

func (c *communicator) topologyOf(kind int) *topology {
	if c.topology == nil || c.topology.kind != kind {
		refuse(abi.ErrTopology, "the communicator has none of this kind")
	}
	return c.topology
}

func mpiTopoTest(c *communicator) int {
	if c.topology == nil {
		return abi.Undefined
	}
	return c.topology.kind
}

// rankAmong returns the caller's rank in a topology of n nodes. Ranks are never reordered.
func (c *communicator) rankAmong(n int) int {
	if uint(n) > uint(c.mustBeIntra().size) {
		refuse(abi.ErrTopology, "it has %d nodes, and the communicator %d ranks", n, c.size)
	}
	if c.rank >= n {
		return abi.Undefined
	}
	return c.rank
}

// first returns a communicator of the first n ranks, or nil on the others.
func (c *communicator) first(name string, n int) *communicator {
	return c.split(name, min(c.rankAmong(n), 0), 0)
}

func (c *communicator) mustBeRanks(ranks []int) []int {
	for _, rank := range ranks {
		c.target(rank)
	}
	return ranks
}

func mpiGraphMap(c *communicator, nodes int, _, _ ints) int { return c.rankAmong(nodes) }

func mpiGraphCreate(c *communicator, nodes int, index, edges ints, _ bool) abi.Handle {
	t := &topology{kind: abi.Graph, index: index.read(nodes)}
	if nodes > 0 {
		t.edges = edges.read(t.index[nodes-1])
	}
	if !slices.IsSorted(append([]int{0}, t.index...)) || slices.ContainsFunc(t.edges, func(e int) bool { return uint(e) >= uint(nodes) }) {
		refuse(abi.ErrTopology, "the index must ascend from 0, and each edge lead to one of the %d nodes", nodes)
	}
	graph := c.first("Graph", nodes)
	if graph != nil {
		t.sources = t.neighbours(graph.rank)
		t.targets, graph.topology = t.sources, t
	}
	return graph.register()
}

func (t *topology) neighbours(rank int) []int {
	switch {
	case uint(rank) >= uint(len(t.index)):
		refuse(abi.ErrRank, "it is %d, in a graph of %d", rank, len(t.index))
	case rank == 0:
		return t.edges[:t.index[0]]
	}
	return t.edges[t.index[rank-1]:t.index[rank]]
}

func mpiGraphdimsGet(c *communicator) (nodes, edges int) {
	t := c.topologyOf(abi.Graph)
	return len(t.index), len(t.edges)
}

func mpiGraphGet(c *communicator, maxIndex, maxEdges int, index, edges ints) {
	t := c.topologyOf(abi.Graph)
	index.write(t.index, maxIndex)
	edges.write(t.edges, maxEdges)
}

func mpiGraphNeighborsCount(c *communicator, rank int) int {
	return len(c.topologyOf(abi.Graph).neighbours(rank))
}

func mpiGraphNeighbors(c *communicator, rank, room int, neighbours ints) {
	neighbours.write(c.topologyOf(abi.Graph).neighbours(rank), room)
}

func isWeighted(weights ints) bool { return weights.at != host.Unweighted() }

func readWeights(weights ints, n int) []int {
	if !isWeighted(weights) {
		return make([]int, n)
	}
	return weights.read(n)
}

func mpiDistGraphCreateAdjacent(c *communicator, in int, sources, inWeights ints, out int, targets, outWeights ints, _ *info, _ bool) abi.Handle {
	t := &topology{
		kind: abi.DistGraph, sources: c.mustBeRanks(sources.read(in)), targets: c.mustBeRanks(targets.read(out)),
		weighted: isWeighted(inWeights), inWeights: readWeights(inWeights, in), outWeights: readWeights(outWeights, out),
	}
	graph := newIntra(must(c.mustBeIntra().core.Dup(forever)), c.errhandler())
	graph.topology = t
	return graph.register()
}

// mpiDistGraphCreate tells both ends of each edge.
func mpiDistGraphCreate(c *communicator, n int, sources, degrees, targets, weights ints, _ *info, _ bool) abi.Handle {
	var ends []int
	for i, source := range c.mustBeRanks(sources.read(n)) {
		ends = append(ends, slices.Repeat([]int{source}, nonNegative(degrees.get(i), "a degree"))...)
	}
	told, weight := map[int][]byte{}, readWeights(weights, len(ends))
	for i, target := range c.mustBeRanks(targets.read(len(ends))) {
		for _, rank := range slices.Compact([]int{ends[i], target}) {
			told[rank] = comm.AppendCounts(told[rank], ends[i], target, weight[i])
		}
	}
	var parcels []pml.Parcel
	for _, rank := range slices.Sorted(maps.Keys(told)) {
		parcels = append(parcels, pml.Parcel{Rank: c.root(rank), Data: told[rank]})
	}
	heard, t := map[int][]byte{}, &topology{kind: abi.DistGraph, weighted: isWeighted(weights)}
	check(c.mustBeIntra().core.Exchange(forever, "DistGraph", element.Counts(), parcels, func(from, size int) []byte {
		heard[from] = make([]byte, size)
		return heard[from]
	}))
	for _, from := range slices.Sorted(maps.Keys(heard)) {
		for edge := range slices.Chunk(comm.ReadCounts(heard[from]), 3) {
			if edge[0] == c.rank {
				t.targets, t.outWeights = append(t.targets, edge[1]), append(t.outWeights, edge[2])
			}
			if edge[1] == c.rank {
				t.sources, t.inWeights = append(t.sources, edge[0]), append(t.inWeights, edge[2])
			}
		}
	}
	graph := newIntra(must(c.core.Dup(forever)), c.errhandler())
	graph.topology = t
	return graph.register()
}

func mpiDistGraphNeighborsCount(c *communicator) (in, out int, weighted bool) {
	t := c.topologyOf(abi.DistGraph)
	return len(t.sources), len(t.targets), t.weighted
}

func mpiDistGraphNeighbors(c *communicator, in int, sources, inWeights ints, out int, targets, outWeights ints) {
	t := c.topologyOf(abi.DistGraph)
	sources.write(t.sources, in)
	targets.write(t.targets, out)
	if t.weighted && isWeighted(inWeights) {
		inWeights.write(t.inWeights, in)
	}
	if t.weighted && isWeighted(outWeights) {
		outWeights.write(t.outWeights, out)
	}
}
