package file

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	_ "unsafe" // for go:linkname

	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/view"
	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/rankwire/rankwire/pml"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

//go:linkname coreOf github.com/rankwire/rankwire/mpi.coreOf
func coreOf(c *mpi.Comm) (context.Context, *comm.Comm)

// randomExtents also returns the place of each of their bytes.
func randomExtents(r *rand.Rand) (list []Extent, places []int) {
	for at, n := 0, r.IntN(4); n > 0; n-- {
		e := Extent{Offset: at + r.IntN(300), Length: r.IntN(1 << r.IntN(8))}
		var own []int
		for i := range e.Length {
			own = append(own, e.Offset+i)
		}
		reach := e.Length
		for range r.IntN(4) {
			d, inner := pml.Dim{Count: 1 + r.IntN(4), Stride: reach + r.IntN(2)*r.IntN(20)}, own
			for i := 1; i < d.Count; i++ {
				for _, place := range inner {
					own = append(own, place+i*d.Stride)
				}
			}
			e.Repeats, reach = append(e.Repeats, d), reach+(d.Count-1)*d.Stride
		}
		list, places, at = append(list, e), append(places, own...), e.Offset+reach
	}
	return list, places
}

func TestTransfersInSmallChunksMatchAPlainFileAndKeepWhatLiesBetween(t *testing.T) {
	for n := 1; n <= 9; n++ {
		t.Run(fmt.Sprint(n, "ranks"), func(t *testing.T) {
			name := filepath.Join(t.TempDir(), "file")
			mpitest.Run(t, n, func(t *testing.T, c *mpi.Comm) {
				ctx, core := coreOf(c)
				f, err := Create(ctx, core, name)
				require.NoError(t, err)
				f.chunk = 61
				var want []byte
				r := rand.New(rand.NewPCG(uint64(n), 1))
				for range 8 {
					var own []Extent
					var data []byte
					for rank := range n {
						list, places := randomExtents(r)
						values := make([]byte, len(places))
						for i, place := range places {
							want = append(want, make([]byte, max(0, place+1-len(want)))...)
							values[i] = byte(1 + r.IntN(255))
							want[place] = values[i]
						}
						if rank == c.Rank() {
							own, data = list, values
						}
					}
					require.NoError(t, f.Write(ctx, view.Bytes{Data: data}, own))
					require.Equal(t, len(want), f.Size())
					clear(data)
					require.NoError(t, f.Read(ctx, view.Bytes{Data: data}, own))
					for i, x := 0, newExtents(own); i < len(data); i++ {
						if data[i] != want[x.place(i)] {
							require.Failf(t, "wrong data was read", "byte %d of %v", i, own)
						}
					}
				}
				for _, buffer := range f.buffers {
					assert.LessOrEqual(t, cap(buffer), f.chunk)
				}
				require.NoError(t, f.Close(ctx))
				got, err := os.ReadFile(name)
				require.NoError(t, err)
				assert.True(t, bytes.Equal(want, got))
			})
		})
	}
}

func TestExtentsOfAnotherVersionOrCutShortAreRefused(t *testing.T) {
	x := newExtents([]Extent{{Offset: 5, Length: 2, Repeats: []pml.Dim{{Count: 3, Stride: 7}}}})
	data := x.encode()
	got, err := decodeExtents(data)
	require.NoError(t, err)
	assert.Equal(t, x, got)
	_, err = decodeExtents(data[:len(data)-8])
	assert.ErrorContains(t, err, "cut short")
	data[0]++
	_, err = decodeExtents(data)
	assert.ErrorContains(t, err, "version")
}
