package mpi_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// trial is a collective's buffers, with a plain reference for the result.
type trial struct {
	dst, src []int
	fill     func(step int) (src, want []int)
}

// table is what rank i has for rank j, in one step.
type table struct {
	n      int
	length func(i, j int) int
}

func (b table) block(step, i, j int) []int { return numbered(b.length(i, j), step, i, j) }

func (b table) join(block func(k int) []int) (all, counts []int) {
	for k := range b.n {
		all, counts = append(all, block(k)...), append(counts, len(block(k)))
	}
	return all, counts
}

func (b table) row(step, i int) (all, counts []int) {
	return b.join(func(j int) []int { return b.block(step, i, j) })
}

func (b table) column(step, j int) (all, counts []int) {
	return b.join(func(i int) []int { return b.block(step, i, j) })
}

func (b table) sum(step, ranks, j int) []int {
	sum := make([]int, b.length(0, j))
	for i := range ranks {
		for k, term := range b.block(step, i, j) {
			sum[k] += term
		}
	}
	return sum
}

func first[T, U any](t T, _ U) T  { return t }
func second[T, U any](_ T, u U) U { return u }

func newTrial(fill func(step int) (src, want []int)) trial {
	src, want := fill(0)
	return trial{make([]int, len(want)), src, fill}
}

func onlyOn(holds bool, values []int) []int {
	if holds {
		return values
	}
	return nil
}

// trials has the buffers of a gather, a scatter, an allgather, an all-to-all and a reduce-scatter.
func (b table) trials(me, root int, sums table) []trial {
	return []trial{
		newTrial(func(s int) (_, _ []int) { return b.block(s, me, root), onlyOn(me == root, first(b.column(s, root))) }),
		newTrial(func(s int) (_, _ []int) { return onlyOn(me == root, first(b.row(s, root))), b.block(s, root, me) }),
		newTrial(func(s int) (_, _ []int) { return b.block(s, me, root), first(b.column(s, root)) }),
		newTrial(func(s int) (_, _ []int) { return first(b.row(s, me)), first(b.column(s, me)) }),
		newTrial(func(s int) (_, _ []int) { return first(sums.row(s, me)), sums.sum(s, b.n, me) }),
	}
}

func verify(t *testing.T, trials []trial, step int, run func() error) {
	wants := make([][]int, len(trials))
	for i, k := range trials {
		var src []int
		src, wants[i] = k.fill(step)
		copy(k.src, src)
	}
	require.NoError(t, run())
	for i, k := range trials {
		require.True(t, slices.Equal(wants[i], k.dst), "collective %d in step %d", i, step)
	}
}

// repeat starts the requests in an order that differs from rank to rank.
func repeat(t *testing.T, c *mpi.Comm, trials []trial, requests ...mpi.Request) {
	for step := 1; step < 4; step++ {
		shared(c.Rank(), step).Shuffle(len(requests), func(i, j int) { requests[i], requests[j] = requests[j], requests[i] })
		verify(t, trials, step, func() error { return errors.Join(mpi.StartAll(requests...), c.Barrier(), mpi.WaitAll(requests...)) })
	}
	for _, r := range requests {
		require.NoError(t, r.Free())
	}
}

