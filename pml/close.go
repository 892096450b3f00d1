package pml

import (
	"errors"
	"fmt"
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
// Until Close, the engine tells whoever else connects that it has finished.
func (e *Engine) Drain() {
	e.lock()
	defer e.unlock()
	if e.phase != running {
		return
	}
	defer e.enter().leave()
	if e.cfg.Strict {
		e.auditLeftovers()
	}
	e.phase = draining
	for _, c := range e.comms {
		c.err = errCommClosed
	}
	clear(e.comms)
	e.requests.eachActive(func(r *request) {
		if r.state == posted {
			e.cancel(r, errCommClosed)
		}
	})
	e.unexpected.each(func(m *message) {
		e.unexpected.remove(m)
		e.discard(m, declineClosed, 0)
	})
	e.waitUntil(func() bool { return e.active == 0 })

	e.phase = leaving
	for _, p := range e.known {
		if p.best != nil {
			p.sayBye()
		}
	}
	e.waitUntil(func() bool {
		for _, p := range e.known {
			if p.best != nil && p.err == nil || p.controls.Len() > 0 {
				return false
			}
		}
		return true
	})
}

func (e *Engine) waitUntil(done func() bool) {
	for e.closer = e.newWaiter(); !done(); e.closer.ready = false {
		e.await(nil, e.closer) //nolint:staticcheck // closing cannot be given up
	}
	e.closer = nil
}

// nudgeCloser has Drain look at its condition again.
func (e *Engine) nudgeCloser() {
	if e.closer != nil {
		e.closer.ready = true
		e.rouse(e.closer)
	}
}

func (p *peer) sayBye() { p.send(control{kind: kindBye}) }

// onBye fails the receives that would wait for ever. The peer still declines our offers.
func (p *peer) onBye() {
	p.err = errPeerClosed
	p.e.requests.eachActive(func(r *request) {
		if r.peer == p && r.state == posted {
			p.e.cancel(r, p.err)
		}
	})
	p.e.failWildcards(p, false)
	p.e.nudgeCloser()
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
	e.lock()
	if e.phase == closed {
		e.mu.Unlock()
		return nil
	}
	e.phase = closed
	for _, c := range e.comms {
		c.err = errCommClosed
	}
	clear(e.comms)
	var errs []error
	for _, m := range e.modules {
		errs = append(errs, m.Close())
		m.memory = nil // its registrations have gone with it
	}
	e.modules = nil
	for _, p := range e.known {
		p.lanes = nil
		p.lose(errors.New("this rank has closed its world"))
	}
	e.requests.eachActive(func(r *request) { e.cancel(r, errCommClosed) })
	for e.runnable.Len() > 0 {
		e.advance(e.runnable.Pop())
	}
	e.timer.Stop()
	close(e.stop)
	e.mu.Unlock()
	e.running.Wait()
	return errors.Join(errs...)
}
