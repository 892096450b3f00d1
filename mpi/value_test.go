package mpi_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
)

func roundTrip[T any](t *testing.T, c *mpi.Comm, v T) {
	t.Helper()
	sent := make(chan error)
	go func() { sent <- mpi.SendValue(c, v, 0, 4) }()
	got, status, err := mpi.RecvValue[T](c, mpi.AnySource, mpi.AnyTag)
	require.NoError(t, err)
	require.NoError(t, <-sent)
	require.Equal(t, v, got)
	require.Equal(t, 4, status.Tag)
}

func TestValuesArriveEqual(t *testing.T) {
	type tree struct {
		Name     string
		Children []*tree
		When     time.Time
	}
	mpitest.Run(t, 1, func(t *testing.T, c *mpi.Comm) {
		roundTrip(t, c, 42)
		roundTrip(t, c, struct{}{})
		roundTrip(t, c, struct{ hidden, fields int8 }{1, 2})
		roundTrip(t, c, "")
		roundTrip(t, c, string(patterned(large, 0)))
		roundTrip(t, c, map[string][][]float64{"a": {{1}, {2, 3}}})
		roundTrip(t, c, tree{Name: "root", Children: []*tree{{Name: "leaf"}}, When: time.Unix(5, 0).UTC()})
		roundTrip(t, c, (*tree)(nil))
		roundTrip[any](t, c, "boxed")
	})
}

func TestValueThatWouldLoseAPartIsRefused(t *testing.T) {
	type secretive struct {
		Name  string
		count int
	}
	mpitest.Run(t, 1, func(t *testing.T, c *mpi.Comm) {
		err := mpi.SendValue(c, []secretive{{"a", 1}}, 0, 0)
		require.ErrorIs(t, err, mpi.ErrInvalid)
		require.ErrorContains(t, err, "the field count of mpi_test.secretive is not exported")
		type event struct {
			time.Time
			Name string
		}
		require.ErrorContains(t, mpi.SendValue(c, event{}, 0, 0), "mpi_test.event embeds time.Time")
		require.ErrorContains(t, mpi.SendValue(c, struct{ *event }{}, 0, 0), "mpi_test.event embeds time.Time")
		require.ErrorContains(t, mpi.SendValue(c, struct{ C chan int }{}, 0, 0), "chan int means nothing to another rank")
	})
}

func TestValueOfAnotherShapeIsAMismatch(t *testing.T) {
	mpitest.Run(t, 1, func(t *testing.T, c *mpi.Comm) {
		require.NoError(t, mpi.WaitAll(mpi.Isend(c, []byte("junk"), 0, 1), mpi.Isend[int](c, nil, 0, 2)))
		require.NoError(t, mpi.SendValue(c, struct{ A, B string }{"a", "b"}, 0, 0))
		_, _, err := mpi.RecvValue[struct{ A, C string }](c, 0, 0)
		require.ErrorIs(t, err, mpi.ErrTypeMismatch)
		_, _, err = mpi.RecvValue[string](c, 0, 1)
		require.ErrorIs(t, err, mpi.ErrTypeMismatch)
		_, _, err = mpi.RecvValue[int](c, 0, 2)
		require.ErrorIs(t, err, mpi.ErrTypeMismatch)
	})
}
