package wireup

import (
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rankwire/rankwire/internal/boot/pmi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// countingConn counts a client's writes, each of which is a round trip, and the gets in them.
type countingConn struct {
	net.Conn
	trips, gets atomic.Int64
}

func (c *countingConn) Write(b []byte) (int, error) {
	c.trips.Add(1)
	c.gets.Add(int64(strings.Count(string(b), "cmd=get ")))
	return c.Conn.Write(b)
}

func TestOnlyARankThatWantsManyModexesFetchesThemInBatches(t *testing.T) {
	const size, dead = 250, 200
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	own, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	defer own.Close()
	served, err := listener.Accept()
	require.NoError(t, err)
	defer served.Close()
	go func() { _ = pmi.NewServer(make([]int, size)).Serve(0, served) }() // a failure shows in the replies
	conn := &countingConn{Conn: own}
	launcher, err := pmi.NewClient(conn, 0, size)
	require.NoError(t, err)
	for rank := range int32(size) {
		if rank != dead {
			require.NoError(t, launcher.Put(rankKey("modex", rank), []byte{byte(rank)}))
		}
	}
	conn.trips.Store(0)
	conn.gets.Store(0)

	var d directory
	for rank := range int32(size) {
		if rank == manyPeers {
			assert.EqualValues(t, manyPeers, conn.gets.Load())
		}
		d.prefetch(launcher, []int32{rank})
		if got, err := launcher.Get(int(rank), rankKey("modex", rank)); rank == dead {
			require.ErrorContains(t, err, "key_not_found")
		} else {
			require.NoError(t, err)
			require.Equal(t, []byte{byte(rank)}, got)
		}
	}
	assert.LessOrEqual(t, conn.trips.Load(), int64(manyPeers+size/readAheadBlock+2))
	assert.EqualValues(t, size+1, conn.gets.Load())
}
