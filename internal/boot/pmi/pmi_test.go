package pmi

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"math/bits"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// join connects a client to s, and returns where the result of Serve will appear.
func join(t *testing.T, s *Server, rank int) (*Client, <-chan *Failure) {
	t.Helper()
	near, far := net.Pipe()
	t.Cleanup(func() { far.Close() })
	served := make(chan *Failure, 1)
	go func() {
		served <- s.Serve(rank, far)
		far.Close()
	}()
	c, err := NewClient(near, rank, len(s.members))
	require.NoError(t, err)
	return c, served
}

func TestValuesOfAnyLengthReachEveryRank(t *testing.T) {
	hosts := []int{0, 0, 1, 1, 2}
	s := NewServer(hosts)
	var values [][]byte
	for _, n := range []int{0, 1, 477, 478, 20_000} {
		value := make([]byte, n)
		rand.Read(value)
		values = append(values, value)
	}
	var ranks sync.WaitGroup
	for rank := range hosts {
		c, served := join(t, s, rank)
		ranks.Go(func() {
			assert.Equal(t, hosts, c.Hosts())
			assert.NoError(t, c.Put(fmt.Sprint("address-", rank), values[rank]))
			assert.NoError(t, c.Barrier())
			var gets sync.WaitGroup
			for peer, want := range values {
				gets.Go(func() {
					got, err := c.Get(0, fmt.Sprint("address-", peer))
					assert.NoError(t, err)
					assert.True(t, bytes.Equal(want, got), "value of rank %d", peer)
				})
			}
			gets.Wait()
			assert.NoError(t, c.Barrier())
			assert.NoError(t, c.Finalize())
			assert.Nil(t, <-served)
			assert.Nil(t, s.Exited(rank))
		})
	}
	ranks.Wait()
}

func TestBadKeysAreNamed(t *testing.T) {
	c, _ := join(t, NewServer([]int{0}), 0)
	_, err := c.Get(0, "absent")
	assert.ErrorContains(t, err, "key absent")
	for _, key := range []string{"", "a b", "a=b", "a\nb", "a+1", strings.Repeat("k", 55)} {
		assert.ErrorContains(t, c.Put(key, nil), "want 1 to 54 letters")
	}
}

func TestAbortKeepsZeroAndNeverTurnsIntoIt(t *testing.T) {
	for asked, want := range map[int]int{0: 0, 7: 7, -1: 255, 256: 1} {
		c, served := join(t, NewServer([]int{0, 0}), 1)
		c.Abort(asked)
		assert.Equal(t, &Failure{1, want, fmt.Sprint("aborted the job with code ", asked), true}, <-served)
	}
}

func TestEarlyExitFailsOnlyAJobThatWaits(t *testing.T) {
	const want = "rank 1 exited before Init, while other ranks wait for it"
	s := NewServer([]int{0, 0})
	require.Nil(t, s.Exited(1))
	assert.EqualError(t, s.Handle(0, "cmd=barrier_in", io.Discard), want)

	s = NewServer([]int{0, 0})
	require.Nil(t, s.Handle(0, "cmd=barrier_in", io.Discard))
	assert.EqualError(t, s.Exited(1), want)
}

func TestExitWithoutFinalizeFails(t *testing.T) {
	s := NewServer([]int{0})
	join(t, s, 0)
	assert.ErrorContains(t, s.Exited(0), "rank 0 exited without closing")
}

func TestPublishedNamesCanBeLookedUpUntilWithdrawn(t *testing.T) {
	s := NewServer([]int{0})
	var replies strings.Builder
	for _, request := range []string{"publish_name port=p", "publish_name port=q", "lookup_name", "unpublish_name", "lookup_name"} {
		require.Nil(t, s.Handle(0, "cmd="+request+" service=s", &replies))
	}
	assert.Equal(t, `cmd=publish_result rc=0 info=ok
cmd=publish_result rc=1 msg=already_published
cmd=lookup_result rc=0 info=ok port=p
cmd=unpublish_result rc=0 info=ok
cmd=lookup_result rc=1 msg=service_not_found
`, replies.String())
}

func TestAnUnknownRequestEndsTheJobRatherThanHanging(t *testing.T) {
	assert.ErrorContains(t, NewServer([]int{0}).Handle(0, "mcmd=spawn", io.Discard), `not served: "mcmd=spawn"`)
}

func TestMappingsAreReadAsLaunchersWriteThem(t *testing.T) {
	for text, want := range map[string][]int{
		"(vector,(0,1,1))":         {0, 0, 0, 0, 0},
		"(vector,(0,2,1))":         {0, 1, 0, 1, 0},
		"(vector,(0,2,2),(2,1,1))": {0, 0, 1, 1, 2},
		"(vector,(0,0,1))":         nil,
		"(vector,(0,1))":           nil,
		"":                         nil,
	} {
		assert.Equal(t, want, parseMapping(text, 5), text)
	}
}

func TestEveryPlacementSurvivesItsMapping(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hosts := rapid.SliceOfN(rapid.IntRange(0, 3), 1, 30).Draw(t, "hosts")
		assert.Equal(t, hosts, parseMapping(formatMapping(hosts), len(hosts)))
	})
}

func TestTheHostsOfAnIrregularJobComeWithTheHandshake(t *testing.T) {
	var hosts []int
	for host := 0; len(hosts) < 10_000; host++ {
		hosts = append(hosts, slices.Repeat([]int{host}, 1+bits.OnesCount(uint(host))%2)...)
	}
	s := NewServer(hosts)
	c, _ := join(t, s, 0)
	assert.Equal(t, hosts, c.Hosts())

	var reply strings.Builder
	require.Nil(t, s.Handle(1, "cmd=get key="+mappingKey, &reply))
	assert.Less(t, reply.Len(), maxLine, "what MPICH's ranks are sent")
}