func TestPersistentCollectivesRunAgainInAnyOrder(t *testing.T) {
	upToNine(t, func(t *testing.T, c *mpi.Comm) {
		for _, size := range []int{0, 3, 5000 + large/8/c.Size()} {
			me, root, b := c.Rank(), c.Size()/2, table{c.Size(), func(int, int) int { return size }}
			reduction := func(ranks int, wanted bool) trial {
				return newTrial(func(s int) (_, _ []int) { return b.block(s, me, 0), onlyOn(wanted, b.sum(s, ranks, 0)) })
			}
			k := append(b.trials(me, root, b), reduction(b.n, me == root), reduction(b.n, true), reduction(me+1, true), reduction(me, true),
				newTrial(func(s int) (_, _ []int) { return onlyOn(me == root, b.block(s, 0, 0)), b.block(s, 0, 0) }))
			if me == root {
				k[9].dst = k[9].src
			}
			repeat(t, c, k, c.BarrierInit(),
				mpi.GatherInit(c, k[0].dst, k[0].src, root), mpi.ScatterInit(c, k[1].dst, k[1].src, root), mpi.AllgatherInit(c, k[2].dst, k[2].src),
				mpi.AlltoallInit(c, k[3].dst, k[3].src), mpi.ReduceScatterInit(c, k[4].dst, k[4].src, mpi.Sum),
				mpi.ReduceInit(c, k[5].dst, k[5].src, mpi.Sum, root), mpi.AllreduceInit(c, k[6].dst, k[6].src, mpi.OpOf(func(a, b int) int { return a + b })),
				mpi.ScanInit(c, k[7].dst, k[7].src, mpi.Sum), mpi.ExscanInit(c, k[8].dst, k[8].src, mpi.Sum), mpi.BcastInit(c, k[9].dst, root))
		}
		assert.ErrorContains(t, mpi.StartAll(mpi.BcastInit(c, []int{}, -1)), "root is -1")
	})
}

func TestCollectivesWithGivenCountsMatchThePlainReference(t *testing.T) {
	upToNine(t, func(t *testing.T, c *mpi.Comm) {
		for round := range 2 {
			me, root := c.Rank(), round*(c.Size()-1)
			b := table{c.Size(), func(i, j int) int { return someLength(shared(round, i, j)) >> (8 - 8*round) }}
			sums := table{c.Size(), func(_, j int) int { return b.length(0, j) }}
			k := b.trials(me, root, sums)
			toRoot, fromRoot, in, out, shares := second(b.column(0, root)), second(b.row(0, root)), second(b.column(0, me)), second(b.row(0, me)), second(sums.row(0, me))
			verify(t, k, 0, func() error {
				return mpi.WaitAll(
					mpi.Igatherv(c, k[0].dst, k[0].src, onlyOn(me == root, toRoot), root), mpi.Iscatterv(c, k[1].dst, k[1].src, onlyOn(me == root, fromRoot), root),
					mpi.Iallgatherv(c, k[2].dst, k[2].src, toRoot), mpi.Ialltoallv(c, k[3].dst, k[3].src, in, out), mpi.IreduceScatterv(c, k[4].dst, k[4].src, shares, mpi.Sum))
			})
			repeat(t, c, k,
				mpi.GathervInit(c, k[0].dst, k[0].src, toRoot, root), mpi.ScattervInit(c, k[1].dst, k[1].src, fromRoot, root), mpi.AllgathervInit(c, k[2].dst, k[2].src, toRoot),
				mpi.AlltoallvInit(c, k[3].dst, k[3].src, in, out), mpi.ReduceScattervInit(c, k[4].dst, k[4].src, shares, mpi.Sum))
			for _, start := range []int{0, len(first(table{me, sums.length}.row(0, 0)))} { // in place
				k[4].dst = k[4].src[start:][:shares[me]]
				verify(t, k[4:], 5, func() error { return mpi.ReduceScatterv(c, k[4].dst, k[4].src, shares, mpi.Sum) })
			}
		}
		ones, buf := slices.Repeat([]int{1}, c.Size()), make([]int, c.Size())
		assert.ErrorContains(t, mpi.WaitAll(mpi.Iallgatherv(c, buf, make([]int, 2), ones)), "src has 2 elements, and counts[")
		assert.ErrorContains(t, mpi.WaitAll(mpi.Ialltoallv(c, buf, buf, ones, ones)), "dst and src overlap")
		assert.ErrorContains(t, mpi.WaitAll(mpi.Ialltoallv(c, buf, buf, ones, nil)), "srcCounts has 0 entries")
		assert.ErrorContains(t, mpi.ReduceScatterv(c, []int{0}, buf[1:], ones, mpi.Sum), "elements of src")
	})
}

