package core

import (
	"bytes"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/cci/internal/link"
	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

func TestRequestAndReplyCarryPayloads(t *testing.T) {
	onBoth(t, func(w *world) {
		from, to := w.open(), w.open()
		payload := noise(1, wire.MaxConnectPayload)
		assert.Equal(w, "welcome", string(w.dial(from, to, to.at, payload).payload))
		assert.Equal(w, payload, to.accepted[0].payload)
		_, err := from.Connect(to.cfg.Self, loopback(), to.at, append(payload, 0), new(events))
		assert.ErrorIs(w, err, btl.ErrTooLarge)
	})
}

func TestMessageOverTheSmallerMaxIsRefused(t *testing.T) {
	onBoth(t, func(w *world) {
		from, to := w.open(), w.open(func(c *Config) { c.MaxSend = 1000 })
		a, b := w.connect(from, to, to.at)
		for _, e := range []*events{a, b} {
			assert.Equal(w, 1000, e.MaxSend())
			_, err := e.Reserve(1001)
			assert.ErrorIs(w, err, btl.ErrTooLarge)
			assert.ErrorIs(w, e.Start(RMA{Completion: make([]byte, 1001)}), btl.ErrTooLarge)
		}
		w.converse(a, b)
	})
}

func TestRejectEndsBothSidesEvenIfLostOrRepeated(t *testing.T) {
	for name, copies := range map[string][]int{"once": {1}, "lost": {0, 0, 1}, "repeated": {3}} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(w *world) {
				from, to := w.open(), w.open()
				to.reject = []byte("no room")
				seen := 0
				e := w.dial(from, to, w.relay(to.at, func(kind wire.Kind) int {
					if kind != wire.KindAnswer {
						return 1
					}
					seen++
					return copies[min(seen, len(copies))-1]
				}), nil)
				if w.protocol == "tcp" && name == "lost" {
					assert.ErrorIs(w, e.cause, link.ErrEnded)
				} else {
					assert.Equal(w, &RejectedError{Reply: to.reject}, e.cause)
				}
				w.until("both sides to let go", func() bool { return from.conns.Len()+to.conns.Len() == 0 })
				assert.Equal(w, 1, e.closed)
				assert.Equal(w, 1, to.requests)
				to.reject = nil
				w.converse(w.connect(from, to, to.at))
			})
		})
	}
}

func TestStrangersAreRefusedBeforeTheirRequestCounts(t *testing.T) {
	onBoth(t, func(w *world) {
		to := w.open(func(c *Config) {
			c.Secret = func(job uint64) []byte { return map[uint64][]byte{1: []byte("secret")}[job] }
		})
		guesser := w.open(func(c *Config) { c.Secret = func(uint64) []byte { return []byte("a guess") } })
		otherJob := w.open(func(c *Config) { c.Self.Job = 2 })
		assert.ErrorIs(w, w.dial(guesser, to, to.at, nil).cause, wire.WrongSecret)
		assert.ErrorIs(w, w.dial(otherJob, to, to.at, nil).cause, wire.WrongSecret)
		assert.ErrorIs(w, w.dial(w.open(), guesser, to.at, nil).cause, wire.WrongRank)
		assert.Zero(w, to.requests)
	})
}

// visit opens a socket to a node, as some other program might.
func (w *world) visit(at netip.AddrPort, say []byte) {
	c, err := net.Dial(w.protocol, at.String())
	require.NoError(w, err)
	w.Cleanup(func() { c.Close() })
	_, err = c.Write(say)
	require.NoError(w, err)
}

// knock leaves a node with a link on which nothing more is said.
func (w *world) knock(at netip.AddrPort) {
	if w.protocol == "udp" {
		w.visit(at, wire.Open{ID: 1, Datagram: 1000, Window: 1}.Append(nil))
	} else {
		w.visit(at, nil)
	}
}

func TestGarbageIsDroppedAndDisturbsNothing(t *testing.T) {
	onBoth(t, func(w *world) {
		from, to := w.open(), w.open()
		a, b := w.connect(from, to, to.at)
		for _, garbage := range [][]byte{
			[]byte("GET / HTTP/1.0\r\n\r\n"), noise(1, 9000), make([]byte, 100),
			{byte(wire.KindRequest), 0xff, 0xff, 0xff}, {byte(wire.KindMessage), 1, 0, 0, 'x'}, {byte(wire.KindWriteData), 1, 0, 0, 'x'},
		} {
			w.visit(to.at, garbage)
		}
		w.converse(w.connect(from, to, to.at)) // the listener takes callers in order
		w.until("the garbage to be dropped", func() bool { return to.conns.Len() == 2 })
		w.converse(a, b)
	})
}

