package coll

import (
	"bytes"
	"fmt"
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/internal/rank/coll/algo"
	"github.com/rankwire/rankwire/pml"
)

func rankCounts() []int {
	if testing.Short() {
		return []int{1, 2, 3, 6, 9}
	}
	return []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 16, 33}
}

// fewCounts serves the tests with large buffers.
func fewCounts() []int {
	if testing.Short() {
		return []int{2, 3}
	}
	return []int{2, 3, 4, 9}
}

// setup is a placement with its forced choices.
type setup struct {
	name           string
	host           func(rank int) int
	oversubscribed bool
	forced         algo.Forced
}

func setups(c algo.Collective, a algo.Algorithm) []setup {
	all := []setup{
		{name: "one host", host: func(int) int { return 7 }},
		{name: "oversubscribed", host: func(int) int { return 0 }, oversubscribed: true, forced: algo.Forced{Direct: algo.Off}},
		{name: "by block", host: func(r int) int { return -(r + 1) / 4 }, oversubscribed: true, forced: algo.Forced{TwoLevel: algo.On}},
		{name: "by turns", host: func(r int) int { return r % 3 }, forced: algo.Forced{TwoLevel: algo.On, Direct: algo.On}},
	}
	for i := range all {
		all[i].forced.Algorithm[c] = a
	}
	return all
}

// builders returns one for each rank. Only some hosts of an oversubscribed setup are oversubscribed.
func (s setup) builders(n int) []*Builder {
	hosts, builders := make([]int, n), make([]*Builder, n)
	for rank := range n {
		hosts[rank] = s.host(rank)
	}
	for rank := range n {
		builders[rank] = new(Pool).Get(NewGroup(rank, hosts, s.oversubscribed && hosts[rank]%2 == 0, s.forced), 1, elem)
	}
	return builders
}

// check runs a trial. The variant picks the protocol, the order, and which ranks work in place.
func (f form) check(t *testing.T, tr *trial, s setup, variant int) {
	builders := s.builders(tr.n)
	got, want := make([][]byte, tr.n), make([][]byte, tr.n)
	for rank, b := range builders {
		got[rank], want[rank] = f.call(tr, b, rank, (rank+variant)%2 == 0)
	}
	what := fmt.Sprintf("%d ranks, %s, %d bytes, root %d, user op %v", tr.n, s.name, tr.size, tr.root, tr.op.User)
	require.NoError(t, execute(builders, variant%3 == 0, uint64(variant)), what)
	for rank := range got {
		require.True(t, bytes.Equal(want[rank], got[rank]), "rank %d of %s", rank, what)
	}
}

func (f form) ops() []Op {
	if f.reduces {
		return []Op{sum(), compose()}
	}
	return []Op{{}}
}

func (f form) roots(n int) []int {
	switch {
	case !f.rooted:
		return []int{0, 0} // twice, so that each rank works both in place and not
	case n > 9:
		return []int{n / 2, n - 1}
	}
	roots := make([]int, n)
	for i := range roots {
		roots[i] = i
	}
	return roots
}

func TestEveryAlgorithmAgreesWithTheSerialReference(t *testing.T) {
	for _, f := range append(plainForms(), varyingForms()...) {
		for _, a := range append(f.collective.Algorithms(), algo.Auto) {
			t.Run(f.name+"/"+a.String(), func(t *testing.T) {
				t.Parallel()
				variant := 0
				for _, n := range rankCounts() {
					for _, count := range []int{n + 3, 1, 0}[:3-min(n/16, 2)] { // fewer on many ranks, which take long
						for _, op := range f.ops() {
							tr := newTrial(n, count*elem, 0, op)
							for _, s := range setups(f.collective, a) {
								for _, tr.root = range f.roots(n) {
									variant++
									f.check(t, tr, s, variant)
								}
							}
						}
					}
				}
			})
		}
	}
}

// sizeClasses returns a block size for each algorithm that f picks by itself at n ranks.
func (f form) sizeClasses(n int) []int {
	if slices.Contains([]algo.Collective{algo.Bcast, algo.Reduce, algo.Allreduce}, f.collective) {
		return []int{0, elem, 2 * smallMessage, largeShare + elem, n * (largeShare + elem)}
	}
	return []int{0, elem, 4 * tinyBlock, smallMessage + elem}
}

