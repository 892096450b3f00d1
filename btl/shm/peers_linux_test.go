//go:build !portable

package shm

import (
	"bytes"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/segment"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func testConfig(self btl.Name, woken chan struct{}) btl.Config {
	return btl.Config{Self: self, Secret: func(uint64) []byte { return []byte("shared") }, Wake: func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	}}
}

// local is a module in this process, with one peer at a time.
type local struct {
	*module
	tb    testing.TB
	woken chan struct{}
	ep    *endpoint
	ended []error // operations
}

func openLocal(tb testing.TB, self btl.Name) *local {
	woken := make(chan struct{}, 1)
	m, err := Open(testConfig(self, woken), Options{})
	require.NoError(tb, err)
	return &local{module: m.(*module), tb: tb, woken: woken}
}

func (l *local) Connected(_ btl.Name, ep btl.Endpoint) btl.Handler { l.ep = ep.(*endpoint); return l }
func (l *local) Unreachable(_ btl.Name, err error)                 { l.tb.Error(err) }
func (l *local) Frame([]byte) bool                                 { return false }
func (l *local) Done(_ btl.Op, err error)                          { l.ended = append(l.ended, err) }
func (l *local) Writable()                                         {}
func (l *local) Lost(error)                                        { l.ep = nil }

func (l *local) until(cond func() bool) {
	for !cond() {
		if l.Poll(l) {
			continue
		}
		select {
		case <-l.woken:
		case <-time.After(time.Minute):
			panic("the module has nothing to do")
		}
	}
}

func (l *local) connect(to *local) {
	require.NoError(l.tb, l.Dial(to.cfg.Self, to.Address()))
	l.until(func() bool { return l.ep != nil })
	to.until(func() bool { return to.ep != nil })
}

// get returns the outcome of one operation.
func (l *local) get(dst, key []byte, offset int) error {
	l.ended = nil
	if err := l.ep.Get(dst, key, offset, 0); err != nil {
		return err
	}
	l.until(func() bool { return len(l.ended) > 0 })
	return l.ended[0]
}

// offer returns the key of a new lasting segment.
func (l *local) offer(size int) (segment.Segment, []byte) {
	s, _, err := segment.New(size)
	require.NoError(l.tb, err)
	require.NoError(l.tb, l.Keep(btl.Segment(s)))
	_, key, err := l.Register(s.Data, nil)
	require.NoError(l.tb, err)
	return s, key
}

func TestAModuleKeepsNothingForPeersThatAreGone(t *testing.T) {
	server := openLocal(t, btl.Name{})
	defer server.Close()
	var job uint64
	serve := func(jobs int) (heap int64, held [3]int) {
		for range jobs {
			job++
			guest := openLocal(t, btl.Name{Job: job})
			if job%2 == 0 {
				guest.connect(server)
			} else {
				server.connect(guest)
			}
			s, key := guest.offer(4096)
			if server.ep.limits.MaxRDMA > 0 {
				require.NoError(t, server.get(make([]byte, 8), key, 0))
			}
			if job%3 == 0 {
				server.ep.Close()
			}
			require.NoError(t, guest.Close())
			require.NoError(t, segment.Release(s))
			server.until(func() bool { return server.ep == nil })
		}
		files, err := os.ReadDir("/proc/self/fd")
		require.NoError(t, err)
		maps, err := os.ReadFile("/proc/self/maps")
		require.NoError(t, err)
		held = [3]int{len(files), bytes.Count(maps, []byte("memfd:")), len(server.connector.sockets) + len(server.connector.stalled)}
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // which empties the pools
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc), held
	}
	const jobs = 2000
	heapBefore, before := serve(200)
	heap, after := serve(jobs)
	assert.Equal(t, before, after, "descriptors, mappings and handshakes")
	assert.Less(t, heap-heapBefore, int64(16*jobs), "bytes of heap")
}
