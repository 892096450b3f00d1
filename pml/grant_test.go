package pml

import (
	"testing"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/stretchr/testify/assert"
)

// recorder is a lane of a host that keeps the frames which it is given.
type recorder struct {
	drainEndpoint
	frames [][]byte
}

func (*recorder) Limits() btl.Limits {
	return btl.Limits{MaxPayload: 4096, EagerLimit: 64, MaxEager: 256, CPUCopy: true, Latency: time.Millisecond}
}

func (r *recorder) Reserve(n int) ([]byte, error) {
	r.frames = append(r.frames, make([]byte, n))
	return r.frames[len(r.frames)-1], nil
}

func TestGrantMakesMessagesOfItsSizeEagerUntilTheNextProbe(t *testing.T) {
	e, lane := newEngine(Config{Need: func(btl.Name) {}, Now: func() time.Duration { return 0 }}), new(recorder)
	e.AddModule(drain{})
	c := e.NewComm(0, 0, []btl.Name{{}, {Rank: 1}})
	e.progress.modules[0].Connected(btl.Name{Rank: 1}, lane).Frame(controlFrame(control{kind: kindHello, flag: wireVersion, length: 1 << 20}))
	p := c.peer(1)
	last := func() []byte { return lane.frames[len(lane.frames)-1] }
	send := func(size int) kind {
		c.Isend(&Buffer{Data: make([]byte, size), Elem: 1}, 1, 0, false)
		return kind(last()[0])
	}

	p.grant(&tuner{current: Shared, samples: 14, period: 16}, 200)
	p.grant(&tuner{current: Fragments, samples: 14, period: 16}, 300)
	assert.Len(t, lane.frames, 1, "RDMA needs its handshake, and so does a message out of reach")

	tune := &tuner{current: Fragments, samples: 14, period: 16}
	p.grant(tune, 200)
	assert.Equal(t, tuner{current: candidates[0], samples: 16}, *tune)
	p.handle(last()) // as if the peer had said the same
	assert.Equal(t, kindRTS, send(100))
	for range 2 * maxSample {
		assert.Equal(t, kindLong, send(150))
	}
	assert.Equal(t, kindRTS, send(150))
}