func (f form) sizedTrial(n, size int, op Op) *trial {
	if size <= 2*smallMessage {
		return newTrial(n, size, n/2, op)
	}
	// Only the first block is used at this size.
	tr := newTrial(n, (size/n+elem)&^(elem-1), n/2, op)
	tr.size = size
	return tr
}

func TestAutomaticChoiceIsRightInEverySizeClass(t *testing.T) {
	for _, f := range append(plainForms(), varyingForms()...) {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			for _, n := range fewCounts() {
				for i, size := range f.sizeClasses(n) {
					tr := f.sizedTrial(n, size, f.ops()[n%len(f.ops())])
					for j, s := range setups(f.collective, algo.Auto) {
						f.check(t, tr, s, i+j)
					}
				}
			}
		})
	}
}

func TestRanksThatDisagreeAboutTheLengthFindOut(t *testing.T) {
	for _, f := range plainForms() {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			for _, n := range fewCounts() {
				sizes := f.sizeClasses(n)
				for i := range len(sizes) * len(sizes) {
					if usual, odd := sizes[i/len(sizes)], sizes[i%len(sizes)]; usual != odd {
						f.checkDisagreement(t, n, usual, odd)
					}
				}
			}
		})
	}
}

func (f form) checkDisagreement(t *testing.T, n, usual, odd int) {
	room := make([]byte, 2*n*max(usual, odd))
	for _, s := range setups(f.collective, algo.Auto) {
		for _, oddRank := range slices.Compact([]int{0, n / 2, n - 1}) {
			builders := s.builders(n)
			for rank, b := range builders {
				size := usual
				if rank == oddRank {
					size = odd
				}
				f.build(b, room, size, n/2)
			}
			require.ErrorIs(t, execute(builders, oddRank%2 == 0, 0), errDiffer,
				"%d ranks, %s, %d bytes, but %d on rank %d", n, s.name, usual, odd, oddRank)
		}
	}
}

// build makes a schedule on buffers whose content does not matter.
func (f form) build(b *Builder, room []byte, size, root int) {
	dst, src, all := room[:len(room)/2], room[len(room)/2:], size*b.team.n
	op := Op{Combine: func(_, _, _ []byte) {}}
	switch f.name {
	case "Bcast":
		b.Bcast(dst[:size], root)
	case "Reduce":
		b.Reduce(dst[:size], src[:size], op, root)
	case "Allreduce":
		b.Allreduce(dst[:size], src[:size], op)
	case "Scan":
		b.Scan(dst[:size], src[:size], op)
	case "Exscan":
		b.Exscan(dst[:size], src[:size], op)
	case "ReduceScatter":
		b.ReduceScatter(dst[:size], src[:all], op)
	case "Gather":
		b.Gather(dst[:all], src[:size], root)
	case "Scatter":
		b.Scatter(dst[:size], src[:all], root)
	case "Allgather":
		b.Allgather(dst[:all], src[:size])
	case "Alltoall":
		b.Alltoall(dst[:all], src[:all], size)
	}
}

func TestBarrierHoldsEveryRankUntilTheLastHasCome(t *testing.T) {
	for _, a := range append(algo.Barrier.Algorithms(), algo.Auto) {
		for _, n := range rankCounts() {
			for _, s := range setups(algo.Barrier, a) {
				for late := -1; late < n; late++ {
					builders := s.builders(n)
					for rank, b := range builders {
						if rank != late {
							b.Barrier()
						}
					}
					m := newMachine(builders, late >= 0)
					err := m.run(0)
					if late < 0 {
						require.NoError(t, err)
						continue
					}
					for rank, r := range m.ranks {
						require.True(t, rank == late || r.pending > 0, "%v, %s: rank %d of %d left before %d came", a, s.name, rank, n, late)
					}
				}
			}
		}
	}
}

