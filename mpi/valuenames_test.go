package mpi_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
)

type (
	latLon struct{ Lat, Lon float64 }
	lonLat struct{ Lon, Lat float64 }
	place  struct{ Lat, Lon float64 }

	visit[P any] struct {
		Day   int32
		Stops [2]P
	}
)

// resend sends v to its own rank, which receives it as an R.
func resend[R, S any](t *testing.T, c *mpi.Comm, v S) (R, error) {
	sent := mpi.IsendValue(c, v, 0, 0)
	got, _, err := mpi.RecvValue[R](c, 0, 0)
	require.NoError(t, mpi.WaitAll(sent))
	return got, err
}

func TestValueWithOtherFieldNamesIsAMismatch(t *testing.T) {
	mpitest.Run(t, 1, func(t *testing.T, c *mpi.Comm) {
		require.NoError(t, mpi.SendValue(c, latLon{1, 2}, 0, 0))
		for i, err := range []error{
			errOf3(mpi.RecvValue[lonLat](c, 0, 0)),
			errOf(resend[[3]lonLat](t, c, [3]latLon{})),
			errOf(resend[[large / 16]lonLat](t, c, [large / 16]latLon{})),
			errOf(resend[visit[lonLat]](t, c, visit[latLon]{})),
			errOf(resend[struct{ B, G, R uint8 }](t, c, struct{ R, G, B uint8 }{})),
			errOf(resend[struct{ _, A int }](t, c, struct{ A, _ int }{})),
			errOf(resend[struct{ Lat, Lon int64 }](t, c, latLon{})),
		} {
			assert.ErrorIs(t, err, mpi.ErrTypeMismatch, "case %d", i)
			assert.ErrorContains(t, err, "field names", "case %d", i)
		}
		assert.ErrorIs(t, errOf(resend[[]lonLat](t, c, []latLon{{1, 2}})), mpi.ErrTypeMismatch)

		got, err := resend[visit[place]](t, c, visit[latLon]{7, [2]latLon{{1, 2}, {3, 4}}})
		require.NoError(t, err)
		assert.Equal(t, visit[place]{7, [2]place{{1, 2}, {3, 4}}}, got, "the name of a type does not count")
	})
}

// pairWithSlice passes v to Recv, and want from Send to RecvValue.
func pairWithSlice[V, E any](t *testing.T, c *mpi.Comm, v V, want []E) {
	t.Helper()
	require.NoError(t, mpi.SendValue(c, v, 0, 0))
	status, err := mpi.Probe[E](c, 0, 0)
	require.NoError(t, err)
	slice := make([]E, status.Count)
	require.NoError(t, errOf(mpi.Recv(c, slice, 0, 0)))
	assert.Equal(t, want, slice)

	require.NoError(t, mpi.Send(c, want, 0, 0))
	got, _, err := mpi.RecvValue[V](c, 0, 0)
	require.NoError(t, err)
	assert.Equal(t, v, got)
}

func TestValueWithoutPointersMatchesASliceByShape(t *testing.T) {
	mpitest.Run(t, 1, func(t *testing.T, c *mpi.Comm) {
		pairWithSlice(t, c, latLon{1, 2}, []lonLat{{1, 2}})
		pairWithSlice(t, c, latLon{1, 2}, []float64{1, 2})
		pairWithSlice(t, c, latLon{}, make([]byte, 16))
		pairWithSlice(t, c, visit[latLon]{Day: 3}, []visit[lonLat]{{Day: 3}})
		pairWithSlice(t, c, struct{ A, B uint8 }{1, 1}, []uint16{257})

		require.NoError(t, mpi.SendValue(c, latLon{}, 0, 0))
		assert.ErrorIs(t, errOf(mpi.Recv(c, make([]int64, 2), 0, 0)), mpi.ErrTypeMismatch)
		require.NoError(t, mpi.Send(c, []visit[[2]int64]{{}}, 0, 0))
		assert.ErrorIs(t, errOf3(mpi.RecvValue[visit[latLon]](c, 0, 0)), mpi.ErrTypeMismatch)
	})
}

// valueCollectives gives calls in each of which rank 0 receives from the last rank.
func valueCollectives[T any](v T) []func(*mpi.Comm) error {
	first := mpi.OpOf(func(a, _ T) T { return a })
	return []func(*mpi.Comm) error{
		func(c *mpi.Comm) error { return errOf(mpi.BcastValue(c, v, c.Size()-1)) },
		func(c *mpi.Comm) error { return errOf(mpi.GatherValues(c, v, 0)) },
		func(c *mpi.Comm) error { return errOf(mpi.AllgatherValues(c, v)) },
		func(c *mpi.Comm) error { return errOf(mpi.ScatterValues(c, make([]T, c.Size()), c.Size()-1)) },
		func(c *mpi.Comm) error { return errOf(mpi.AlltoallValues(c, make([]T, c.Size()))) },
		func(c *mpi.Comm) error { return errOf(mpi.AllreduceValue(c, v, first)) },
	}
}

func TestValueCollectivesCompareFieldNames(t *testing.T) {
	upToNine(t, func(t *testing.T, world *mpi.Comm) {
		same, swapped := valueCollectives(latLon{}), valueCollectives(latLon{})
		if world.Rank() == 0 {
			same, swapped = valueCollectives(place{}), valueCollectives(lonLat{})
		}
		for i := range same {
			require.NoError(t, same[i](world), "call %d", i)
			if world.Size() == 1 {
				continue
			}
			c, err := world.Dup()
			require.NoError(t, err)
			require.NoError(t, world.Barrier())
			err = swapped[i](c)
			if world.Rank() == 0 {
				assert.Error(t, err, "call %d", i)
			}
			mismatches := 0
			if errors.Is(err, mpi.ErrTypeMismatch) {
				mismatches++
			}
			mismatches, err = mpi.AllreduceValue(world, mismatches, mpi.Sum)
			require.NoError(t, err)
			assert.Positive(t, mismatches, "call %d", i)
			require.NoError(t, c.Close())
		}
	})
}

func TestValueCollectiveMatchesThatOfASliceByShape(t *testing.T) {
	type rgb struct{ R, G, B uint8 }
	add := mpi.OpOf(func(a, b rgb) rgb { return rgb{a.R + b.R, a.G + b.G, a.B + b.B} })
	pair(t, func(t *testing.T, c *mpi.Comm) {
		require.NoError(t, errOf(mpi.BcastValue(c, latLon{1, 2}, 0)))
		all, err := mpi.AllgatherValues(c, visit[latLon]{Day: 1})
		require.NoError(t, err)
		assert.Equal(t, []visit[latLon]{{Day: 1}, {Day: 2}}, all)
		sum, err := mpi.AllreduceValue(c, rgb{1, 2, 3}, add)
		require.NoError(t, err)
		assert.Equal(t, rgb{2, 3, 4}, sum)
		assert.ErrorIs(t, errOf(mpi.BcastValue(c, latLon{}, 1)), mpi.ErrTypeMismatch)
	}, func(t *testing.T, c *mpi.Comm) {
		numbers, colour := make([]float64, 2), []rgb{{1, 1, 1}}
		require.NoError(t, mpi.Bcast(c, numbers, 0))
		assert.Equal(t, []float64{1, 2}, numbers)
		require.NoError(t, mpi.Allgather(c, make([]visit[lonLat], 2), []visit[lonLat]{{Day: 2}}))
		require.NoError(t, mpi.Allreduce(c, colour, colour, add))
		_ = mpi.Bcast(c, make([]int64, 2), 1) // the root may end before it is revoked
	})
}
