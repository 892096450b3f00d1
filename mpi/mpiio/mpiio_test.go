package mpiio_test

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpiio"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const previous = "the previous checkpoint"

// checkpoint returns the name of a file that holds previous, alone in its folder.
func checkpoint(t *testing.T) string {
	name := filepath.Join(t.TempDir(), "state")
	require.NoError(t, os.WriteFile(name, []byte(previous), 0o644))
	return name
}

func assertAlone(t *testing.T, name, content string) {
	t.Helper()
	got, err := os.ReadFile(name)
	require.NoError(t, err)
	assert.Equal(t, sha256.Sum256([]byte(content)), sha256.Sum256(got), "%d bytes, which start %.40q", len(got), got)
	entries, err := os.ReadDir(filepath.Dir(name))
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

func encoded(t *testing.T, values ...any) string {
	var data []byte
	for _, v := range values {
		var err error
		data, err = binary.Append(data, binary.NativeEndian, v)
		require.NoError(t, err)
	}
	return string(data)
}

type box struct{ start, size []int }

func randomBox(r *rand.Rand, dims []int) (b box) {
	for _, side := range dims {
		start := r.IntN(side/2 + 1)
		b.start, b.size = append(b.start, start), append(b.size, r.IntN(side-start+1))
	}
	return b
}

// cells lists the box's indices in the array, in row-major order.
func (b box) cells(dims []int) []int {
	cells := []int{0}
	for d, side := range dims {
		var next []int
		for _, outer := range cells {
			for i := range b.size[d] {
				next = append(next, outer*side+b.start[d]+i)
			}
		}
		cells = next
	}
	return cells
}

// spaced views n elements with a gap after each.
func spaced(t *testing.T, n int) ([]int32, mpi.View[int32]) {
	buf := slices.Repeat([]int32{-1}, 2*n)
	v, err := mpi.Strided(buf, n, 1, 2)
	require.NoError(t, err)
	return buf, v
}

func TestSlicesAndBoxesMatchAPlainArrayAndAreReadByOtherRanks(t *testing.T) {
	for n := 1; n <= 9; n++ {
		t.Run(fmt.Sprint(n, "ranks"), func(t *testing.T) {
			name, r := checkpoint(t), rand.New(rand.NewPCG(uint64(n), 1))
			dims := [][]int{{50}, {9, 14}, {7, 8, 9}, {3, 4, 5, 6}}[n%4]
			boxes, parts := make([]box, n), make([][]float64, n)
			array := make([]int32, len(box{make([]int, len(dims)), dims}.cells(dims)))
			for rank := range n {
				boxes[rank] = randomBox(r, dims)
				for _, cell := range boxes[rank].cells(dims) {
					array[cell] = int32(rank<<16 + cell + 1)
				}
				for range (rank + n) % 3 * 5 {
					parts[rank] = append(parts[rank], r.Float64())
				}
			}
			list := slices.Concat(parts...)
			mpitest.Options{Check: true}.Run(t, n, func(t *testing.T, c *mpi.Comm) {
				f, err := mpiio.Create(c, name)
				require.NoError(t, err)
				own := boxes[c.Rank()]
				buf, v := spaced(t, len(own.cells(dims)))
				for i, cell := range own.cells(dims) {
					buf[2*i] = int32(c.Rank()<<16 + cell + 1)
				}
				require.NoError(t, mpiio.Write(f, parts[c.Rank()]))
				require.NoError(t, mpiio.WriteBox(f, v, dims, own.start, own.size))
				require.NoError(t, mpiio.Write[byte](f, nil))
				require.NoError(t, mpiio.WriteBox(f, mpi.View[int16]{}, []int{3}, []int{3}, []int{0}))
				old, err := os.ReadFile(name)
				require.NoError(t, err)
				assert.Equal(t, previous, string(old))
				require.NoError(t, f.Close())
				assertAlone(t, name, encoded(t, list, array, [3]int16{}))
			})
			mpitest.Run(t, 10-n, func(t *testing.T, c *mpi.Comm) {
				f, err := mpiio.Open(c, name)
				require.NoError(t, err)
				want := list[len(list)*c.Rank()/c.Size() : len(list)*(c.Rank()+1)/c.Size()]
				got := make([]float64, len(want))
				require.NoError(t, mpiio.Read(f, got))
				assert.True(t, slices.Equal(want, got))
				own := randomBox(rand.New(rand.NewPCG(uint64(c.Rank()), 2)), dims)
				buf, v := spaced(t, len(own.cells(dims)))
				require.NoError(t, mpiio.ReadBox(f, v, dims, own.start, own.size))
				for i, cell := range own.cells(dims) {
					require.Equal(t, []int32{array[cell], -1}, buf[2*i:2*i+2])
				}
				assert.ErrorIs(t, mpiio.Read(f, make([]int16, 4*max(0, 1-c.Rank()))), io.ErrUnexpectedEOF)
				assert.ErrorIs(t, mpiio.ReadBox(f, mpi.View[int16]{}, []int{4}, []int{0}, []int{0}), io.ErrUnexpectedEOF)
				last := []int16{7}
				require.NoError(t, mpiio.ReadBox(f, mpi.Whole(last), []int{3}, []int{2}, []int{1}))
				assert.Zero(t, last[0])
				require.NoError(t, f.Close())
			})
		})
	}
}

func TestLargeArrayWrittenByFiveRanksIsReadByTwoAndSix(t *testing.T) {
	name, dims := checkpoint(t), []int{23, 301, 199}
	slab := func(c *mpi.Comm, d int) (b box, data [][3]int32) {
		b = box{make([]int, 3), slices.Clone(dims)}
		b.start[d] = dims[d] * c.Rank() / c.Size()
		b.size[d] = dims[d]*(c.Rank()+1)/c.Size() - b.start[d]
		for _, cell := range b.cells(dims) {
			data = append(data, [3]int32{int32(cell), 1, -int32(cell)})
		}
		return b, data
	}
	mpitest.Run(t, 5, func(t *testing.T, c *mpi.Comm) {
		f, err := mpiio.Create(c, name)
		require.NoError(t, err)
		b, data := slab(c, 2)
		require.NoError(t, mpiio.WriteBox(f, mpi.Whole(data), dims, b.start, b.size))
		require.NoError(t, f.Close())
	})
	for d, n := range []int{2, 6} {
		mpitest.Run(t, n, func(t *testing.T, c *mpi.Comm) {
			f, err := mpiio.Open(c, name)
			require.NoError(t, err)
			b, want := slab(c, d)
			got := make([][3]int32, len(want))
			require.NoError(t, mpiio.ReadBox(f, mpi.Whole(got), dims, b.start, b.size))
			assert.True(t, slices.Equal(want, got))
			require.NoError(t, f.Close())
		})
	}
}

func TestOneRanksBadCallFailsAllAndKeepsThePreviousFile(t *testing.T) {
	one := mpi.Whole([]int32{1})
	writeBox := func(dims, start, size []int) func(*mpiio.File) error {
		return func(f *mpiio.File) error { return mpiio.WriteBox(f, one, dims, start, size) }
	}
	for want, bad := range map[string]func(*mpiio.File) error{
		"need the same number":   writeBox([]int{4}, nil, []int{1}),
		"leave dims":             writeBox([]int{4}, []int{4}, []int{1}),
		"the view has 1 element": writeBox([]int{4}, []int{0}, []int{2}),
		"too large":              writeBox([]int{math.MaxInt / 4, 4}, []int{0, 0}, []int{1, 1}),
		"with dims [5]":          writeBox([]int{5}, []int{0}, []int{1}),
		"it has Write of int32":  func(f *mpiio.File) error { return mpiio.Write(f, []int32{1}) },
		"holds a pointer":        func(f *mpiio.File) error { return mpiio.Write(f, []string{"a"}) },
		"can only be written":    func(f *mpiio.File) error { return mpiio.Read(f, []int32{1}) },
		"it has Close":           (*mpiio.File).Close,
	} {
		name := checkpoint(t)
		mpitest.Run(t, 3, func(t *testing.T, c *mpi.Comm) {
			f, err := mpiio.Create(c, name)
			require.NoError(t, err)
			if c.Rank() == 1 {
				err = bad(f)
			} else {
				err = writeBox([]int{4}, []int{0}, []int{1})(f)
			}
			assert.ErrorIs(t, err, mpi.ErrInvalid)
			assert.ErrorContains(t, err, "rank 1: ")
			assert.ErrorContains(t, err, want)
			assertAlone(t, name, previous)
			assert.ErrorIs(t, mpiio.Write(f, []int32{1}), mpi.ErrInvalid)
			assert.ErrorIs(t, f.Close(), mpi.ErrInvalid)
			assertAlone(t, name, previous)
			assert.NoError(t, c.Barrier())
		})
	}
}

func TestBadNamesAndHandlesGiveErrors(t *testing.T) {
	name := checkpoint(t)
	folder := filepath.Dir(name)
	mpitest.Run(t, 3, func(t *testing.T, c *mpi.Comm) {
		for _, open := range []func(*mpi.Comm, string) (*mpiio.File, error){mpiio.Create, mpiio.Open} {
			_, err := open(c, filepath.Join(folder, "missing", "state"))
			assert.ErrorIs(t, err, fs.ErrNotExist)
			_, err = open(c, folder)
			assert.ErrorContains(t, err, "not a regular file")
			_, err = open(c, "")
			assert.Error(t, err)
			_, err = open(c, []string{name, name, os.Args[0]}[c.Rank()])
			assert.ErrorContains(t, err, "unlike rank 0")
			_, err = open(nil, name)
			assert.ErrorIs(t, err, mpi.ErrInvalid)
		}
		var none *mpiio.File
		assert.ErrorIs(t, none.Close(), mpi.ErrInvalid)
		assert.ErrorIs(t, mpiio.Write(none, []int{1}), mpi.ErrInvalid)

		f, err := mpiio.Open(c, name)
		require.NoError(t, err)
		assert.ErrorContains(t, mpiio.Write(f, []int{1}), "can only be read")
		letter := []byte{0}
		require.NoError(t, mpiio.Read(f, letter))
		assert.Equal(t, previous[c.Rank()], letter[0])
		assert.NoError(t, f.Close())
		assert.ErrorIs(t, f.Close(), fs.ErrClosed)
		assert.ErrorIs(t, mpiio.Read(f, letter), fs.ErrClosed)
	})
	assertAlone(t, name, previous)
}

func TestEndedContextOnOneRankDropsTheFileOnAll(t *testing.T) {
	for quitter := range 4 {
		name := checkpoint(t)
		mpitest.Run(t, 4, func(t *testing.T, c *mpi.Comm) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			f, err := mpiio.Create(c.WithContext(ctx), name)
			require.NoError(t, err)
			require.NoError(t, mpiio.Write(f, []int{1}))
			want := mpi.ErrRevoked
			if c.Rank() == quitter {
				cancel()
				want = context.Canceled
				assert.ErrorIs(t, f.Close(), want, "without waiting for the others")
			}
			require.NoError(t, c.Barrier())
			if c.Rank() != quitter {
				assert.ErrorIs(t, f.Close(), want)
			}
			assertAlone(t, name, previous)
			require.NoError(t, c.Barrier())
		})
	}
}

