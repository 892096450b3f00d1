package comm_test

import (
	"context"
	"testing"
	_ "unsafe" // for go:linkname

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/internal/rank/coll"
	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/internal/rank/view"
	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/rankwire/rankwire/pml"
)

//go:linkname coreOf github.com/rankwire/rankwire/mpi.coreOf
func coreOf(c *mpi.Comm) (context.Context, *comm.Comm)

func TestAMatchedProbeKeepsItsMessageFromOtherReceives(t *testing.T) {
	for _, size := range []int{0, 5, 1 << 20} {
		mpitest.Run(t, 2, func(t *testing.T, world *mpi.Comm) {
			_, c := coreOf(world)
			if c.Rank == 0 {
				require.NoError(t, world.Barrier())
				require.NoError(t, mpi.WaitAll(mpi.Isend(world, make([]byte, size), 1, 3), mpi.Isend(world, []byte("later"), 1, 3)))
				return
			}
			h, _, err := c.PML.Mprobe(0, 3, false)
			require.True(t, h == 0 && err == nil, "nothing has been sent")
			require.NoError(t, world.Barrier())
			h, probed, err := c.PML.Mprobe(pml.AnySource, pml.AnyTag, true)
			require.NoError(t, err)
			later := make([]byte, 5)
			_, err = mpi.Recv(world, later, 0, 3)
			require.NoError(t, err)
			c.World.Engine.Imrecv(h, &pml.Buffer{Data: make([]byte, size+1), Elem: 1})
			received, err := c.World.Engine.Wait(t.Context(), h)
			require.NoError(t, err)
			assert.Equal(t, "later", string(later))
			assert.Equal(t, []pml.Status{{Source: 0, Tag: 3, Count: size}, probed}, []pml.Status{received, received})
		})
	}
}

func TestADupThatIsStartedMeetsOneThatBlocks(t *testing.T) {
	mpitest.Run(t, 3, func(t *testing.T, world *mpi.Comm) {
		_, c := coreOf(world)
		if c.Rank > 0 {
			dup, err := world.Dup()
			require.NoError(t, err)
			assert.NoError(t, dup.Barrier())
			return
		}
		dup, h, finish := c.StartDup()
		_, err := c.World.Engine.Wait(t.Context(), h)
		require.NoError(t, finish(err))
		assert.NoError(t, dup.Barrier(t.Context()))
	})
}

func TestOnlyARoomyCollectiveTakesAShortBlock(t *testing.T) {
	mpitest.Run(t, 2, func(t *testing.T, world *mpi.Comm) {
		_, c := coreOf(world)
		trade := func(roomy bool) (string, error) {
			room := []byte("....")
			part := func(data []byte) []coll.Part { return []coll.Part{{Rank: 1 - c.Rank, Bytes: view.Bytes{Data: data}}} }
			err := c.Run(t.Context(), &comm.Collective{
				Shape:     comm.Shape{Kind: comm.Alltoall, Element: element.Bytes(), Root: pml.ProcNull},
				Irregular: &comm.Irregular{Recv: part(room), Send: part([]byte("ab")), Roomy: roomy},
			})
			return string(room), err
		}
		got, err := trade(true)
		if !c.World.Settings.Check {
			require.NoError(t, err)
			assert.Equal(t, "ab..", got)
			_, err = trade(false)
		}
		assert.Error(t, err)
	})
}
