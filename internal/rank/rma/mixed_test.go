package rma_test

import (
	"context"
	"encoding/binary"
	"reflect"
	"testing"
	_ "unsafe" // for go:linkname

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/reduce"
	"github.com/rankwire/rankwire/internal/rank/rma"
	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/rankwire/rankwire/pml"
)

//go:linkname coreOf github.com/rankwire/rankwire/mpi.coreOf
func coreOf(c *mpi.Comm) (context.Context, *comm.Comm)

const int32Kind = 1

func kernel(uint8, reduce.Op) (int, reduce.Func) { return 4, reduce.Kernel(reduce.Sum, reflect.Int32) }

func TestScatteredBlocksAreAccumulatedAndFetchedWholeAtAnyAlignment(t *testing.T) {
	const ranks, blocks, stride = 3, 2000, 7
	for _, mappable := range []bool{false, true} {
		mpitest.Run(t, ranks, func(t *testing.T, world *mpi.Comm) {
			_, c := coreOf(world)
			m := &rma.Mixed{Kernel: kernel, Size: blocks * stride}
			if !mappable {
				m.Memory = make([]byte, m.Size)
			}
			w, err := rma.NewMixed(c, "Window", m)
			require.NoError(t, err)
			s := rma.Scatter{Window: w, Rank: 0, Kind: int32Kind, Op: reduce.Sum}
			for i := range blocks {
				require.NoError(t, s.Add(binary.LittleEndian.AppendUint32(nil, uint32(i)), i*stride))
			}
			require.ErrorIs(t, s.Add(make([]byte, 4), m.Size-3), pml.ErrInvalid)
			require.NoError(t, s.Send())
			require.NoError(t, w.Fence(t.Context()))
			for i := 0; c.Rank == 0 && i < blocks; i++ {
				require.Equal(t, append(binary.LittleEndian.AppendUint32(nil, uint32(ranks*i)), 0, 0, 0), w.Local()[i*stride:][:stride])
			}
			old, want := make([]byte, 4*blocks), []byte(nil)
			s = rma.Scatter{Window: w, Rank: 0, Kind: int32Kind, Op: reduce.NoOp, Old: old}
			for i := range blocks {
				want = binary.LittleEndian.AppendUint32(want, uint32(ranks*i))
				require.NoError(t, s.Add(make([]byte, 4), i*stride))
			}
			require.NoError(t, s.Send())
			assert.Equal(t, want, old)
			assert.NoError(t, w.Close(t.Context()))
		})
	}
}
