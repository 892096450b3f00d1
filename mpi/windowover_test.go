package mpi_test

import (
	"context"
	"os"
	"reflect"
	"runtime"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/internal/platform"
	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/rankwire/rankwire/pml"
)

// The kinds of memory that a rank's part can be.
const (
	onHeap = iota
	fromAlloc
	ofTheWindow
	memoryKinds
)

func windowOver[T any](t *testing.T, c *mpi.Comm, buf []T) *mpi.Window[T] {
	w, err := mpi.WindowOver(c, buf)
	require.NoError(t, err)
	return w
}

// programMemory is on the heap or from Alloc.
func programMemory[T any](t *testing.T, c *mpi.Comm, kind, n int) (buf []T, free func()) {
	if kind == onHeap {
		return make([]T, n), func() {}
	}
	buf, err := mpi.Alloc[T](c, n)
	require.NoError(t, err)
	return buf, func() { require.NoError(t, mpi.Free(c, buf)) }
}

// windowOfKind has n zeros on this rank.
func windowOfKind[T any](t *testing.T, c *mpi.Comm, kind, n int) (w *mpi.Window[T], closeAndFree func()) {
	buf, free := programMemory[T](t, c, kind, n)
	if kind == ofTheWindow {
		w = newWindow[T](t, c, n)
	} else {
		w = windowOver(t, c, buf)
	}
	return w, func() {
		require.NoError(t, w.Close())
		free()
	}
}

func mapsMemory() bool {
	btl := os.Getenv("RANKWIRE_BTL")
	return !platform.Portable && (btl == "" || btl == "shm")
}

// Each rank is the only one to use the next rank's part, so a slice can stand for that.
func TestWindowAccessesMatchASliceInOrder(t *testing.T) {
	script := func(t *testing.T, c *mpi.Comm) {
		for kind := range memoryKinds {
			next := (c.Rank() + 1) % c.Size()
			length := func(rank int) int { return []int{80_000, 9, 0, 3000}[(rank+kind)%4] }
			w, done := windowOfKind[int32](t, c, (kind+c.Rank())%memoryKinds, length(c.Rank()))
			want := make([]int32, length(next))
			for step := range 30 {
				randomAccess(t, w, next, want, c.Rank(), kind, step)
			}
			require.NoError(t, w.Fence())
			own := make([]int32, length(c.Rank()))
			require.NoError(t, errOf(mpi.Sendrecv(c, want, next, 0, own, mpi.AnySource, 0)))
			require.True(t, slices.Equal(own, w.Local()))
			done()
		}
	}
	mpitest.RunProcs(t, 3, script)
	upToNine(t, script)
}

func randomAccess(t *testing.T, w *mpi.Window[int32], rank int, model []int32, keys ...int) {
	random := shared(keys...)
	n := random.IntN(len(model)+1) >> (random.IntN(3) * 6)
	if random.IntN(4) == 0 {
		n = len(model)
	}
	at := random.IntN(len(model) - n + 1)
	want, src, got := model[at:][:n], make([]int32, n), make([]int32, n)
	spread, indices := make([]int32, 2*n), make([]int, n)
	for i := range src {
		src[i], indices[i] = random.Int32(), 2*(n-1-i)
		spread[indices[i]] = src[i]
	}
	v, err := mpi.Indexed(spread, indices)
	require.NoError(t, err)
	before, after := slices.Clone(want), slices.Clone(want)
	for i := range after {
		after[i] += src[i]
	}
	switch random.IntN(9) {
	case 0:
		err, got, after = w.Put(src, rank, at), before, slices.Clone(src)
	case 1:
		err, got, after = w.PutView(v, rank, at), before, slices.Clone(src)
	case 2:
		err, got, after = w.Accumulate(src, rank, at, mpi.Replace), before, slices.Clone(src)
	case 3:
		err, got = w.AccumulateView(v, rank, at, mpi.Sum), before
	case 4:
		err, after = w.Get(got, rank, at), before
	case 5:
		err, after = w.GetView(v, rank, at), before
		for i, index := range indices {
			got[i] = spread[index] + spread[index+1] // the gaps must stay zero
		}
	case 6:
		err = w.GetAccumulate(got, src, rank, at, mpi.Sum)
	case 7:
		copy(got, src)
		err, after = w.GetAccumulate(got, got, rank, at, mpi.Replace), slices.Clone(src)
	case 8:
		err, after = w.GetAccumulate(got, nil, rank, at, mpi.NoOp), before
	}
	require.NoError(t, err)
	require.True(t, slices.Equal(before, got), "access %v", keys)
	copy(want, after)
	clear(src) // a source may be reused at once
	clear(spread)
}

