package mpi_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/rankwire/rankwire/internal/rank/coll/algo"
	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/require"
)

func eachRankCount(t *testing.T, f func(t *testing.T, n int)) {
	counts := []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 16, 33}
	if testing.Short() {
		counts = []int{1, 2, 5}
	}
	for _, n := range counts {
		t.Run(fmt.Sprint(n, "ranks"), func(t *testing.T) { f(t, n) })
	}
}

// forcings returns settings that between them force every algorithm, and the two automatic choices.
func forcings() []string {
	all := []string{"crowded=off", "crowded=on"}
	for i := range algo.Allreduce.Algorithms() { // the longest list
		items := []string{"direct=" + []string{"on", "off"}[i%2]}
		for c := range algo.Collectives {
			if list := c.Algorithms(); i < len(list) {
				items = append(items, fmt.Sprintf("%v=%v", c, list[i]))
			}
		}
		all = append(all, strings.Join(items, ","))
	}
	return all
}

// reduction is an op beside its serial reference.
type reduction struct {
	mpi.Op
	serial func(a, b uint64) uint64
}

func reductions() []reduction {
	// Chaining maps x → px+q does not commute.
	chain := func(a, b uint64) uint64 {
		p, q, r, s := uint32(a>>32)|1, uint32(a), uint32(b>>32)|1, uint32(b)
		return uint64(p*r)<<32 | uint64(q*r+s)
	}
	return []reduction{{mpi.Sum, func(a, b uint64) uint64 { return a + b }}, {mpi.OpOf(chain), chain}}
}

// exercise is one rank's side of a round of all the plain collectives.
type exercise struct {
	t                    *testing.T
	c                    *mpi.Comm
	count, root          int // count is the length of a block
	inPlace, nonblocking bool
}

// blockOf is what one rank has for another.
func blockOf(from, to, count int) []uint64 {
	b := make([]uint64, count)
	for i := range b {
		b[i] = uint64(from<<40+to<<30+i+1) * 0x9e3779b97f4a7c15
	}
	return b
}

func joinRanks[T any](c *mpi.Comm, part func(rank int) []T) (all []T, counts []int) {
	for rank := range c.Size() {
		p := part(rank)
		all, counts = append(all, p...), append(counts, len(p))
	}
	return all, counts
}

func (e exercise) row(from int) []uint64 {
	all, _ := joinRanks(e.c, func(to int) []uint64 { return blockOf(from, to, e.count) })
	return all
}

func (e exercise) column(to int) []uint64 {
	all, _ := joinRanks(e.c, func(from int) []uint64 { return blockOf(from, to, e.count) })
	return all
}

func (e exercise) reduced(op reduction, ranks, to int) []uint64 {
	acc := blockOf(0, to, e.count)
	for from := 1; from < ranks; from++ {
		for i, v := range blockOf(from, to, e.count) {
			acc[i] = op.serial(acc[i], v)
		}
	}
	return acc
}

func (e exercise) buffers(src []uint64) (_, _ []uint64) {
	if e.inPlace {
		return src, src
	}
	return make([]uint64, len(src)), src
}

// spread returns whole, and a block that is this rank's part of it if the exercise is in place.
func (e exercise) spread(whole, block []uint64) (_, _ []uint64) {
	if e.inPlace {
		return whole, append(whole[e.c.Rank()*e.count:][:0], block...)
	}
	return whole, block
}

func (e exercise) do(name string, got, want []uint64, run func() error, start func() mpi.Request) {
	if e.nonblocking {
		run = func() error { return mpi.WaitAll(start()) }
	}
	if err := run(); err != nil || !slices.Equal(got, want) {
		e.t.Fatalf("%s of %d with root %d, in place %v: the result is wrong, or %v", name, e.count, e.root, e.inPlace, err)
	}
}

func (e exercise) onRoot(buf []uint64) []uint64 {
	if e.c.Rank() != e.root {
		return nil
	}
	return buf
}

