package lanes

import (
	"fmt"
	"slices"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/cci/internal/core"
	"github.com/rankwire/rankwire/btl/cci/internal/netif"
	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

const (
	maxRDMA = 1 << 30
	// The latencies only rank lanes: after shared memory and RDMA, loopback first.
	loopbackLatency = 5 * time.Microsecond
	networkLatency  = 25 * time.Microsecond
)

// lane is a core.Handler and, once announced, a btl.Endpoint with btl.RDMA.
type lane struct {
	peer    *peer
	pair    netif.Pair
	conn    *core.Conn
	attempt attempt     // zero unless we dialled it and it is not announced
	handler btl.Handler // nil until announced
	chosen  bool        // announced, and not closed by the engine
	limits  btl.Limits
}

func (l *lane) live() bool { return l.chosen }

func (l *lane) Connected(c *core.Conn, payload []byte) {
	l.conn = c
	p, cfg := l.peer, &l.peer.module.cfg
	theirs, err := wire.ParseLane(payload)
	if err != nil || p.weDecide() && p.has(l.pair) {
		c.Close()
		return
	}
	l.limits = btl.Limits{
		MaxPayload: c.MaxSend(), EagerLimit: int(min(int64(cfg.EagerLimit), theirs.EagerLimit)), MaxRDMA: maxRDMA,
		Latency: networkLatency, Bandwidth: min(cfg.Host.Bandwidth(l.pair), theirs.Bandwidth),
	}
	if l.pair == (netif.Pair{}) {
		l.limits.Latency = loopbackLatency
	}
	if p.weDecide() {
		_, _ = c.Reserve(0) // a new connection has room
		c.Commit(false)
		l.announce()
	}
}

func (l *lane) announce() {
	p := l.peer
	l.chosen = true
	p.announced(l)
	l.handler = p.module.sink.Connected(p.name, l)
}

func (l *lane) Message(frame []byte) {
	if l.handler == nil {
		l.announce() // this is the word of the rank that decides
		return
	}
	l.handler.Frame(frame)
}

func (l *lane) Completed(id uint64, err error) { l.handler.Done(btl.Op(id), err) }
func (l *lane) Writable()                      { l.handler.Writable() }

func (l *lane) Closed(err error) {
	p := l.peer
	p.lanes = slices.DeleteFunc(p.lanes, func(other *lane) bool { return other == l })
	if l.handler != nil {
		p.gaveUp()
	} else if l.attempt.dial != nil {
		p.failed(l.attempt, err)
	}
	p.forgetIfIdle()
	if l.handler != nil {
		l.handler.Lost(fmt.Errorf("%s: %w", p.module.cfg.Name, err))
	}
}

func (l *lane) Limits() btl.Limits            { return l.limits }
func (l *lane) Reserve(n int) ([]byte, error) { return l.conn.Reserve(n) }
func (l *lane) Commit(flags btl.Flags)        { l.conn.Commit(flags&btl.Batch != 0) }

func (l *lane) Close() {
	l.chosen = false
	l.conn.Close()
	l.peer.gaveUp()
}

func (l *lane) Get(dst, key []byte, offset int, op btl.Op) error {
	return l.start(core.RMA{ID: uint64(op), Local: dst, Offset: offset}, key)
}

func (l *lane) Put(src, key []byte, offset int, op btl.Op) error {
	return l.start(core.RMA{ID: uint64(op), Local: src, Offset: offset, Write: true}, key)
}

func (l *lane) start(op core.RMA, key []byte) (err error) {
	if len(op.Local) > maxRDMA {
		return fmt.Errorf("an operation of %d bytes, where the most is %d: %w", len(op.Local), maxRDMA, btl.ErrTooLarge)
	}
	if op.Key, err = wire.ParseKey(key); err != nil {
		return fmt.Errorf("%w: the key is not one of %s", btl.ErrBounds, l.peer.module.cfg.Name)
	}
	return l.conn.Start(op)
}