func TestWindowOverKeepsTheProgramsValuesAndGivesTheMemoryBack(t *testing.T) {
	bothWays(t, 2, func(t *testing.T, c *mpi.Comm) {
		for kind := range ofTheWindow {
			buf, free := programMemory[int32](t, c, kind, 5)
			copy(buf, []int32{1, 2, 3, 4, 5})
			w, got := windowOver(t, c, buf[1:4]), make([]int32, 2)
			require.Same(t, &buf[1], &w.Local()[0])
			require.NoError(t, w.Get(got, 1-c.Rank(), 0))
			require.Equal(t, []int32{2, 3}, got)
			require.NoError(t, w.Put([]int32{9}, 1-c.Rank(), 2))
			if kind == fromAlloc {
				require.ErrorContains(t, mpi.Free(c, buf), "a window is still open")
			}
			require.NoError(t, w.Close())
			require.ErrorContains(t, w.Put(got, c.Rank(), 0), "the window is closed")
			require.Equal(t, []int32{1, 2, 3, 9, 5}, buf)
			free()
		}
	})
}

// sumsAtEveryAlignment has all ranks add to a slice, while its owner changes the bytes on both sides.
func sumsAtEveryAlignment[T comparable](t *testing.T, c *mpi.Comm, kind int, one, total T) {
	size := int(unsafe.Sizeof(one))
	for shift := 0; shift < 8; shift += int(unsafe.Alignof(one)) {
		n := 1 + shift*3%7
		memory, free := programMemory[byte](t, c, kind, 32+n*size)
		buf := unsafe.Slice((*T)(unsafe.Pointer(&memory[8+shift])), n)
		left, right := &memory[7+shift], &memory[8+shift+n*size]
		w := windowOver(t, c, buf)
		for range 10 {
			require.NoError(t, w.Accumulate(slices.Repeat([]T{one}, n), 0, 0, mpi.Sum))
			for i := range n {
				require.NoError(t, errOf(w.FetchAndOp(one, 0, i, mpi.Sum)))
			}
			*left++ // the race detector sees any access to these
			*right++
		}
		require.NoError(t, w.Close())
		require.Equal(t, []byte{10, 10}, []byte{*left, *right})
		if c.Rank() == 0 {
			require.Equal(t, slices.Repeat([]T{total}, n), buf)
		}
		free()
	}
}

func TestWindowOverIsAtomicAtAnyAlignmentAndSparesItsNeighbours(t *testing.T) {
	mappedAndByMessages(t, 3, func(t *testing.T, c *mpi.Comm) {
		for kind := range ofTheWindow {
			sumsAtEveryAlignment[int8](t, c, kind, 1, 60)
			sumsAtEveryAlignment[uint16](t, c, kind, 1, 60)
			sumsAtEveryAlignment[int32](t, c, kind, 1, 60)
			sumsAtEveryAlignment[complex64](t, c, kind, 1i, 60i)
			sumsAtEveryAlignment(t, c, kind, [4]uint8{1, 0, 2, 1}, [4]uint8{60, 0, 120, 60})
			sumsAtEveryAlignment(t, c, kind, [3]float64{1, 2, 3}, [3]float64{60, 120, 180})
		}
	})
}

