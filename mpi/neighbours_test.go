package mpi_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// upToNine takes only three ranks under -short, for slow transports and emulators, unless ALL_RANK_COUNTS is set.
func upToNine(t *testing.T, f rankFunc) {
	for n := 1; n <= 9; n++ {
		if n != 3 && testing.Short() && os.Getenv("ALL_RANK_COUNTS") == "" {
			continue
		}
		t.Run(fmt.Sprint(n, "ranks"), func(t *testing.T) { mpitest.Run(t, n, f) })
	}
}

// shared gives the same numbers on every rank that passes the same keys.
func shared(keys ...int) *rand.Rand {
	var seed uint64
	for _, key := range keys {
		seed = seed*1009 + uint64(key)
	}
	return rand.New(rand.NewPCG(seed, 1))
}

// someLength is empty, one frame, several, or a rendezvous.
func someLength(d *rand.Rand) int { return []int{0, 1, 7, 300, 2500, large / 8}[d.IntN(6)] }

func numbered(n int, keys ...int) []int {
	all, first := make([]int, n), shared(keys...).IntN(1<<40)
	for i := range all {
		all[i] = first + i
	}
	return all
}

// picked is a view beside the plain reference for it.
type picked struct {
	mpi.View[int]
	buf, indices []int
}

// pick makes a view of n elements of some kind, in a buffer of -1s.
func pick(t *testing.T, d *rand.Rand, n int) picked {
	p := picked{buf: slices.Repeat([]int{-1}, 2*n+20), indices: make([]int, n)}
	var err error
	switch kind := d.IntN(4); kind {
	case 0:
		p.indices = d.Perm(len(p.buf))[:n]
		p.View, err = mpi.Indexed(p.buf, p.indices)
	case 1:
		for i := range p.indices {
			p.indices[i] = 3 + i + i/20*7 // long runs
		}
		p.View, err = mpi.Indexed(p.buf, p.indices)
	default:
		for i := range p.indices {
			p.indices[i] = i * (kind - 1)
		}
		p.View, err = mpi.Strided(p.buf, n, 1, kind-1)
	}
	require.NoError(t, err)
	require.Equal(t, n, p.Len())
	return p
}

func (p picked) set(values []int) picked {
	for i, index := range p.indices {
		p.buf[index] = values[i]
	}
	return p
}

// holds requires the view to have the values, and nothing else to have been touched.
func (p picked) holds(t *testing.T, values []int) {
	want := picked{buf: slices.Repeat([]int{-1}, len(p.buf)), indices: p.indices}.set(values)
	require.True(t, slices.Equal(want.buf, p.buf))
}

func TestViewsWorkInEverySend(t *testing.T) {
	wait := func(r mpi.Request) error { return mpi.WaitAll(r) }
	once := func(r mpi.Request) error {
		defer func() { assert.NoError(t, r.Free()) }()
		if err := r.Start(); err != nil {
			return err
		}
		return wait(r)
	}
	type way func(c *mpi.Comm, v mpi.View[int], peer int) error
	sends := []way{
		func(c *mpi.Comm, v mpi.View[int], to int) error { return mpi.SendView(c, v, to, 0) },
		func(c *mpi.Comm, v mpi.View[int], to int) error { return mpi.SsendView(c, v, to, 0) },
		func(c *mpi.Comm, v mpi.View[int], to int) error { return wait(mpi.IssendView(c, v, to, 0)) },
		func(c *mpi.Comm, v mpi.View[int], to int) error { return once(mpi.SendInitView(c, v, to, 0)) },
	}
	receives := []way{
		func(c *mpi.Comm, v mpi.View[int], from int) error { return errOf(mpi.RecvView(c, v, from, 0)) },
		func(c *mpi.Comm, v mpi.View[int], from int) error { return once(mpi.RecvInitView(c, v, from, 0)) },
	}
	upToNine(t, func(t *testing.T, c *mpi.Comm) {
		next, last, d := (c.Rank()+1)%c.Size(), (c.Rank()+c.Size()-1)%c.Size(), shared(c.Rank())
		for round := range 10 {
			n := someLength(shared(c.Size(), round))
			out, in := pick(t, d, n).set(numbered(n, round, c.Rank())), pick(t, d, n)
			if round < len(sends)*len(receives) {
				received := make(chan error)
				go func() { received <- receives[round/len(sends)](c, in.View, last) }()
				require.NoError(t, sends[round%len(sends)](c, out.View, next))
				require.NoError(t, <-received)
			} else {
				require.NoError(t, errOf(mpi.SendrecvView(c, out.View, next, 0, in.View, last, 0)))
			}
			in.holds(t, numbered(n, round, last))
		}
	})
}

