package pml

import (
	"testing"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/stretchr/testify/require"
)

// batcher is a module and an endpoint that hold back all that they may.
type batcher struct {
	drain
	held int
}

func (b *batcher) Poll(btl.Sink) bool { b.held = 0; return false }

type batcherEndpoint struct {
	drainEndpoint
	*batcher
}

func (ep batcherEndpoint) Commit(flags btl.Flags) {
	if ep.held++; flags&btl.Batch == 0 {
		ep.held = 0
	}
}

func TestSendThatHasBeenWaitedForIsNotHeldBack(t *testing.T) {
	ways := map[string]func(*Engine, Handle) error{
		"Wait":    func(e *Engine, h Handle) error { _, err := e.Wait(t.Context(), h); return err },
		"WaitAll": func(e *Engine, h Handle) error { _, err := e.WaitAll(t.Context(), []Handle{h}); return err },
		"WaitAny": func(e *Engine, h Handle) error { _, _, err := e.WaitAny(t.Context(), []Handle{h}); return err },
		"Test":    func(e *Engine, h Handle) error { _, _, err := e.Test(t.Context(), h); return err },
	}
	for name, wait := range ways {
		e, module := newEngine(Config{Need: func(btl.Name) {}, Credit: 4096, Now: func() time.Duration { return 0 }}), new(batcher)
		e.AddModule(module)
		c := e.NewComm(0, 0, []btl.Name{{}, {Rank: 1}})
		e.progress.modules[0].Connected(btl.Name{Rank: 1}, batcherEndpoint{batcher: module}).Frame(hello(wireVersion))
		for range 2 { // the first takes the general path
			h := c.Isend(&Buffer{Data: []byte{1}, Elem: 1}, 1, 0, false)
			require.Equal(t, 1, module.held, name)
			require.NoError(t, wait(e, h), name)
			require.Zero(t, module.held, name)
		}
	}
}