func (e exercise) move() {
	c, me, root := e.c, e.c.Rank(), e.root
	own := func() []uint64 { return blockOf(me, 0, e.count) }
	e.do("Barrier", nil, nil, c.Barrier, c.Ibarrier)

	dst := own()
	e.do("Bcast", dst, blockOf(root, 0, e.count), func() error { return mpi.Bcast(c, dst, root) },
		func() mpi.Request { return mpi.Ibcast(c, dst, root) })

	dst, src := e.spread(make([]uint64, c.Size()*e.count), own())
	dst = e.onRoot(dst)
	e.do("Gather", dst, e.onRoot(e.column(0)), func() error { return mpi.Gather(c, dst, src, root) },
		func() mpi.Request { return mpi.Igather(c, dst, src, root) })

	src, dst = e.spread(e.row(me), blockOf(me, me, e.count))
	src = e.onRoot(src)
	e.do("Scatter", dst, blockOf(root, me, e.count), func() error { return mpi.Scatter(c, dst, src, root) },
		func() mpi.Request { return mpi.Iscatter(c, dst, src, root) })

	dst, src = e.spread(make([]uint64, c.Size()*e.count), own())
	e.do("Allgather", dst, e.column(0), func() error { return mpi.Allgather(c, dst, src) },
		func() mpi.Request { return mpi.Iallgather(c, dst, src) })

	dst, src = e.buffers(e.row(me))
	e.do("Alltoall", dst, e.column(me), func() error { return mpi.Alltoall(c, dst, src) },
		func() mpi.Request { return mpi.Ialltoall(c, dst, src) })
}

func (e exercise) reduce(op reduction) {
	c, me, n := e.c, e.c.Rank(), e.c.Size()
	dst, src := e.buffers(blockOf(me, 0, e.count))
	dst = e.onRoot(dst)
	e.do("Reduce", dst, e.onRoot(e.reduced(op, n, 0)), func() error { return mpi.Reduce(c, dst, src, op.Op, e.root) },
		func() mpi.Request { return mpi.Ireduce(c, dst, src, op.Op, e.root) })

	for _, form := range []struct {
		name  string
		ranks int
		run   func(*mpi.Comm, []uint64, []uint64, mpi.Op) error
		start func(*mpi.Comm, []uint64, []uint64, mpi.Op) mpi.Request
	}{
		{"Allreduce", n, mpi.Allreduce[uint64], mpi.Iallreduce[uint64]},
		{"Scan", me + 1, mpi.Scan[uint64], mpi.Iscan[uint64]},
		{"Exscan", me, mpi.Exscan[uint64], mpi.Iexscan[uint64]},
	} {
		dst, src = e.buffers(blockOf(me, 0, e.count))
		want := slices.Clone(dst)
		if form.ranks > 0 {
			want = e.reduced(op, form.ranks, 0)
		}
		e.do(form.name, dst, want, func() error { return form.run(c, dst, src, op.Op) },
			func() mpi.Request { return form.start(c, dst, src, op.Op) })
	}

	src, dst = e.spread(e.row(me), blockOf(me, me, e.count))
	e.do("ReduceScatter", dst, e.reduced(op, n, me), func() error { return mpi.ReduceScatter(c, dst, src, op.Op) },
		func() mpi.Request { return mpi.IreduceScatter(c, dst, src, op.Op) })
}

// exerciseAll varies the root, and who works in place or without blocking, from count to count.
func exerciseAll(counts ...int) rankFunc {
	return func(t *testing.T, c *mpi.Comm) {
		for i, count := range counts {
			e := exercise{t, c, count, (c.Size() - 1) / (i + 1), (c.Rank()+i)%2 == 1, (c.Rank()/2+i)%2 == 1}
			e.move()
			for _, op := range reductions() {
				e.reduce(op)
			}
		}
	}
}

func requireSameFloatSum(t *testing.T, c *mpi.Comm) {
	sums := make([]float64, 50)
	for i := range sums {
		sums[i] = math.Tan(float64(c.Rank()*50 + i))
	}
	require.NoError(t, mpi.Allreduce(c, sums, sums, mpi.Sum))
	first := slices.Clone(sums)
	require.NoError(t, mpi.Bcast(c, first, 0))
	require.Equal(t, first, sums)
}

