package cci_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/cci"
	"github.com/rankwire/rankwire/btl/cci/ccitls"
	"github.com/rankwire/rankwire/btl/cci/internal/wire"
	"github.com/rankwire/rankwire/internal/psk"
)

// witness is an end that keeps what it is told.
type witness struct {
	end
	frames [][]byte
	err    error
}

func (w *witness) Connected(_ btl.Name, ep btl.Endpoint) btl.Handler { w.lane = ep; return w }
func (w *witness) Unreachable(_ btl.Name, err error)                 { w.err = err }
func (w *witness) Lost(err error)                                    { w.err = err }

func (w *witness) Frame(frame []byte) bool {
	w.frames = append(w.frames, bytes.Clone(frame))
	return false
}

// witnesses opens a dialler and a listener, and returns a wait that polls both.
func witnesses(t *testing.T, opens ...opener) (from, to *witness, until func(func() bool)) {
	both := []*witness{{}, {}}
	for i, w := range both {
		var err error
		w.module, err = opens[i](config(int32(i)), cci.Options{Include: []string{"lo"}})
		require.NoError(t, err)
	}
	t.Cleanup(func() {
		var closing sync.WaitGroup
		for _, w := range both {
			closing.Go(func() { assert.NoError(t, w.module.Close()) })
		}
		closing.Wait()
	})
	return both[0], both[1], func(cond func() bool) {
		require.Eventually(t, func() bool {
			for _, w := range both {
				w.module.Poll(w)
			}
			return cond()
		}, 30*time.Second, time.Millisecond)
	}
}

// through returns a module's address, changed so that each dialler reaches serve instead.
func through(t *testing.T, m btl.Module, serve func(dialler net.Conn, listener netip.AddrPort)) []byte {
	address, err := wire.ParseAddress(m.Address())
	require.NoError(t, err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { l.Close() })
	listener := address.Listeners[0].At
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			serve(conn, listener)
			conn.Close()
		}
	}()
	address.Listeners[0].At = netip.MustParseAddrPort(l.Addr().String())
	return address.Append(nil)
}

// flipper inverts one bit of what passes it, once countdown has been set and so many bytes have passed.
type flipper struct {
	io.Reader
	countdown *atomic.Int64
}

func (f flipper) Read(b []byte) (int, error) {
	n, err := f.Reader.Read(b)
	if at := f.countdown.Load(); at > 0 && f.countdown.Add(-int64(n)) <= 0 {
		b[at-1] ^= 1
	}
	return n, err
}

func TestAlteredByteEndsAnEncryptedLaneAndPassesAPlainOne(t *testing.T) {
	payload := bytes.Repeat([]byte("payload "), 5000)
	for name, open := range map[string]opener{"tls": ccitls.Open, "tcp": cci.OpenTCP} {
		t.Run(name, func(t *testing.T) {
			from, to, until := witnesses(t, open, open)
			var countdown atomic.Int64
			require.NoError(t, from.module.Dial(btl.Name{Rank: 1}, through(t, to.module, func(front net.Conn, listener netip.AddrPort) {
				if back, err := net.Dial("tcp", listener.String()); err == nil {
					defer back.Close()
					go func() {
						_, _ = io.Copy(front, back)
						front.Close()
					}()
					_, _ = io.Copy(back, flipper{front, &countdown})
				}
			})))
			until(func() bool { return from.lane != nil && to.lane != nil })
			countdown.Store(30_000)
			frame, err := from.lane.Reserve(len(payload))
			require.NoError(t, err)
			copy(frame, payload)
			from.lane.Commit(0)
			until(func() bool { return len(to.frames) > 0 || to.err != nil && from.err != nil })
			if name == "tcp" {
				assert.Len(t, to.frames[0], len(payload))
				assert.False(t, bytes.Equal(payload, to.frames[0]))
				return
			}
			assert.Empty(t, to.frames)
			assert.ErrorContains(t, to.err, "altered on its way")
		})
	}
}

func TestEncryptingAndPlainModulesDoNotDialEachOther(t *testing.T) {
	a, b, _ := witnesses(t, ccitls.Open, cci.OpenTCP)
	for _, err := range []error{a.module.Dial(btl.Name{Rank: 1}, b.module.Address()), b.module.Dial(btl.Name{}, a.module.Address())} {
		assert.ErrorIs(t, err, btl.ErrUnreachable)
		assert.ErrorContains(t, err, "only one of the two ranks encrypts")
	}
}

