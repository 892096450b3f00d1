package pml

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

type phase uint8

const (
	running  phase = iota
	draining       // sends finish, and nothing starts
	leaving        // peers are told, and are waited for
	closed
)

var errPeerClosed = fmt.Errorf("%w: it has closed its world", ErrPeerLost)

// Drain closes every communicator, cancels unmatched receives, and lets all other
// operations finish. It returns when each connected peer has drained too, or is lost;
// a peer of another job need only have heard of it.
// Until Close, the engine tells whoever else connects that it has finished. Meanwhile
// receives that were freed can still be matched, and communicators that linger still work.
func (e *Engine) Drain() {
	defer e.leave(e.enter())
	if e.phase != running {
		return
	}
	if e.cfg.Strict {
		e.requests.auditLeftovers()
	}
	e.phase = draining
	e.comms.closeAll()
	e.requests.eachActive(func(r *request) {
		unmatched := r.state == posted || r.state == reserved
		if unmatched && (r.freed || r.comm.lingersIn(r.node.key.context)) {
			return
		}
		r.drained = true
		if e.undrained++; unmatched {
			r.cancel(errCommClosed)
		}
	})
	e.progress.waitUntil(func() bool { return e.undrained == 0 && len(e.comms.relays) == 0 })
	if e.phase == closed {
		return
	}

	e.phase = leaving
	for _, p := range e.peers.all {
		if p.best != nil {
			p.send(control{kind: kindBye})
		}
	}
	e.progress.waitUntil(func() bool {
		for _, p := range e.peers.all {
			if p.best != nil && p.err == nil || p.controls.Len() > 0 {
				return false
			}
		}
		return true
	})
}

// tellDrain is for a request that is ending.
func (r *request) tellDrain() {
	if r.drained {
		r.drained = false
		r.e.undrained--
	}
	r.e.progress.signalCloser()
}

func (t *comms) closeAll() {
	for len(t.agreeing) > 0 {
		t.agreeing[0].end(errCommClosed)
	}
	for _, id := range slices.Sorted(maps.Keys(t.known)) {
		if c := t.known[id]; c.lingers && t.e.phase != closed {
			c.dropUnwanted()
		} else {
			c.close()
			c.takeEarlyFrames()
		}
	}
}

func (p *progress) waitUntil(done func() bool) {
	for p.closer = p.newWaiter(true); !done(); p.closer.ready = false {
		p.wait(nil, p.closer) //nolint:staticcheck // closing cannot be given up
	}
	p.closer = nil
}

// onBye fails the receives that would wait for ever. The peer still rejects each RTS of ours.
func (p *peer) onBye() {
	p.err = errPeerClosed
	p.e.requests.eachActive(func(r *request) {
		if r.peer == p && r.state == posted && r.waitsInVain() {
			r.cancel(p.err)
		}
	})
	p.failWildcards()
	p.e.comms.reviewAgreements()
	p.e.progress.signalCloser()
	if p.name.Job != p.e.cfg.Self.Job {
		// Its Drain would otherwise last as long as this job does.
		p.lose(p.err)
	}
}

// Close stops the engine and closes its modules. Without Drain before it, peers find
// this rank lost, and its own operations fail.
func (e *Engine) Close() error {
	e.keeping.Lock()
	defer e.keeping.Unlock()
	e.progress.lock()
	if e.phase == closed {
		e.progress.unlock()
		return nil
	}
	e.phase = closed
	e.comms.closeAll()
	var errs []error
	for _, m := range e.progress.modules {
		errs = append(errs, m.Close())
		m.memory = nil // its registrations have gone with it
	}
	e.unpinExposures()
	for _, p := range e.peers.all {
		p.lanes = nil
		p.lose(errors.New("this rank has closed its world"))
	}
	e.requests.eachActive(func(r *request) { r.cancel(errCommClosed) })
	for e.scheduler.runnable.first != nil {
		e.scheduler.resume()
	}
	e.requests.each(func(r *request) {
		if r.persistent && r.run != nil {
			r.run.deregister()
		}
	})
	clear(e.comms.relays)
	e.progress.signalCloser()
	e.progress.stopBackground()
	return errors.Join(errs...)
}