func TestEveryAlgorithmAgreesWithTheSerialReference(t *testing.T) {
	for _, forced := range forcings() {
		t.Run(forced, func(t *testing.T) {
			t.Setenv("RANKWIRE_COLL", forced)
			eachRankCount(t, func(t *testing.T, n int) {
				mpitest.Run(t, n, func(t *testing.T, c *mpi.Comm) {
					exerciseAll(0, 11)(t, c)
					requireSameFloatSum(t, c)
				})
			})
		})
	}
}

func TestEveryAlgorithmMovesLargeBuffers(t *testing.T) {
	for i, forced := range forcings() {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Setenv("RANKWIRE_COLL", forced)
			mpitest.Run(t, 3+i%2, exerciseAll(large/8+1))
		})
	}
}

func TestCollectivesWorkBetweenProcesses(t *testing.T) {
	for _, n := range []int{2, 5} {
		t.Run(fmt.Sprint(n), func(t *testing.T) { mpitest.RunProcs(t, n, exerciseAll(0, 1, 700, 1500, large/4/n+1)) })
	}
}

func TestWholeBufferStandsForTheRanksOwnBlock(t *testing.T) {
	mpitest.Run(t, 3, func(t *testing.T, c *mpi.Comm) {
		me := c.Rank()
		fresh := func() []int { return []int{10 * me, 10*me + 1, 10*me + 2} }
		buf := fresh()
		require.NoError(t, mpi.Allgather(c, buf, buf))
		require.Equal(t, []int{0, 11, 22}, buf)

		buf = fresh()
		require.NoError(t, mpi.Gather(c, buf, buf, 1))
		require.Equal(t, [][]int{fresh(), {0, 11, 22}, fresh()}[me], buf)

		buf = fresh()
		require.NoError(t, mpi.Scatter(c, buf, buf, 2))
		require.Equal(t, 20+me, buf[me])

		buf = fresh()
		require.NoError(t, mpi.ReduceScatter(c, buf, buf, mpi.Sum))
		require.Equal(t, 30+3*me, buf[me])

		buf = fresh()
		require.NoError(t, mpi.ReduceScatter(c, buf[:1], buf, mpi.Sum))
		require.Equal(t, 30+3*me, buf[0])
	})
}

func reducesTo[T any](t *testing.T, c *mpi.Comm, op mpi.Op, want T, each ...T) {
	t.Helper()
	got, err := mpi.AllreduceValue(c, each[c.Rank()], op)
	require.NoError(t, err)
	require.Equal(t, want, got, op.String())
}

func TestBuiltInOpsDoWhatTheirNamesSay(t *testing.T) {
	type loc = mpi.Loc[float32]
	mpitest.Run(t, 3, func(t *testing.T, c *mpi.Comm) {
		reducesTo(t, c, mpi.Sum, 6+1i, 1, 2+1i, 3)
		reducesTo[uint8](t, c, mpi.Prod, 24, 2, 3, 4)
		reducesTo(t, c, mpi.Min, -2.5, 1, -2.5, 0)
		reducesTo[int16](t, c, mpi.Max, 7, -9, 3, 7)
		reducesTo(t, c, mpi.LogicalAnd, false, true, false, true)
		reducesTo(t, c, mpi.LogicalOr, 1, 0, 8, 0)
		reducesTo(t, c, mpi.LogicalXor, true, true, true, true)
		reducesTo(t, c, mpi.BitAnd, 4, 7, 6, 12)
		reducesTo(t, c, mpi.BitOr, 15, 7, 6, 12)
		reducesTo(t, c, mpi.BitXor, 13, 7, 6, 12)
		reducesTo(t, c, mpi.MinLoc, loc{1, 4}, loc{1, 9}, loc{2, 0}, loc{1, 4})
		reducesTo(t, c, mpi.MaxLoc, loc{2, 0}, loc{1, 9}, loc{2, 0}, loc{1, 4})
	})
}

