package lanes

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/cci/internal/core"
	"github.com/rankwire/rankwire/btl/cci/internal/link"
	"github.com/rankwire/rankwire/btl/cci/internal/netif"
	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

// Several connections can compete for one pair of interfaces: both ranks may
// dial, and an interface may have several addresses. The rank with the lesser
// name decides. It keeps the first connection that is made, says so with an
// empty message, and rejects or closes the others.

const (
	duplicate = "those interfaces have a lane already"
	// A path that the peer turned down or dropped is tried again, since the peer
	// may have been overloaded, or not have seen yet that an old lane is closed.
	retries    = 10
	firstRetry = 5 * time.Millisecond
	// A limit of the system, on either side, is waited out for the time of a dial.
	maxLimitPause = 500 * time.Millisecond
)

type peer struct {
	module *Module
	name   btl.Name
	lanes  []*lane // announced or not
	dial   *dial   // nil unless a Dial is in progress
}

// dial is one call of Module.Dial.
type dial struct {
	pending  int  // paths whose outcome is open
	made     bool // a lane was announced, whoever dialled it
	failures []error
}

// attempt is one try at one path.
type attempt struct {
	dial   *dial
	path   netif.Path
	tries  int
	waited time.Duration // for limits
}

func (p *peer) weDecide() bool { return p.module.cfg.Self.Less(p.name) }

func (p *peer) connected() bool { return slices.ContainsFunc(p.lanes, (*lane).live) }

func (p *peer) has(pair netif.Pair) bool {
	return slices.ContainsFunc(p.lanes, func(l *lane) bool { return l.live() && l.pair == pair })
}

func (p *peer) newLane(pair netif.Pair) *lane {
	l := &lane{peer: p, pair: pair}
	p.lanes = append(p.lanes, l)
	return l
}

func limited(errs []error) bool {
	return slices.ContainsFunc(errs, func(err error) bool { return link.LimitOf(err) != 0 })
}

func limitPause(waited time.Duration) time.Duration {
	return min(firstRetry+waited/2, maxLimitPause)
}

func (p *peer) startDial(to wire.Address, paths []netif.Path, skipped []error) {
	p.dial = &dial{pending: 1}
	p.tryAll(attempt{dial: p.dial}, to, paths, skipped)
}

// tryAll starts on the paths once they are all known: looking up a route takes a socket too.
// Until then the look-up counts as one pending path.
func (p *peer) tryAll(a attempt, to wire.Address, paths []netif.Path, skipped []error) {
	m, d := p.module, a.dial
	if limited(skipped) && a.waited < m.ep.DialTime() {
		pause := limitPause(a.waited)
		a.waited += pause
		m.ep.After(pause, func() {
			if d == p.dial {
				paths, skipped := m.cfg.Host.Paths(to)
				p.tryAll(a, to, paths, skipped)
			}
		})
		return
	}
	d.pending, d.failures = d.pending+len(paths), skipped
	for _, a.path = range paths {
		p.try(a)
	}
	p.settle(d)
}

func (p *peer) try(a attempt) {
	m := p.module
	l := p.newLane(a.path.Pair)
	l.attempt = a
	var err error
	if l.conn, err = m.ep.Connect(p.name, a.path.From, a.path.To, m.describe(l.pair), l); err != nil {
		m.ep.After(0, func() { l.Closed(err) }) // the sink may be called only from Poll
	}
}

// failed follows an attempt that made no lane.
func (p *peer) failed(a attempt, err error) {
	var rejected *core.RejectedError
	passing := errors.Is(err, link.ErrEnded) || errors.Is(err, btl.ErrClosed) ||
		errors.As(err, &rejected) && string(rejected.Reply) == duplicate
	pause := firstRetry << a.tries
	if link.LimitOf(err) != 0 {
		passing, pause = a.waited < p.module.ep.DialTime(), limitPause(a.waited)
		a.waited += pause
	} else {
		passing = passing && a.tries < retries
		a.tries++
	}
	if !passing || p.has(a.path.Pair) {
		a.dial.failures = append(a.dial.failures, fmt.Errorf("%v: %w", a.path.To, err))
		p.settle(a.dial)
		return
	}
	p.module.ep.After(pause, func() {
		if a.dial != p.dial || p.has(a.path.Pair) {
			p.settle(a.dial)
		} else {
			p.try(a)
		}
	})
}

// settle closes the account of one path.
func (p *peer) settle(d *dial) {
	if d.pending--; d.pending > 0 || d != p.dial {
		return
	}
	p.dial = nil
	p.forgetIfIdle()
	if m := p.module; !d.made && !m.closed {
		m.sink.Unreachable(p.name, m.unreachable(p.name, d.failures...))
	}
}

// announced follows the choice of l for its pair.
func (p *peer) announced(l *lane) {
	if p.dial != nil {
		p.dial.made = true
	}
	if d := l.attempt.dial; d != nil {
		l.attempt = attempt{}
		p.settle(d)
	}
	p.cancel(func(rival *lane) bool { return rival.pair == l.pair })
}

// gaveUp follows the end of an announced lane. If it was the last, a path that is
// still being tried must neither bring the peer back nor block a new Dial.
func (p *peer) gaveUp() {
	if p.dial != nil && p.dial.made && !p.connected() {
		p.dial = nil
		p.cancel(func(*lane) bool { return true })
	}
}

func (p *peer) cancel(match func(*lane) bool) {
	for _, l := range p.lanes {
		if l.attempt.dial != nil && l.conn != nil && match(l) {
			l.conn.Close()
		}
	}
}

func (p *peer) forgetIfIdle() {
	if len(p.lanes) == 0 && p.dial == nil && p.module.peers.Get(p.name) == p {
		p.module.peers.Delete(p.name)
	}
}
