package self_test

import (
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/btltest"
	"github.com/rankwire/rankwire/btl/self"
)

func TestConformance(t *testing.T) {
	for name, hub := range map[string]*self.Hub{
		"defaults":    {},
		"tiny limits": self.NewHub(btl.Limits{MaxPayload: 1, EagerLimit: 64, MaxRDMA: 1000}, 1),
		"no RDMA":     self.NewHub(btl.Limits{MaxPayload: 4096, EagerLimit: 4096}, 0),
	} {
		t.Run(name, func(t *testing.T) {
			btltest.RunInProcess(t, func(_ *testing.T, cfg btl.Config) btl.Module { return hub.Open(cfg) })
		})
	}
}

// rank is a module with a sink that only counts.
type rank struct {
	btl.Module
	name               btl.Name
	eps                []btl.Endpoint
	bytes, dones, lost int
	unreachable        []error
}

func open(hub *self.Hub, n int) *rank {
	name := btl.Name{Job: 1, Rank: int32(n)}
	secret := []byte("secret")
	return &rank{name: name, Module: hub.Open(btl.Config{Self: name, Secret: func(uint64) []byte { return secret }, Wake: func() {}})}
}

func (r *rank) Connected(_ btl.Name, ep btl.Endpoint) btl.Handler {
	r.eps = append(r.eps, ep)
	return r
}
func (r *rank) Unreachable(_ btl.Name, err error) { r.unreachable = append(r.unreachable, err) }
func (r *rank) Frame(frame []byte) bool           { r.bytes += len(frame); return false }
func (r *rank) Done(btl.Op, error)                { r.dones++ }
func (r *rank) Writable()                         {}
func (r *rank) Lost(error)                        { r.lost++ }

func (r *rank) dial(t testing.TB, peer *rank) btl.Endpoint {
	require.NoError(t, r.Dial(peer.name, peer.Address()))
	r.Poll(r)
	peer.Poll(peer)
	return r.eps[len(r.eps)-1]
}

func send(t testing.TB, ep btl.Endpoint, n int) {
	if _, err := ep.Reserve(n); err != nil {
		t.Fatal(err)
	}
	ep.Commit(0)
}

func TestOwnNameGivesOneEndpointThatLoopsBack(t *testing.T) {
	r := open(new(self.Hub), 0)
	r.dial(t, r)
	ep := r.dial(t, r)
	assert.Len(t, r.eps, 1)
	assert.Equal(t, "self", r.Name())

	send(t, ep, 5)
	assert.True(t, r.Poll(r))
	assert.False(t, r.Poll(r))
	assert.Equal(t, 5, r.bytes)

	send(t, ep, 7)
	require.NoError(t, r.Close())
	assert.Equal(t, 12, r.bytes, "Close delivers committed frames")
	assert.Equal(t, 1, r.lost)
}

func TestAnotherHubIsUnreachableAtOnce(t *testing.T) {
	r, stranger := open(new(self.Hub), 0), open(new(self.Hub), 1)
	assert.ErrorIs(t, r.Dial(stranger.name, stranger.Address()), btl.ErrUnreachable)
	assert.ErrorIs(t, r.Dial(stranger.name, nil), btl.ErrUnreachable)
	assert.False(t, r.Poll(r))
}

func TestRepeatedDialOfClosedPeerFailsOnce(t *testing.T) {
	hub := new(self.Hub)
	r, gone := open(hub, 0), open(hub, 1)
	require.NoError(t, gone.Close())
	require.NoError(t, r.Dial(gone.name, gone.Address()))
	require.NoError(t, r.Dial(gone.name, gone.Address()))
	r.Poll(r)
	require.Len(t, r.unreachable, 1)
	assert.ErrorContains(t, r.unreachable[0], "rank 1 of job 0000000000000001 is not open")
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	hub := new(self.Hub)
	a, b := open(hub, 0), open(hub, 1)
	ep := a.dial(t, b)
	buf, key := make([]byte, 100), make([]byte, 0, btl.MaxKey)
	round := func() {
		send(t, ep, 1000)
		region, key, _ := b.Module.(btl.Memory).Register(buf, key)
		_ = ep.(btl.RDMA).Get(buf, key, 0, 1)
		b.Module.(btl.Memory).Deregister(region)
		a.Poll(a)
		b.Poll(b)
	}
	round()
	assert.Zero(t, testing.AllocsPerRun(100, round))
	assert.Equal(t, 102, a.dones)
}

func TestAllPairsOf96RanksStaySmall(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	hub, ranks := new(self.Hub), make([]*rank, 96)
	for i := range ranks {
		ranks[i] = open(hub, i)
		for _, peer := range ranks[:i+1] {
			ranks[i].dial(t, peer)
		}
	}
	for _, r := range ranks {
		for _, ep := range r.eps {
			send(t, ep, 64)
		}
	}
	for _, r := range ranks {
		r.Poll(r)
		assert.Equal(t, 64*len(ranks), r.bytes)
	}
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(16<<20))
}

func TestPutNeverOutlastsTheRegion(t *testing.T) {
	for want, release := range map[error]func(*rank, btl.Region){
		btl.ErrBounds: func(r *rank, region btl.Region) { r.Module.(btl.Memory).Deregister(region) },
		btl.ErrClosed: func(r *rank, _ btl.Region) { assert.NoError(t, r.Close()) },
	} {
		for range 100 {
			hub := new(self.Hub)
			a, b := open(hub, 0), open(hub, 1)
			rdma, src, target := a.dial(t, b).(btl.RDMA), make([]byte, 4096), make([]byte, 4096)
			region, key, err := b.Module.(btl.Memory).Register(target, nil)
			require.NoError(t, err)
			var owner sync.WaitGroup
			owner.Go(func() {
				release(b, region)
				target[0] = 1
			})
			accepted := -1
			for ; err == nil; accepted++ {
				err = rdma.Put(src, key, 0, 0)
				a.Poll(a)
				runtime.Gosched()
			}
			owner.Wait()
			require.ErrorIs(t, err, want)
			require.Equal(t, accepted, a.dones)
			require.Equal(t, byte(1), target[0])
		}
	}
}

func BenchmarkIdlePoll(b *testing.B) {
	r := open(new(self.Hub), 0)
	for b.Loop() {
		r.Poll(r)
	}
}

func BenchmarkFrameToSelf(b *testing.B) {
	r := open(new(self.Hub), 0)
	ep := r.dial(b, r)
	for b.Loop() {
		send(b, ep, 32)
		r.Poll(r)
	}
}