// Every value that is swapped in comes out once, whole, and a lock keeps a count exact.
func TestWindowReplaceAndLocksHoldOnEveryKindOfMemory(t *testing.T) {
	const each = 40
	script := func(t *testing.T, c *mpi.Comm) {
		for kind := range memoryKinds {
			w, done := windowOfKind[[3]int](t, c, kind, 2)
			var seen []int
			for i := range each {
				value, count := 1+c.Rank()*each+i, make([][3]int, 1)
				old, err := w.FetchAndOp([3]int{value, value, value}, 0, 0, mpi.Replace)
				require.NoError(t, err)
				require.Equal(t, [3]int{old[0], old[0], old[0]}, old)
				seen = append(seen, old[0])
				require.NoError(t, w.Lock(0))
				require.NoError(t, w.Get(count, 0, 1))
				count[0][2]++
				require.NoError(t, w.Put(count, 0, 1))
				require.NoError(t, w.Unlock(0))
			}
			require.NoError(t, w.Fence())
			all, last := make([]int, c.Size()*each), make([][3]int, 2)
			require.NoError(t, mpi.Allgather(c, all, seen))
			require.NoError(t, w.GetAccumulate(last, nil, 0, 0, mpi.NoOp))
			require.Len(t, slices.Compact(slices.Sorted(slices.Values(append(all, last[0][0])))), len(all)+1)
			require.Equal(t, len(all), last[1][2])
			done()
		}
	}
	mpitest.RunProcs(t, 4, script)
	mappedAndByMessages(t, 4, script)
}

func TestSharedGivesThePartsThatAreMappedHere(t *testing.T) {
	bothWays(t, 3, func(t *testing.T, c *mpi.Comm) {
		w, done := windowOfKind[int](t, c, c.Rank(), 3)
		probe := newWindow[int](t, c, 0)
		maps := probe.Shared((c.Rank()+1)%3) != nil // an empty part is not nil
		require.NoError(t, probe.Close())
		require.Equal(t, mapsMemory(), maps)
		for rank := range c.Size() {
			part := w.Shared(rank)
			if rank != c.Rank() && (rank == onHeap || !maps) {
				require.Nil(t, part)
				require.NoError(t, w.Put([]int{7 + c.Rank()}, rank, c.Rank()))
				continue
			}
			require.Len(t, part, 3)
			part[c.Rank()] = 7 + c.Rank()
		}
		require.NoError(t, w.Fence())
		require.Equal(t, []int{7, 8, 9}, w.Local())
		require.Nil(t, w.Shared(3))
		require.Nil(t, w.Shared(mpi.ProcNull))
		done()
		require.Nil(t, w.Shared(c.Rank()))
	})
}

func TestWindowRefusesBadViewsAndOps(t *testing.T) {
	mappedAndByMessages(t, 2, func(t *testing.T, c *mpi.Comm) {
		const n = 100_000 // several pieces
		w, peer, ones := windowOver(t, c, make([]int, n)), 1-c.Rank(), slices.Repeat([]int{1}, 2*n)
		v, err := mpi.Strided(ones, n, 1, 2)
		require.NoError(t, err)
		for want, err := range map[string]error{
			"100000 elements at offset 1 leave":  w.PutView(v, peer, 1),
			"100000 elements at offset -1 leave": w.GetView(v, peer, -1),
			"the rank must be from 0 to 1":       w.AccumulateView(v, 2, 0, mpi.Sum),
			"the zero Op":                        w.AccumulateView(v, peer, 0, mpi.Op{}),
			"dst has 1 elements and src 2":       w.GetAccumulate(ones[:1], ones[:2], peer, 0, mpi.Sum),
			"MinLoc does not apply":              w.GetAccumulate(ones[:1], ones[:1], peer, 0, mpi.MinLoc),
			"Replace is only for windows":        mpi.Allreduce(c, ones, ones, mpi.Replace),
			"NoOp is only for windows":           errOf(mpi.AllreduceValue(c, 1, mpi.NoOp)),
			"is empty":                           errOf(mpi.WindowOver(c, make([]struct{}, 1))),
			"*int":                               errOf(mpi.WindowOver(c, make([]*int, 1))),
		} {
			assert.ErrorIs(t, err, mpi.ErrInvalid)
			assert.ErrorContains(t, err, want)
		}
		require.NoError(t, w.GetView(v, mpi.ProcNull, 0))
		require.NoError(t, w.PutView(mpi.View[int]{}, peer, n))
		require.NoError(t, w.Close())
		require.NotContains(t, ones, 0)
		require.NotContains(t, w.Local(), 1)
	})
}