func TestFloatSumHasTheSameBitsOnEveryRankAndRun(t *testing.T) {
	op := Op{Combine: elementwise(func(a, b uint64) uint64 {
		return math.Float64bits(math.Float64frombits(a) + math.Float64frombits(b))
	})}
	for _, a := range algo.Allreduce.Algorithms() {
		for _, n := range rankCounts() {
			for _, s := range setups(algo.Allreduce, a) {
				var results [][]byte
				for run := range 3 {
					builders := s.builders(n)
					for rank, b := range builders {
						var src []byte
						for i := range 40 {
							src = le.AppendUint64(src, math.Float64bits(math.Tan(float64(rank*40+i))))
						}
						dst, src := pair(src, run == 1)
						b.Allreduce(dst, src, op)
						results = append(results, dst)
					}
					require.NoError(t, execute(builders, run == 0, uint64(run)))
				}
				require.Len(t, slices.CompactFunc(results, bytes.Equal), 1, "%v, %d ranks, %s", a, n, s.name)
			}
		}
	}
}

func TestSmallCollectivesTakeFewStepsOnManyRanks(t *testing.T) {
	const n = 4096
	hosts, buf := make([]int, n), make([]byte, elem)
	for _, perHost := range []int{1, 32, n} {
		for rank := range hosts {
			hosts[rank] = rank / perHost
		}
		for _, rank := range []int{0, 1, 64, n - 1} {
			for oversubscribed, most := range map[bool]int{false: 64, true: 512} {
				for _, build := range []func(*Builder){
					(*Builder).Barrier, func(b *Builder) { b.Bcast(buf, 0) }, func(b *Builder) { b.Allreduce(buf, buf, sum()) },
				} {
					b := new(Pool).Get(NewGroup(rank, hosts, oversubscribed, algo.Forced{}), 1, elem)
					build(b)
					assert.LessOrEqual(t, len(b.Steps), most)
				}
			}
		}
	}
}

func TestFlatTreeWorksBeyondOneLevel(t *testing.T) {
	for _, f := range plainForms() {
		f.check(t, newTrial(131, elem, 77, f.ops()[len(f.ops())-1]), setups(f.collective, algo.Auto)[1], 1)
	}
}

func TestOnlyLeadersTalkBetweenHosts(t *testing.T) {
	host := func(rank int) int { return rank % 3 }
	for rank, b := range (setup{host: host}).builders(12) {
		b.Allreduce(make([]byte, elem), make([]byte, elem), sum())
		remote := slices.ContainsFunc(b.Steps, func(s pml.Step) bool { return s.Action == pml.SendStep && host(s.Peer) != host(rank) })
		assert.Equal(t, rank < 3, remote, "rank %d", rank)
	}
}

func TestBuildingAgainAllocatesNothing(t *testing.T) {
	const n, size = 9, 4 << 10
	room := make([]byte, 2*n*size)
	for _, f := range plainForms() {
		for _, a := range f.collective.Algorithms() {
			for _, s := range setups(f.collective, a) {
				var pool Pool
				g := s.builders(n)[0].group
				assert.Zero(t, testing.AllocsPerRun(3, func() {
					b := pool.Get(g, 1, elem)
					f.build(b, room, size, 1)
					pool.Put(b)
				}), "%s by %v, %s", f.name, a, s.name)
			}
		}
	}
}

func TestLargeScratchIsReusedButNotHoarded(t *testing.T) {
	var s scratch
	first := s.Take(2 * maxIdleScratch)
	kept := s.arena
	s.reset()
	assert.Same(t, &first[0], &s.Take(2 * maxIdleScratch)[0])
	runtime.KeepAlive(kept)
	s.reset()
	runtime.GC()
	assert.Nil(t, s.arena)
	assert.Nil(t, s.large.Value())
}

func BenchmarkBuildAllreduceForTwo(b *testing.B) {
	var pool Pool
	g, op, dst, src := NewGroup(0, []int{0, 0}, false, algo.Forced{}), sum(), make([]byte, elem), make([]byte, elem)
	for b.Loop() {
		builder := pool.Get(g, 1, elem)
		builder.Allreduce(dst, src, op)
		pool.Put(builder)
	}
}