func TestSilentCallersAreBoundedAndKeepNobodyOut(t *testing.T) {
	onBoth(t, func(w *world) {
		from, to := w.open(), w.open()
		for i := range MaxStrangers + 20 {
			w.knock(to.at)
			w.until("the caller to be seen", func() bool { return to.conns.Len() >= min(i+1, MaxStrangers) })
		}
		w.converse(w.connect(from, to, to.at))
		assert.LessOrEqual(w, to.conns.Len(), MaxStrangers+1)
	})
}

func TestSilenceEndsAHandshakeOnEitherSide(t *testing.T) {
	onBoth(t, func(w *world) {
		hasty, stopped := w.open(func(c *Config) { c.Keepalive = 200 * time.Millisecond }), w.open()
		stopped.stopped = true
		assert.ErrorIs(w, w.dial(hasty, stopped, stopped.at, nil).cause, ErrSilent)
		w.knock(hasty.at)
		w.until("the caller to be seen", func() bool { return hasty.conns.Len() == 1 })
		w.until("the caller to be dropped", func() bool { return hasty.conns.Len() == 0 })
	})
}

func TestPeerOfAnotherVersionIsNamedAsSuch(t *testing.T) {
	onBoth(t, func(w *world) {
		newer := wire.VersionNotice()
		newer[len(newer)-1]++
		var at net.Addr
		if w.protocol == "udp" {
			socket, err := net.ListenPacket("udp", "127.0.0.1:0")
			require.NoError(w, err)
			defer socket.Close()
			at = socket.LocalAddr()
			go func() {
				if _, from, err := socket.ReadFrom(make([]byte, 100)); err == nil {
					_, _ = socket.WriteTo(newer, from)
				}
			}()
		} else {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			require.NoError(w, err)
			defer listener.Close()
			at = listener.Addr()
			go func() {
				if c, err := listener.Accept(); err == nil {
					_, _ = c.Write(append([]byte{byte(wire.KindGreeting), byte(len(newer)), 0, 0}, newer...))
					c.Close()
				}
			}()
		}
		n := w.open()
		assert.ErrorIs(w, w.dial(n, n, netip.MustParseAddrPort(at.String()), nil).cause, wire.ErrVersion)
	})
}

func TestKeepaliveHoldsAnIdlePeerAndLosesASilentOne(t *testing.T) {
	onBoth(t, func(w *world) {
		const keepalive = 400 * time.Millisecond
		from, to := w.open(), w.open(func(c *Config) { c.Keepalive = keepalive })
		// The handshake has the same bound, which a loaded machine may miss.
		var a *events
		for a = w.dial(from, to, to.at, nil); a.Conn == nil; {
			a = w.dial(from, to, to.at, nil)
		}
		b := to.accepted[len(to.accepted)-1]
		idle := a.out.Sent()
		w.until("twice the keepalive time in keepalives", func() bool { return a.out.Sent()-idle >= 2*beats*wire.HeaderSize })
		w.converse(a, b)

		from.stopped = true
		w.until("the loss", func() bool { return b.closed > 0 })
		assert.ErrorIs(w, b.cause, ErrSilent)
	})
}

// watchedNetwork fails the test if a link is used after its Close.
type watchedNetwork struct {
	link.Network
	t *testing.T
}

type watchedLink struct {
	link.Link
	t      *testing.T
	closed bool
}

func (n watchedNetwork) Dial(from netip.Addr, to netip.AddrPort) (link.Link, error) {
	l, err := n.Network.Dial(from, to)
	return &watchedLink{Link: l, t: n.t}, err
}

func (l *watchedLink) use() link.Link {
	assert.False(l.t, l.closed, "a closed link was used")
	return l.Link
}

func (l *watchedLink) Flush()           { l.use().Flush() }
func (l *watchedLink) Undelivered() int { return l.use().Undelivered() }
func (l *watchedLink) Close()           { l.use().Close(); l.closed = true }

func TestTimersNeverTouchAReleasedConnection(t *testing.T) {
	onBoth(t, func(w *world) {
		to := w.open()
		from := w.open(func(c *Config) {
			open := c.Network
			c.Network = func(clock *link.Clock) (link.Network, error) {
				n, err := open(clock)
				return watchedNetwork{n, w.T}, err
			}
		})
		var all []*events
		for polls := range 12 { // closes at every stage, with that stage's timers pending
			e := new(events)
			all = append(all, e)
			c, err := from.Connect(to.cfg.Self, loopback(), to.at, nil, e)
			require.NoError(w, err)
			w.until("some polls", func() bool { polls--; return polls < 0 })
			if e.Conn != nil {
				w.send(e, bytes.Repeat([]byte{1}, 5000))
			}
			c.Close()
		}
		w.until("the release", func() bool { return from.conns.Len() == 0 })
		expired := false
		from.After(lingerTime, func() { expired = true })
		w.until("their timers' time to pass", func() bool { return expired })
		for _, e := range all {
			assert.Equal(w, 1, e.closed)
		}
	})
}
