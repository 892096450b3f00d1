package mpi_test

import (
	"fmt"
	"strings"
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

func TestValueMayBeChangedOnceIsendValueHasReturned(t *testing.T) {
	// The last is a rendezvous, whose data moves long after the call.
	lengths := []int{0, 1, 100, large}
	upToNine(t, func(t *testing.T, c *mpi.Comm) {
		next, previous := (c.Rank()+1)%c.Size(), (c.Rank()+c.Size()-1)%c.Size()
		var sends []mpi.Request
		for tag, n := range lengths {
			v := map[string][]byte{"data": patterned(n, c.Rank())}
			sends = append(sends, mpi.IsendValue(c, v, next, tag), mpi.IsendValue(c, strings.Repeat(fmt.Sprint(c.Rank()), n), next, tag),
				mpi.IsendValue(c, latLon{float64(n), float64(c.Rank())}, next, tag))
			clear(v["data"])
			clear(v)
		}
		require.NoError(t, c.Barrier())
		for tag := len(lengths) - 1; tag >= 0; tag-- {
			n := lengths[tag]
			v, status, err := mpi.RecvValue[map[string][]byte](c, previous, tag)
			require.NoError(t, err)
			require.Equal(t, mpi.Status{Source: previous, Tag: tag, Count: 1}, status)
			require.Equal(t, string(patterned(n, previous)), string(v["data"]))
			text, _, err := mpi.RecvValue[string](c, previous, tag)
			require.NoError(t, err)
			require.Equal(t, strings.Repeat(fmt.Sprint(previous), n), text)
			plain, _, err := mpi.RecvValue[latLon](c, previous, tag)
			require.NoError(t, err)
			require.Equal(t, latLon{float64(n), float64(previous)}, plain)
		}
		require.NoError(t, mpi.WaitAll(sends...))
	})
}

func TestIsendValueReportsBadArgumentsInItsRequest(t *testing.T) {
	type unregistered struct{ A int }
	mpitest.Run(t, 1, func(t *testing.T, c *mpi.Comm) {
		for want, r := range map[string]mpi.Request{
			"the rank is 1":       mpi.IsendValue(c, "", 1, 0),
			"the tag is -1":       mpi.IsendValue(c, 1, 0, -1),
			"means nothing":       mpi.IsendValue(c, func() {}, 0, 0),
			"type not registered": mpi.IsendValue[any](c, unregistered{}, 0, 0),
		} {
			_, err := r.Wait()
			require.ErrorIs(t, err, mpi.ErrInvalid)
			require.ErrorContains(t, err, "mpi.IsendValue on rank 0")
			require.ErrorContains(t, err, want)
		}
		require.NoError(t, mpi.WaitAll(mpi.IsendValue(c, "nobody", mpi.ProcNull, 0)))
		_, found, err := mpi.Iprobe[byte](c, mpi.AnySource, mpi.AnyTag)
		require.NoError(t, err)
		require.False(t, found)
	})
}

// gatherThrice has later rounds use the decoders that the first has left.
func gatherThrice[T any](t *testing.T, c *mpi.Comm, of func(rank int) T) {
	for range 3 {
		all, err := mpi.AllgatherValues(c, of(c.Rank()))
		require.NoError(t, err)
		require.Equal(t, []T{of(0), of(1), of(2)}, all)
	}
}

func TestProcessesThatNumberAndNameTheirTypesDifferentlyExchangeValues(t *testing.T) {
	type mine struct{ Items [][]int }
	type theirs struct{ Items [][]int }
	mpitest.RunProcs(t, 3, func(t *testing.T, c *mpi.Comm) {
		if c.Rank() == 1 {
			roundTrip(t, c.Self(), map[int][]string{1: {"takes the first numbers"}})
		}
		if c.Rank() == 2 {
			gatherThrice(t, c, func(rank int) theirs { return theirs{[][]int{{rank}}} })
		} else {
			gatherThrice(t, c, func(rank int) mine { return mine{[][]int{{rank}}} })
		}
	})
}