func TestIndexedRefusesAnIndexOutsideItsBuffer(t *testing.T) {
	for _, index := range []int{-1, 3} {
		_, err := mpi.Indexed(make([]int, 3), []int{0, index})
		assert.ErrorIs(t, err, mpi.ErrInvalid)
		assert.ErrorContains(t, err, fmt.Sprintf("indices[1] is %d", index))
	}
}

func TestViewsWorkInBcastAndAlltoall(t *testing.T) {
	upToNine(t, func(t *testing.T, c *mpi.Comm) {
		d := shared(c.Rank(), c.Size())
		for round := range 4 {
			n, root := someLength(shared(c.Size(), round)), round%c.Size()
			v := pick(t, d, n)
			if c.Rank() == root {
				v.set(numbered(n, round))
			}
			recv, send, in := make([]mpi.View[int], c.Size()), make([]mpi.View[int], c.Size()), make([]picked, c.Size())
			for peer := range in {
				n := someLength(shared(c.Rank(), peer, round))
				in[peer] = pick(t, d, someLength(shared(peer, c.Rank(), round)))
				recv[peer], send[peer] = in[peer].View, pick(t, d, n).set(numbered(n, c.Rank(), peer)).View
			}
			if (round+c.Rank())%2 == 0 {
				require.NoError(t, mpi.BcastView(c, v.View, root))
				require.NoError(t, mpi.Alltoallw(c, recv, send))
			} else {
				require.NoError(t, mpi.WaitAll(mpi.IbcastView(c, v.View, root), mpi.Ialltoallw(c, recv, send)))
			}
			v.holds(t, numbered(n, round))
			for peer, p := range in {
				p.holds(t, numbered(p.Len(), peer, c.Rank()))
			}
		}
		assert.ErrorContains(t, mpi.Alltoallw[int](c, nil, nil), "recv has 0 views")
		assert.ErrorContains(t, mpi.BcastView(c, mpi.View[int]{}, -1), "root is -1")
	})
}

func TestHaloMovesEveryPartAtEachStart(t *testing.T) {
	upToNine(t, func(t *testing.T, c *mpi.Comm) {
		var recv, send []mpi.Part[int]
		in, out, graph, d := map[int]picked{}, map[int]picked{}, shared(c.Size()), shared(c.Rank(), 1)
		for edge := range 4 * c.Size() {
			from, to, n := graph.IntN(c.Size()), graph.IntN(c.Size()), someLength(graph)
			if from == c.Rank() {
				out[edge] = pick(t, d, n)
				send = append(send, mpi.Part[int]{Rank: to, View: out[edge].View})
			}
			if to == c.Rank() {
				in[edge] = pick(t, d, n)
				recv = append(recv, mpi.Part[int]{Rank: from, View: in[edge].View})
			}
		}
		nobody := pick(t, d, 5)
		edge := mpi.Part[int]{Rank: mpi.ProcNull, View: nobody.View}
		halo := mpi.HaloInit(c, append(recv, edge), append(send, edge))
		for step := range 4 {
			for edge, p := range out {
				p.set(numbered(p.Len(), edge, step))
			}
			require.NoError(t, halo.Start())
			if step == 2 {
				require.NoError(t, c.Barrier())
			}
			require.NoError(t, mpi.WaitAll(halo))
			for edge, p := range in {
				p.holds(t, numbered(p.Len(), edge, step))
			}
		}
		nobody.holds(t, []int{-1, -1, -1, -1, -1})
		require.NoError(t, halo.Free())
	})
}

func TestHaloWhosePartsDoNotPairOffFailsOnEveryRank(t *testing.T) {
	mpitest.Run(t, 3, func(t *testing.T, c *mpi.Comm) {
		part := func(on, peer, n int) []mpi.Part[int] {
			if c.Rank() != on {
				return nil
			}
			return []mpi.Part[int]{{Rank: peer, View: mpi.Whole(make([]int, n))}}
		}
		assert.ErrorContains(t, mpi.HaloInit(c, part(1, 0, 2), part(0, 1, 3)).Start(), "rank 0 sends parts of [24] bytes to rank 1, which expects [16]")
		assert.ErrorIs(t, mpi.HaloInit(c, nil, part(2, 1, 3)).Start(), mpi.ErrInvalid)
		assert.ErrorIs(t, mpi.HaloInit(c, part(2, 1, 3), nil).Start(), mpi.ErrInvalid)
		assert.ErrorContains(t, mpi.HaloInit(c, part(c.Rank(), 3, 1), nil).Start(), "recv[0].Rank is 3")
		var r mpi.Request
		if c.Rank() == 0 {
			r = mpi.HaloInit(c, nil, []mpi.Part[float64]{{Rank: 1, View: mpi.Whole(make([]float64, 2))}})
		} else {
			r = mpi.HaloInit(c, part(1, 0, 2), nil)
		}
		assert.ErrorIs(t, r.Start(), mpi.ErrTypeMismatch)
		assert.NoError(t, c.Barrier())
	})
}

