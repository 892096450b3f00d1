package pml

import (
	"runtime"
	"slices"
	"sync"
)

// Pulse is a cheap look at an engine, worked out from what it keeps anyway.
type Pulse struct {
	// Motion changes whenever a frame moves or a receive is posted.
	Motion uint64
	// Watched says that a goroutine is parked, or a request has a channel or a callback.
	Watched bool
	// Transferring says that matched data is on its way, which RDMA moves without frames.
	Transferring bool
	// Joined says that a rank of another job may yet send.
	Joined bool
}

// Pulse does not count as a call of the program.
func (e *Engine) Pulse() Pulse {
	e.progress.lock()
	defer e.progress.unlock()
	pulse := Pulse{Motion: e.matcher.posts, Watched: e.progress.watchers > 0, Transferring: e.requests.moving > 0}
	for _, p := range e.peers.all {
		pulse.Motion += p.sendSeq + p.recvSeq
		pulse.Joined = pulse.Joined || p.name.Job != e.cfg.Self.Job && p.err == nil
	}
	return pulse
}

// Backlog counts the operations that have not ended, apart from the steps of collectives, and the messages that wait for a receive.
func (e *Engine) Backlog() (pending, unmatched int) {
	e.progress.lock()
	defer e.progress.unlock()
	e.requests.eachActive(func(r *request) {
		if r.parent == nil && !r.comm.lingers {
			pending++
		}
	})
	return pending, e.matcher.findNearMisses(nil)
}

// Wait is a goroutine that waits in the engine, or a request whose Done channel is open.
type Wait struct {
	// Stack is as runtime.Callers gives it. It is empty for a channel, and while the goroutine polls.
	Stack   []uintptr
	Channel bool
	For     []Operation
	// Near are unmatched messages that one of its receives would take, but for one of
	// the source, the tag and the communicator.
	Near []NearMiss
}

// NearMiss is a message, and the receive that it nearly fits.
type NearMiss struct{ Message, Receive Operation }

// parking is where a goroutine last parked. It has a lock of its own, so that the
// goroutine need not hold the engine's while it walks its stack.
type parking struct {
	mu    sync.Mutex
	depth int
	stack [20]uintptr
}

// record releases the engine's lock.
func (p *parking) record(engine *progress) {
	p.mu.Lock()
	engine.unlock()
	p.depth = runtime.Callers(4, p.stack[:]) // from the caller of wait
	p.mu.Unlock()
}

func (w *waiter) stack() []uintptr {
	if !w.parked {
		return nil
	}
	w.parking.mu.Lock()
	defer w.parking.mu.Unlock()
	return slices.Clone(w.parking.stack[:w.parking.depth])
}

// Snapshot returns what the program is waiting for, and how many messages are unmatched.
func (e *Engine) Snapshot() (waits []*Wait, unmatched int) {
	e.progress.lock()
	defer e.progress.unlock()
	byWaiter, byChannel := map[*waiter]*Wait{}, map[*request]*Wait{}
	waitOf := func(w *waiter) *Wait {
		if byWaiter[w] == nil {
			byWaiter[w] = &Wait{Stack: w.stack()}
			waits = append(waits, byWaiter[w])
		}
		return byWaiter[w]
	}
	var wanted []wantedReceive
	e.requests.eachActive(func(r *request) {
		if r.role == scheduling {
			return // its steps say more
		}
		held, ops := r, r.waitsFor()
		if r.parent != nil {
			held = r.parent
		}
		var own []*Wait
		for _, w := range held.waiters {
			own = append(own, waitOf(w))
		}
		if own == nil && e.progress.closer != nil && held.drained {
			own = append(own, waitOf(e.progress.closer))
		}
		if own == nil && held.watch != nil && held.watch.done != nil {
			if byChannel[held] == nil {
				byChannel[held] = &Wait{Channel: true}
				waits = append(waits, byChannel[held])
			}
			own = append(own, byChannel[held])
		}
		for _, w := range own {
			w.For = append(w.For, ops...)
		}
		if own != nil && r.state == posted && r.parent == nil && len(wanted) < maxWanted {
			wanted = append(wanted, wantedReceive{r, own[0]})
		}
	})
	for _, p := range e.peers.all {
		if e.progress.closer != nil && e.phase == leaving && p.best != nil && p.err == nil {
			w := waitOf(e.progress.closer)
			w.For = append(w.For, Operation{Kind: Closing, Peer: p.name})
		}
	}
	return waits, e.matcher.findNearMisses(wanted)
}

func (r *request) waitsFor() (ops []Operation) {
	op := r.describe()
	if r.state != agreeing {
		return append(ops, op)
	}
	a := r.agreement()
	for _, rank := range a.awaited {
		op.Kind, op.Step, op.Tag, op.Peer = Receiving, true, int(a.number), r.comm.members[rank]
		ops = append(ops, op)
	}
	return ops
}

// These bound the search for near misses, among what may be millions of messages.
const (
	maxWanted     = 64
	maxNearMisses = 4
)

type wantedReceive struct {
	*request
	wait *Wait
}

func (t *matcher) findNearMisses(wanted []wantedReceive) (unmatched int) {
	found := map[key]bool{}
	t.eachMessage(func(m *message) {
		if m.node.key.context&collectiveBit != 0 {
			return
		}
		if unmatched++; len(found) == maxNearMisses || found[m.node.key] {
			return
		}
		if i := slices.IndexFunc(wanted, func(r wantedReceive) bool { return r.nearlyTakes(m) }); i >= 0 {
			found[m.node.key] = true
			message := Operation{Kind: Sending, Peer: m.from.name, Comm: m.node.key.context, Tag: int(m.node.key.tag), Size: m.size}
			wanted[i].wait.Near = append(wanted[i].wait.Near, NearMiss{message, wanted[i].describe()})
		}
	})
	return unmatched
}

func (r *request) nearlyTakes(m *message) bool {
	k, misses := r.node.key, 0
	for _, fits := range [...]bool{k.context == m.node.key.context, r.peer == nil || r.peer == m.from, k.tag == AnyTag || k.tag == m.node.key.tag} {
		if !fits {
			misses++
		}
	}
	return misses == 1
}