func TestEncryptingDiallerNamesWhatTheGreetingShows(t *testing.T) {
	brief := func(cfg btl.Config, opt cci.Options) (btl.Module, error) {
		opt.Keepalive = 200 * time.Millisecond // also the time for which a limit is waited out
		return ccitls.Open(cfg, opt)
	}
	for want, greeting := range map[string][]byte{
		"at the peer, the process is out of file descriptors": wire.Greeting{Limit: wire.LimitDescriptors}.Record(),
		"malformed": []byte("SSH-2.0-Some\r\n"),
	} {
		require.Eventually(t, func() bool { // a loaded machine may let so brief a dial run out
			from, to, until := witnesses(t, brief, brief)
			assert.NoError(t, from.module.Dial(btl.Name{Rank: 1}, through(t, to.module, func(conn net.Conn, _ netip.AddrPort) { _, _ = conn.Write(greeting) })))
			until(func() bool { return from.err != nil })
			return strings.Contains(from.err.Error(), want)
		}, 30*time.Second, time.Millisecond, want)
	}
}

// BenchmarkEncryptedBandwidth streams over loopback, in turns through a lane and through a bare
// tls.Conn, so that a change in the machine's load reaches both.
func BenchmarkEncryptedBandwidth(b *testing.B) {
	const turn = 32 << 20
	for name, size := range map[string]int{"frames=64KiB": 64 << 10, "get=1MiB": 1 << 20, "get=16MiB": 16 << 20} {
		b.Run(name, func(b *testing.B) {
			src, dst := bytes.Repeat([]byte{1}, size), make([]byte, size)
			ways := [2]func(count int){laneStream(b, dst, src), bareStream(b, dst, src)}
			var spent [2]time.Duration
			for b.Loop() {
				for i, stream := range ways {
					start := time.Now()
					stream(turn / size)
					spent[i] += time.Since(start)
				}
			}
			b.ReportMetric(float64(b.N)*turn/1e6/spent[0].Seconds(), "lane-MB/s")
			b.ReportMetric(float64(b.N)*turn/1e6/spent[1].Seconds(), "bare-MB/s")
			b.ReportMetric(spent[1].Seconds()/spent[0].Seconds(), "lane/bare")
		})
	}
}

// laneStream moves src to dst as the engine would: in a frame if it fits one, and otherwise by Get.
func laneStream(b *testing.B, dst, src []byte) func(count int) {
	p := connect(b, ccitls.Open, 0, 0)
	from, to := &p[0], &p[1]
	to.into = dst
	_, key, err := from.module.(btl.Memory).Register(src, nil)
	require.NoError(b, err)
	eager := len(src) <= to.lane.Limits().MaxPayload
	return func(count int) {
		ctx, stop := context.WithCancel(b.Context())
		var sender sync.WaitGroup
		defer sender.Wait()
		defer stop()
		sender.Go(func() {
			for sent := 0; ctx.Err() == nil; {
				if eager && sent < count {
					if frame, err := from.lane.Reserve(len(src)); err == nil {
						copy(frame, src)
						from.lane.Commit(btl.Batch)
						sent++
						continue
					}
				}
				if !from.module.Poll(from) {
					runtime.Gosched()
				}
			}
		})
		for i := 0; !eager && i < count; i++ {
			require.NoError(b, to.lane.(btl.RDMA).Get(dst, key, 0, btl.Op(i)))
		}
		for to.events = 0; to.events < count && !to.lost; {
			if !to.module.Poll(to) {
				runtime.Gosched()
			}
		}
		require.False(b, to.lost)
	}
}

func bareStream(b *testing.B, dst, src []byte) func(count int) {
	secret := []byte("secret")
	server, err := psk.NewServer(func(uint64) []byte { return secret })
	require.NoError(b, err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	defer l.Close()
	near, err := net.Dial("tcp", l.Addr().String())
	require.NoError(b, err)
	far, err := l.Accept()
	require.NoError(b, err)
	b.Cleanup(func() { assert.NoError(b, errors.Join(near.Close(), far.Close())) })
	var to *tls.Conn
	var other sync.WaitGroup
	other.Go(func() { to, _, _ = server.Accept(far) }) // if it fails, so does the client
	from, err := psk.Client(near, 0, secret)
	require.NoError(b, err)
	other.Wait()
	return func(count int) {
		defer other.Wait()
		other.Go(func() {
			for range count {
				_, _ = from.Write(src) // if it fails, so does the reader
			}
		})
		for range count {
			_, err := io.ReadFull(to, dst)
			require.NoError(b, err)
		}
	}
}
