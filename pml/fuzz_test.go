package pml

import (
	"slices"
	"testing"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/stretchr/testify/require"
)

// drain is a module and an endpoint that take every frame, and send none.
type drain struct{ btl.Module }

func (drain) Name() string       { return "drain" }
func (drain) Poll(btl.Sink) bool { return false }
func (drain) Close() error       { return nil }

type drainEndpoint struct{}

func (drainEndpoint) Limits() btl.Limits {
	return btl.Limits{MaxPayload: btl.MinPayload, EagerLimit: 64, Latency: time.Millisecond}
}
func (drainEndpoint) Reserve(n int) ([]byte, error) { return make([]byte, n), nil }
func (drainEndpoint) Commit(btl.Flags)              {}
func (drainEndpoint) Close()                        {}

// listening returns an engine that is connected to rank 1, and that lane.
func listening() (*Comm, btl.Handler) {
	e := newEngine(Config{Need: func(btl.Name) {}, Credit: 4096, Now: func() time.Duration { return 0 }})
	e.AddModule(drain{})
	return e.NewComm(0, 0, []btl.Name{{}, {Rank: 1}}), e.progress.modules[0].Connected(btl.Name{Rank: 1}, drainEndpoint{})
}

func controlFrame(c control) []byte {
	frame := make([]byte, controlSize)
	frame[0] = byte(c.kind)
	c.put(frame)
	return frame
}

func hello(version uint16) []byte {
	return controlFrame(control{kind: kindHello, flag: version, length: 4096})
}

func TestAnotherWireVersionIsRefusedByName(t *testing.T) {
	c, lane := listening()
	lane.Frame(hello(wireVersion + 1))
	_, err := c.Recv(t.Context(), &Buffer{}, 1, 0)
	require.ErrorIs(t, err, ErrPeerLost)
	require.ErrorContains(t, err, "it speaks message protocol 3 and this rank 2")
}

// Whatever three frames a peer sends, no memory outside a buffer changes, and every request ends.
func FuzzFrames(f *testing.F) {
	rts := controlFrame(control{kind: kindRTS, receiver: 1, offset: 100, length: 7})
	for k := kindHello; k <= kindGrant; k++ {
		f.Add(rts, controlFrame(control{kind: k, sender: generation, receiver: generation | 1, length: 8}), []byte{byte(k)})
		f.Add(controlFrame(control{kind: k, receiver: 1}), controlFrame(control{kind: kindData, sender: generation | 1}), rts)
	}
	f.Fuzz(func(t *testing.T, first, second, third []byte) {
		c, lane := listening()
		lane.Frame(hello(wireVersion))
		memory := make([]byte, 300)
		handles := []Handle{
			c.Isend(&Buffer{Data: memory[:100]}, 1, 0, false),
			c.Irecv(&Buffer{Data: memory[100:200], Elem: 4}, AnySource, AnyTag),
			c.Start(&Schedule{Elem: 8, Steps: []Step{{Action: RecvAfter, Peer: 1, Dst: make([]byte, 128), A: make([]byte, 128)}},
				Combine: func(dst, _, _ []byte) { require.Zero(t, len(dst)%8) }}),
		}
		for i, frame := range [][]byte{first, second, third} {
			if frame = slices.Clone(frame); len(frame) >= headSize {
				le.PutUint32(frame, uint32(frame[0])|uint32(i+1)<<8)
			}
			lane.Frame(frame)
		}
		require.NoError(t, c.e.Close())
		for _, h := range handles {
			_, done, _ := c.e.Test(t.Context(), h)
			require.True(t, done)
		}
		require.Equal(t, make([]byte, 200), slices.Concat(memory[:100], memory[200:]))
	})
}