func TestStencilFillsGhostCellsFromTheirOwners(t *testing.T) {
	const rows, cols = 3, 2
	upToNine(t, func(t *testing.T, c *mpi.Comm) {
		for round := range 4 {
			width, corners, periodic := 1+round%2, round >= 2, []bool{round != 1, round != 2}
			g, err := c.Cart([]int{0, 0}, periodic)
			require.NoError(t, err)
			sides, dims, own := []int{rows + 2*width, cols + 2*width}, g.Dims(), g.Coords()
			got, want := make([]int, sides[0]*sides[1]), make([]int, sides[0]*sides[1])
			for i := range got {
				y, x := i/sides[1]-width, i%sides[1]-width
				ghostRow, ghostCol := y < 0 || y >= rows, x < 0 || x >= cols
				y, x = y+own[0]*rows, x+own[1]*cols
				wy, wx := (y+dims[0]*rows)%(dims[0]*rows), (x+dims[1]*cols)%(dims[1]*cols)
				if (wy == y || periodic[0]) && (wx == x || periodic[1]) && (corners || !ghostRow || !ghostCol) {
					want[i] = 1 + 100*wy + wx
				}
				if !ghostRow && !ghostCol {
					got[i] = want[i]
				}
			}
			recv, send, err := mpi.Stencil(g, got, sides, width, corners)
			require.NoError(t, err)
			halo := mpi.HaloInit(g.Comm, recv, send)
			require.NoError(t, halo.Start())
			require.NoError(t, mpi.WaitAll(halo))
			require.Equal(t, want, got)
			assert.ErrorContains(t, errOf3(mpi.Stencil(g, got[1:], sides, width, corners)), "past the end of buf")
			assert.ErrorContains(t, errOf3(mpi.Stencil(g, got, sides, 3, corners)), "must hold 3 ghost cells")
			assert.ErrorContains(t, errOf3(mpi.Stencil(g, got, sides[1:], 1, corners)), "sides has 1 entries")
		}
	})
}

func TestExchangeDeliversToRanksThatDoNotExpectIt(t *testing.T) {
	upToNine(t, func(t *testing.T, c *mpi.Comm) {
		for round := range 12 {
			send, want := map[int][]int{mpi.ProcNull: {1}}, map[int][]int{}
			slice := func(from, to int) ([]int, bool) {
				d := shared(round, from, to)
				return numbered(someLength(d), round, from, to), d.IntN(6) < round%4
			}
			for peer := range c.Size() {
				if data, sent := slice(c.Rank(), peer); sent {
					send[peer] = data
				}
				if data, sent := slice(peer, c.Rank()); sent {
					want[peer] = data
				}
			}
			got, err := mpi.Exchange([]*mpi.Comm{c, c.WithContext(t.Context())}[round/2%2], send)
			require.NoError(t, err)
			require.Equal(t, want, got)
		}
		assert.ErrorContains(t, errOf(mpi.Exchange(c, map[int][]int{c.Size(): nil})), "a key of send is")
		assert.ErrorIs(t, errOf(mpi.Exchange(c, map[int][]string{})), mpi.ErrInvalid)
	})
}

func TestExchangeThatFailsOnOneRankEndsOnAll(t *testing.T) {
	mpitest.Run(t, 3, func(t *testing.T, c *mpi.Comm) {
		switch d := dup(t, c); c.Rank() {
		case 0:
			assert.ErrorIs(t, errOf(mpi.Exchange(d, map[int][]float64{1: {1}})), mpi.ErrRevoked)
		case 1:
			assert.ErrorIs(t, errOf(mpi.Exchange[int](d, nil)), mpi.ErrTypeMismatch)
		default:
			assert.ErrorIs(t, errOf(mpi.Exchange[int](d, nil)), mpi.ErrRevoked)
		}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		switch d := dup(t, c); c.Rank() {
		case 0:
			signal(t, c, 1)
			assert.ErrorIs(t, errOf(mpi.Exchange(d, map[int][]int{2: make([]int, large)})), mpi.ErrRevoked)
		case 1:
			go func() { await(t, c, 0); cancel() }()
			assert.ErrorIs(t, errOf(mpi.Exchange(d.WithContext(ctx), map[int][]int{2: {1}})), context.Canceled)
		}
		require.NoError(t, c.Barrier())
	})
}
