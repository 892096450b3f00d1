package cci_test

import (
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/cci"
	"github.com/rankwire/rankwire/internal/platform"
)

func onBoth(t *testing.T, test func(*testing.T, opener)) {
	t.Run("tcp", func(t *testing.T) { test(t, cci.OpenTCP) })
	if !platform.Portable {
		t.Run("sock", func(t *testing.T) { test(t, cci.OpenSock) })
	}
}

func config(rank int32) btl.Config {
	return btl.Config{Self: btl.Name{Rank: rank}, Secret: func(uint64) []byte { return []byte("secret") }, Wake: func() {}}
}

// end is a module with one lane, which counts its events.
type end struct {
	module btl.Module
	lane   btl.Endpoint
	events int
	lost   bool
	into   []byte // gets a copy of each frame
}

func (e *end) Connected(_ btl.Name, ep btl.Endpoint) btl.Handler { e.lane = ep; return e }
func (e *end) Unreachable(btl.Name, error)                       {}
func (e *end) Frame(frame []byte) bool                           { copy(e.into, frame); e.events++; return false }
func (e *end) Done(btl.Op, error)                                { e.events++ }
func (e *end) Writable()                                         {}
func (e *end) Lost(error)                                        { e.lost = true }

type pair [2]end

func connect(t testing.TB, open opener, eagerLimits ...int) *pair {
	p := new(pair)
	for i := range p {
		var err error
		p[i].module, err = open(config(int32(i)), cci.Options{Include: []string{"lo"}, EagerLimit: eagerLimits[i]})
		require.NoError(t, err)
	}
	t.Cleanup(func() {
		var closing sync.WaitGroup
		for i := range p {
			closing.Go(func() { assert.NoError(t, p[i].module.Close()) })
		}
		closing.Wait()
	})
	require.NoError(t, p[0].module.Dial(btl.Name{Rank: 1}, p[1].module.Address()))
	require.Eventually(t, func() bool { p.poll(); return p[0].lane != nil && p[1].lane != nil }, 30*time.Second, time.Millisecond)
	return p
}

func (p *pair) poll() {
	for i := range p {
		p[i].module.Poll(&p[i])
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		for want, opt := range map[string]cci.Options{
			"eager limit, -1":              {EagerLimit: -1},
			"keepalive time, -1s":          {Keepalive: -time.Second},
			`"10.0.0.0/40"`:                {Exclude: []string{"10.0.0.0/40"}},
			"leaves no network interface;": {Include: []string{"lo"}, Exclude: []string{"lo"}},
		} {
			m, err := open(config(0), opt)
			assert.ErrorContains(t, err, want)
			assert.True(t, m == nil) //nolint:testifylint // Nil would pass a nil pointer in an interface
		}
	})
}

func TestMessageOfTheSmallerEagerLimitFitsAFrame(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		for want, limits := range map[int][]int{64 << 10: {0, 1 << 30}, 1: {1, 0}, 256 << 10: {1 << 20, 256 << 10}} {
			got := connect(t, open, limits...)[0].lane.Limits()
			assert.Equal(t, want, got.EagerLimit)
			assert.GreaterOrEqual(t, got.MaxPayload, max(want+64, btl.MinPayload))
		}
	})
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, open opener) {
		p := connect(t, open, 0, 0)
		memory, rdma := p[1].module.(btl.Memory), p[0].lane.(btl.RDMA)
		source, local, key := make([]byte, 200<<10), make([]byte, 200<<10), make([]byte, 0, btl.MaxKey)
		var failures int
		note := func(err error) {
			if err != nil {
				failures++
			}
		}
		await := func(e *end) {
			for want, start := e.events+1, time.Now(); e.events < want && time.Since(start) < 30*time.Second; runtime.Gosched() {
				p.poll()
			}
		}
		assert.Zero(t, testing.AllocsPerRun(200, func() {
			for i, size := range []int{8, 60 << 10} {
				_, err := p[i].lane.Reserve(size)
				note(err)
				p[i].lane.Commit(btl.Batch)
				await(&p[1-i])
			}
			region, key, err := memory.Register(source, key)
			note(err)
			note(rdma.Get(local, key, 0, 1))
			await(&p[0])
			note(rdma.Put(local, key, 0, 2))
			await(&p[0])
			memory.Deregister(region)
			p[0].module.Arm(btl.OnAny)
			p[0].module.Disarm()
		}))
		assert.Zero(t, failures)
		assert.Equal(t, 4*201, p[0].events+p[1].events)
	})
}