func TestWindowMovesUnmappedDataByRDMA(t *testing.T) {
	script := func(t *testing.T, c *mpi.Comm) {
		c.Stats()
		w, got := windowOver(t, c, make([]byte, large+1)), make([]byte, large)
		require.NoError(t, w.Accumulate([]byte{1}, 1-c.Rank(), 1, mpi.Sum)) // a message, which must come first
		require.NoError(t, w.Put(patterned(large, 1), 1-c.Rank(), 1))
		require.NoError(t, w.Get(got, 1-c.Rank(), 1))
		require.NoError(t, w.Close())
		require.True(t, slices.Equal(patterned(large, 1), got))
		moved, stats := map[string]int{}, c.Stats()
		for _, traffic := range stats.Traffic {
			moved[traffic.Protocol] += traffic.Bytes
		}
		require.Empty(t, stats.RDMAErrors)
		if os.Getenv("RANKWIRE_BTL") != "ucx" && os.Getenv("RANKWIRE_SHM_RDMA") == "" { // those may have none
			require.Equal(t, []int{large, large}, []int{moved["window/put"], moved["window/get"]})
		}
	}
	mpitest.RunProcs(t, 2, script)
	mappedAndByMessages(t, 2, script)
}

func TestHeapMemoryIsLeftAloneAfterACloseThatFailed(t *testing.T) {
	if os.Getenv("RANKWIRE_BTL") == "ucx" {
		t.Skip("UCX cannot take a key back: see docs/windows.md")
	}
	script := func(t *testing.T, c *mpi.Comm) {
		buf := make([]byte, large)
		w := windowOver(t, c, buf)
		if c.Rank() == 0 {
			require.NoError(t, c.Barrier())
			ctx, cancel := context.WithCancel(t.Context())
			cancel()
			require.ErrorIs(t, w.WithContext(ctx).Close(), context.Canceled)
			clear(buf)
			require.NoError(t, c.Barrier())
			require.Zero(t, slices.Max(buf))
			return
		}
		src := patterned(large, 1)
		err := w.Put(src, 0, 0)
		for assert.NoError(t, c.Barrier()); err == nil; runtime.Gosched() {
			err = w.Put(src, 0, 0)
		}
		assert.ErrorIs(t, err, mpi.ErrRevoked)
		require.NoError(t, c.Barrier())
		require.ErrorIs(t, w.Close(), mpi.ErrRevoked)
	}
	mpitest.RunProcs(t, 2, script)
	mappedAndByMessages(t, 2, script)
}

func TestWindowOverServesUntilEveryRankHasClosed(t *testing.T) {
	mappedAndByMessages(t, 2, func(t *testing.T, c *mpi.Comm) {
		w, got := windowOver(t, c, patterned(large, c.Rank())), make([]byte, large)
		if c.Rank() == 1 {
			awaitClose(t, c)
			runtime.GC()
			require.NoError(t, w.Get(got, 0, 0))
			require.True(t, slices.Equal(patterned(large, 0), got))
		}
	})
	runtime.GC() // memory that was left pinned would panic
}

func TestWindowFallsBackToMessagesWhenRDMAFails(t *testing.T) {
	t.Setenv("RANKWIRE_BTL", "cci-tcp")
	t.Setenv("RANKWIRE_IF_INCLUDE", "127.0.0.1")
	mpitest.Run(t, 2, func(t *testing.T, c *mpi.Comm) {
		c.Stats()
		w, got := newWindow[byte](t, c, large), make([]byte, large)
		// No call makes a key stale while its window is open.
		exposure := reflect.ValueOf(w).Elem().FieldByName("core").Elem().FieldByName("exposure")
		(*pml.Exposure)(exposure.UnsafePointer()).Withdraw()
		require.NoError(t, w.Fence())
		require.NoError(t, w.Put(patterned(large, 1), 1-c.Rank(), 0))
		require.NoError(t, w.Get(got, 1-c.Rank(), 0))
		require.NoError(t, w.Close())
		require.True(t, slices.Equal(patterned(large, 1), got))
		require.Equal(t, map[string]int{"cci-tcp": 2}, c.Stats().RDMAErrors)
	})
}
