package cci_test

import (
	"math"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/cci"
)

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// growRuntime has the runtime make the records of many goroutines, which it never frees.
func growRuntime() {
	var all sync.WaitGroup
	release := make(chan struct{})
	for range 1000 {
		all.Go(func() { <-release })
	}
	close(release)
	all.Wait()
}

func (p *pair) until(t *testing.T, cond func() bool) {
	t.Helper()
	for start := time.Now(); !cond(); runtime.Gosched() {
		if p.poll(); time.Since(start) > 30*time.Second {
			t.Fatal("the condition never held")
		}
	}
}

// awaitHeap does some work, and polls until the heap is back to within slack of what it was.
func awaitHeap(t *testing.T, poll, work func(), slack int) {
	t.Helper()
	before := liveHeap()
	work()
	for start := time.Now(); ; <-time.After(20 * time.Millisecond) {
		for range 100 {
			poll()
		}
		grown := liveHeap() - before
		if grown <= slack {
			return
		}
		require.Less(t, time.Since(start), 20*time.Second, "%d bytes are still held", grown)
	}
}

func TestMemoryOfABurstIsGivenBack(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		p := connect(t, func(cfg btl.Config, opt cci.Options) (btl.Module, error) {
			opt.Keepalive = 10 * time.Second
			return open(cfg, opt)
		}, 0, 0)
		memory, source, local := p[1].module.(btl.Memory), make([]byte, 2000), make([]byte, 2000)
		awaitHeap(t, p.poll, func() {
			regions := make([]btl.Region, 20_000)
			for i := range regions {
				var key []byte
				regions[i], key, _ = memory.Register(source, nil)
				require.NoError(t, p[0].lane.(btl.RDMA).Get(local, key, 0, 1))
			}
			frames := 0
			p.until(t, func() bool {
				for ; frames < 200; frames++ {
					if _, err := p[0].lane.Reserve(60 << 10); err != nil {
						break
					}
					p[0].lane.Commit(btl.Batch)
				}
				return p[0].events == len(regions) && p[1].events == 200
			})
			for _, region := range regions {
				memory.Deregister(region)
			}
		}, 200<<10) // less than one large block
	})
}

// crowd is a module's sink for many peers, of which it only counts the open lanes.
type crowd struct {
	end
	open int
}

func (c *crowd) Connected(btl.Name, btl.Endpoint) btl.Handler { c.open++; return c }
func (c *crowd) Lost(error)                                   { c.open-- }

func TestServerKeepsNothingForPeersThatHaveGone(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		options := cci.Options{Include: []string{"127.0.0.1"}}
		module, err := open(config(0), options)
		require.NoError(t, err)
		defer module.Close()
		server := new(crowd)
		_, key, _ := module.(btl.Memory).Register(make([]byte, 8), nil) // as a window that outlives them
		until := func(clients []end, cond func(*end) bool) {
			require.Eventually(t, func() bool {
				done := true
				for i := range clients {
					module.Poll(server)
					clients[i].module.Poll(&clients[i])
					done = done && cond(&clients[i])
				}
				return done
			}, 30*time.Second, 100*time.Microsecond)
		}
		visit := func(job uint64, n int) {
			clients := make([]end, n)
			for i := range clients {
				cfg := config(int32(i))
				cfg.Self.Job = job
				clients[i].module, err = open(cfg, options)
				require.NoError(t, err)
				require.NoError(t, clients[i].module.Dial(btl.Name{}, module.Address()))
			}
			until(clients, func(e *end) bool { return e.lane != nil })
			for i := range clients {
				require.NoError(t, clients[i].lane.(btl.RDMA).Get(make([]byte, 8), key, 0, 1))
			}
			until(clients, func(e *end) bool { return e.events == 1 })
			for i := range clients {
				clients[i].lane.Close()
			}
			until(clients, func(*end) bool { return server.open == 0 })
			for i := range clients {
				require.NoError(t, clients[i].module.Close())
			}
		}
		growRuntime()
		// Pools fill up to their bounds in rounds that vary with timing. A leak grows in every round.
		job, grown := uint64(0), math.MaxInt
		for round := 0; round < 12 && grown > 24<<10; round++ {
			before := liveHeap()
			for range 4 {
				job++
				visit(job, 100)
			}
			grown = liveHeap() - before
		}
		require.LessOrEqual(t, grown, 24<<10, "bytes that 400 more peers left behind")
	})
}
