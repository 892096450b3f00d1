package pml_test

import (
	"context"
	"math/rand/v2"
	"testing"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/pml"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func plainWorld(n int, net network, cfg pml.Config) *world {
	net.capacity, net.lanes = 1<<20, []btl.Limits{{MaxPayload: 8192, EagerLimit: 8192, MaxRDMA: 1 << 20}}
	return newWorld(rand.New(rand.NewPCG(1, 0)), n, net, cfg)
}

// All ranks connect to rank 0, which leaves it nothing to lend. Then they take turns to send to it.
func TestCreditMovesFromQuietPeersToTheOneThatTalks(t *testing.T) {
	const n, credit, size, messages = 20, 10_000, 1000, 400
	w, ctx := plainWorld(n, network{}, pml.Config{Credit: credit, Loans: (n - 1) * credit}), context.Background()
	buf, unreceived := bytesBuffer(make([]byte, size)...), make([]int, n)
	require.NoError(t, w.run(func(r *rank) {
		c := r.engine.NewComm(0, r.id, w.names)
		for from := 1; r.id == 0 && from < n; from++ {
			_, err := c.Recv(ctx, buf, from, 0)
			assert.NoError(t, err)
		}
		for from := 1; r.id == 0 && from < n; from++ {
			assert.NoError(t, c.Send(ctx, buf, from, 0, false))
			for range messages {
				for r.quiet = 0; r.quiet < 2; { // a slow receiver
					r.engine.PollOnce()
				}
				_, err := c.Recv(ctx, buf, from, 0)
				assert.NoError(t, err)
				unreceived[from]--
			}
		}
		if r.id == 0 {
			return
		}
		_, err := c.Sendrecv(ctx, buf, 0, 0, buf, 0, 0)
		assert.NoError(t, err)
		most := 0
		for range messages {
			assert.NoError(t, c.Send(ctx, buf, 0, 0, false))
			unreceived[r.id]++
			most = max(most, unreceived[r.id])
		}
		assert.Greater(t, most*size, 3*credit, "rank %d", r.id)
		assert.LessOrEqual(t, most*size, credit+(n-1)*credit/2, "rank %d", r.id)
	}, 1e8))
}

type rdmaErrors struct {
	observer
	count *int
}

func (o rdmaErrors) Ended(op pml.Operation) { *o.count += op.RDMAErrors }

func TestEachRDMAErrorIsReported(t *testing.T) {
	reported := 0
	w := plainWorld(2, network{flaky: 40}, pml.Config{Method: pml.Shared, Observe: func() pml.Call { return rdmaErrors{count: &reported} }})
	require.NoError(t, w.run(func(r *rank) {
		c := r.engine.NewComm(0, r.id, w.names)
		for range 50 {
			_, err := c.Sendrecv(context.Background(), bytesBuffer(make([]byte, 9000)...), 1-r.id, 0, bytesBuffer(make([]byte, 9000)...), 1-r.id, 0)
			assert.NoError(t, err)
		}
	}, 1e8))
	assert.Positive(t, reported)
	assert.Equal(t, w.faults, reported)
}
