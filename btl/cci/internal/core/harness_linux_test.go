package core

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/cci/internal/link"
	"github.com/rankwire/rankwire/internal/platform"
)

const patience = 30 * time.Second

func loopback() netip.Addr { return netip.MustParseAddr("127.0.0.1") }

// world is the endpoints of one test, on one transport.
type world struct {
	*testing.T
	protocol string // as package net names it
	nodes    []*node
}

func onBoth(t *testing.T, test func(w *world)) {
	for _, protocol := range []string{"tcp", "udp"} {
		if protocol == "udp" && platform.Portable {
			continue
		}
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			w := &world{T: t, protocol: protocol}
			t.Cleanup(func() {
				var closing sync.WaitGroup
				for _, n := range w.nodes {
					closing.Go(func() { assert.NoError(t, n.Close()) })
				}
				closing.Wait()
			})
			test(w)
		})
	}
}

type node struct {
	*Endpoint
	at       netip.AddrPort
	stopped  bool   // it is not polled
	reject   []byte // the reason, if it rejects
	requests int
	accepted []*events
}

func (w *world) open(change ...func(*Config)) *node {
	n := new(node)
	cfg := Config{
		Config: btl.Config{
			Self:   btl.Name{Job: 1, Rank: int32(len(w.nodes))},
			Secret: func(uint64) []byte { return []byte("secret") }, Wake: func() {},
		},
		Network: link.NewTCP, MaxSend: 64 << 10, Keepalive: time.Minute, Request: n.request,
	}
	if w.protocol == "udp" {
		cfg.Network = link.NewUDP
	}
	for _, f := range change {
		f(&cfg)
	}
	var err error
	n.Endpoint, err = Open(cfg)
	require.NoError(w, err)
	w.nodes = append(w.nodes, n)
	n.at, err = n.Listen(loopback())
	require.NoError(w, err)
	return n
}

func (n *node) request(btl.Name, []byte) (Handler, []byte) {
	if n.requests++; n.reject != nil {
		return nil, n.reject
	}
	n.accepted = append(n.accepted, new(events))
	return n.accepted[len(n.accepted)-1], []byte("welcome")
}

func (w *world) until(what string, cond func() bool) {
	w.Helper()
	for start := time.Now(); !cond(); {
		if time.Since(start) > patience {
			w.Fatalf("waited %v for %s", patience, what)
		}
		busy := false
		for _, n := range w.nodes {
			busy = !n.stopped && n.Poll() || busy
		}
		if !busy {
			time.Sleep(20 * time.Microsecond)
		}
	}
}

// dial waits for the outcome of a request to the node, sent to the given address.
func (w *world) dial(from, to *node, at netip.AddrPort, payload []byte) *events {
	w.Helper()
	e := new(events)
	_, err := from.Connect(to.cfg.Self, loopback(), at, payload, e)
	require.NoError(w, err)
	w.until("the answer", func() bool { return e.Conn != nil || e.closed > 0 })
	return e
}

func (w *world) connect(from, to *node, at netip.AddrPort) (a, b *events) {
	w.Helper()
	a = w.dial(from, to, at, nil)
	require.NoError(w, a.cause)
	return a, to.accepted[len(to.accepted)-1]
}

func (w *world) pair() (a, b *events) {
	from, to := w.open(), w.open()
	return w.connect(from, to, to.at)
}

func (w *world) send(e *events, message []byte) {
	w.Helper()
	w.until("room to send", func() bool {
		space, err := e.Reserve(len(message))
		if err != nil {
			require.ErrorIs(w, err, btl.ErrBusy)
			return false
		}
		copy(space, message)
		e.Commit(false)
		return true
	})
}

// converse shows that a connection works in both directions.
func (w *world) converse(a, b *events) {
	w.Helper()
	for range 2 {
		b.messages = nil
		w.send(a, []byte("still there?"))
		w.until("a message", func() bool { return len(b.messages) > 0 || b.closed > 0 })
		require.Equal(w, [][]byte{[]byte("still there?")}, b.messages, "closed with %v", b.cause)
		a, b = b, a
	}
}

// run starts operations, and returns their outcomes.
func (w *world) run(e *events, ops ...RMA) []error {
	w.Helper()
	e.outcomes = nil
	for _, op := range ops {
		require.NoError(w, e.Start(op))
	}
	w.until("the operations", func() bool { return len(e.outcomes) == len(ops) })
	return e.outcomes
}

// events records what happens to one connection.
type events struct {
	*Conn
	payload   []byte
	messages  [][]byte
	onMessage func([]byte) // takes the place of messages
	outcomes  []error
	closed    int
	cause     error
}

func (e *events) Connected(c *Conn, payload []byte) { e.Conn, e.payload = c, bytes.Clone(payload) }
func (e *events) Completed(_ uint64, err error)     { e.outcomes = append(e.outcomes, err) }
func (e *events) Writable()                         {}
func (e *events) Closed(err error)                  { e.closed, e.cause = e.closed+1, err }

func (e *events) Message(message []byte) {
	if e.onMessage != nil {
		e.onMessage(message)
	} else {
		e.messages = append(e.messages, bytes.Clone(message))
	}
}

func noise(seed, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(b)
	return b
}