func TestAlltoallValuesTransposes(t *testing.T) {
	upToNine(t, func(t *testing.T, c *mpi.Comm) {
		word := func(from, to int) string { return strings.Repeat(fmt.Sprint(from, to), from*to) }
		var words, wantWords []string
		var numbers, wantNumbers []int
		for peer := range c.Size() {
			words, wantWords = append(words, word(c.Rank(), peer)), append(wantWords, word(peer, c.Rank()))
			numbers, wantNumbers = append(numbers, 10*c.Rank()+peer), append(wantNumbers, 10*peer+c.Rank())
		}
		assert.Equal(t, wantWords, first(mpi.AlltoallValues(c, words)))
		assert.Equal(t, wantNumbers, first(mpi.AlltoallValues(c, numbers)))
		assert.ErrorContains(t, errOf(mpi.AlltoallValues(c, words[1:])), "must have one for each")
	})
}

func TestFirstErrorGivesAllTheErrorOfTheLowestRankThatFailed(t *testing.T) {
	upToNine(t, func(t *testing.T, c *mpi.Comm) {
		require.NoError(t, c.FirstError(nil))
		var own error
		if lowest := c.Size() / 2; c.Rank() >= lowest {
			own = &os.PathError{Op: "open", Path: fmt.Sprint("input", c.Rank()-lowest), Err: syscall.ENOENT}
		}
		err := c.FirstError(own)
		assert.EqualError(t, err, "open input0: "+syscall.ENOENT.Error())
		assert.ErrorIs(t, err, fs.ErrNotExist)
		assert.ErrorIs(t, err, syscall.ENOENT)
		assert.Error(t, c.FirstError(errors.New("")))
	})
}

func TestSelfNeedsNoOtherRank(t *testing.T) {
	upToNine(t, func(t *testing.T, c *mpi.Comm) {
		if c.Rank()%2 == 1 {
			return
		}
		self := c.Self()
		assert.Equal(t, []int{0, 1, c.Rank()}, []int{self.Rank(), self.Size(), first(self.Translate(0, c))})
		sent := mpi.Isend(self, []int{7}, 0, 0)
		require.NoError(t, self.Close())
		assert.Equal(t, 7, first(mpi.AllreduceValue(c.Self(), 7, mpi.Sum)))
		require.NoError(t, mpi.WaitAll(sent, mpi.Irecv(c.Self(), []int{0}, 0, 0)))
		self.Revoke()
		assert.ErrorIs(t, self.Barrier(), mpi.ErrRevoked)
		assert.NoError(t, c.Self().Barrier())
	})
}

func TestBuiltInOpsApplyToArrays(t *testing.T) {
	upToNine(t, func(t *testing.T, c *mpi.Comm) {
		me, n := float64(c.Rank()), float64(c.Size())
		for _, length := range []int{1, 20_000} {
			forces := slices.Repeat([][3]float64{{1, me, -me}}, length)
			require.NoError(t, mpi.Allreduce(c, forces, forces, mpi.Sum))
			assert.True(t, slices.Equal(slices.Repeat([][3]float64{{n, n * (n - 1) / 2, -n * (n - 1) / 2}}, length), forces))
		}
		assert.Equal(t, [2][2]float64{{n - 1, 0}, {5, 1}}, first(mpi.AllreduceValue(c, [2][2]float64{{me, -me}, {5, 1}}, mpi.Max)))
		assert.Equal(t, [1]mpi.Loc[float64]{{Value: 1 - n, Index: c.Size() - 1}},
			first(mpi.AllreduceValue(c, [1]mpi.Loc[float64]{{Value: -me, Index: c.Rank()}}, mpi.MinLoc)))
		assert.ErrorIs(t, errOf(mpi.AllreduceValue(c, [3]float64{}, mpi.BitOr)), mpi.ErrInvalid)
	})
}

func TestGridMayBeSmallerThanItsCommunicator(t *testing.T) {
	upToNine(t, func(t *testing.T, c *mpi.Comm) {
		g, err := c.Cart([]int{2, 2}, nil)
		if c.Size() < 4 {
			assert.ErrorIs(t, err, mpi.ErrInvalid)
			return
		}
		require.NoError(t, err)
		if c.Rank() < 4 {
			assert.Equal(t, 6, first(mpi.AllreduceValue(g.Comm, c.Rank(), mpi.Sum)))
		} else {
			assert.Nil(t, g)
			assert.ErrorContains(t, errOf3(g.Shift(0, 1)), "the communicator is nil")
		}
		assert.NoError(t, g.Close())
	})
}