func TestElementsOfAnySizeAreReduced(t *testing.T) {
	mpitest.Run(t, 3, func(t *testing.T, c *mpi.Comm) {
		ends := mpi.OpOf(func(a, b [3]byte) [3]byte { return [3]byte{a[0], a[1] + b[1], b[2]} })
		me := byte(c.Rank())
		buf := slices.Repeat([][3]byte{{me, me, me}}, 50_001)
		require.NoError(t, mpi.Allreduce(c, buf, buf, ends))
		require.Equal(t, [][3]byte{{0, 3, 2}}, slices.Compact(buf))

		nothing := make([]struct{}, 3)
		require.NoError(t, mpi.Allreduce(c, nothing, nothing, mpi.OpOf(func(a, _ struct{}) struct{} { return a })))
		require.NoError(t, mpi.Allgather(c, nothing, nothing[:1]))
	})
}

func TestBytesMatchAnyTypeWhereNothingIsReduced(t *testing.T) {
	t.Setenv("RANKWIRE_COLL", "bcast=ring")
	mpitest.Run(t, 3, func(t *testing.T, c *mpi.Comm) {
		if c.Rank() == 0 {
			require.NoError(t, mpi.Bcast(c, slices.Repeat([]byte{1}, 8), 0))
			return
		}
		got := make([]uint32, 2)
		require.NoError(t, mpi.Bcast(c, got, 0))
		require.Equal(t, []uint32{0x01010101, 0x01010101}, got)
	})
}

func TestNonblockingCollectiveEndsWhileNobodyCalls(t *testing.T) {
	bothWays(t, 4, func(t *testing.T, c *mpi.Comm) {
		for _, op := range reductions() {
			e := exercise{c: c, count: large / 8}
			buf := blockOf(c.Rank(), 0, e.count)
			r, want := mpi.Iallreduce(c, buf, buf, op.Op), e.reduced(op, c.Size(), 0)
			<-r.Done()
			require.True(t, slices.Equal(want, buf))
			require.NoError(t, mpi.WaitAll(r))
		}
	})
}

func TestNonblockingCollectiveServesOthersWhileItsRankComputes(t *testing.T) {
	t.Setenv("RANKWIRE_COLL", "allreduce=ring")
	othersDone := make(chan struct{}, 3)
	mpitest.Run(t, 4, func(t *testing.T, c *mpi.Comm) {
		buf := slices.Repeat([]int{1}, large/8)
		r := mpi.Iallreduce(c, buf, buf, mpi.Sum)
		for i := 0; i < cap(othersDone) && c.Rank() == 0; i++ {
			<-othersDone // rank 0 does not even watch its request
		}
		require.NoError(t, mpi.WaitAll(r))
		othersDone <- struct{}{}
		require.Equal(t, []int{4}, slices.Compact(buf))
	})
}

func TestManyCollectivesRunAtOnceBesideMessages(t *testing.T) {
	mpitest.Run(t, 5, func(t *testing.T, c *mpi.Comm) {
		stray := mpi.Irecv(c, make([]int, 1), mpi.AnySource, mpi.AnyTag)
		sums, requests := make([]int, 40), []mpi.Request(nil)
		for i := range sums {
			requests = append(requests, mpi.Iallreduce(c, sums[i:i+1], []int{i * c.Rank()}, mpi.Sum))
		}
		require.NoError(t, c.Barrier())
		slices.Reverse(requests)
		require.NoError(t, mpi.WaitAll(requests...))
		for i, sum := range sums {
			require.Equal(t, 10*i, sum)
		}
		require.True(t, stray.Cancel(), "a wildcard took a collective's message")
	})
}

func TestTwoRanksMayMixBlockingAndNonblockingForms(t *testing.T) {
	for _, budget := range []string{"64M", "0"} { // without a budget, no message can leave at once
		t.Run(budget, func(t *testing.T) {
			t.Setenv("RANKWIRE_UNEXPECTED_BUDGET", budget)
			mpitest.Run(t, 2, func(t *testing.T, c *mpi.Comm) {
				for variant := range 16 {
					own := variant >> (2 * c.Rank())
					for _, count := range []int{0, 1, 511, 512, 1023, 1024} {
						e := exercise{t, c, count, variant % 2, own&1 != 0, own&2 != 0}
						e.move()
						e.reduce(reductions()[0])
					}
				}
			})
		})
	}
}