func TestContextThatEndsAtAnyMomentGivesOneVerdict(t *testing.T) {
	name := checkpoint(t)
	mpitest.Run(t, 3, func(t *testing.T, world *mpi.Comm) {
		for round := range 60 {
			c, err := world.Dup()
			require.NoError(t, err)
			ctx, cancel := context.WithCancel(t.Context())
			if world.Rank() == round%3 {
				ctx, cancel = context.WithTimeout(ctx, 10e3<<(round%10)+time.Duration(round)*7e3)
			}
			f, err := mpiio.Create(c.WithContext(ctx), name)
			if err == nil {
				_ = mpiio.Write(f, []byte{byte(round)}) // Close repeats its error
				err = f.Close()
			}
			cancel()
			verdicts, failure := mpi.AllgatherValues(world, err == nil)
			require.NoError(t, failure)
			content, failure := os.ReadFile(name)
			require.NoError(t, failure)
			require.Equal(t, slices.Repeat([]bool{content[0] == byte(round)}, 3), verdicts)
			require.NoError(t, c.Close())
		}
	})
}

func TestStatsNameTheCallsOfThisPackage(t *testing.T) {
	name := checkpoint(t)
	mpitest.Run(t, 2, func(t *testing.T, c *mpi.Comm) {
		c.Stats()
		f, err := mpiio.Create(c, name)
		require.NoError(t, err)
		require.NoError(t, mpiio.WriteBox(f, mpi.Whole([]int{1}), []int{2}, []int{c.Rank()}, []int{1}))
		require.NoError(t, f.Close())
		assert.Subset(t, slices.Collect(maps.Keys(c.Stats().Calls)), []string{"mpiio.Create", "mpiio.WriteBox", "mpiio.Close"})
	})
}
