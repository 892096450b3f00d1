package pml

// Handle names a request by index and generation, so a stale one names nothing. It is never 0.
type Handle uint64

type role uint8

const (
	sending role = iota
	receiving
	probing
	scheduling
)

type state uint8

const (
	unused   state = iota
	inactive       // persistent, and not started
	ended

	queued  // a send, of which nothing has left
	offered // a send, waiting for its match
	posted  // a receive or probe, waiting for a message
	claimed // a receive, matched, whose caller is making room
	moving  // matched: it can no longer be cancelled
	stepped // a schedule that is running
)

func (s state) active() bool { return s > ended }

type request struct {
	handle Handle
	next   *request // in the free list, or the posted one
	operation
	waiters []*waiter
	node    node[request] // its key is a send's too
	transfer
}

// operation is the part of a request that is cleared for each use.
type operation struct {
	state state
	role  role

	synchronous bool // a send that waits for its match
	blocking    bool // a send whose caller waits, so that its frame is not held back
	inQueue     bool // a send with frames yet to write from peer.sends
	elastic     bool // a receive that is claimed, not truncated, by a larger message
	persistent  bool
	freed       bool // the program has let go of it

	rank   int32  // as the caller gave it
	serial uint32 // the number of the message's first frame
	comm   *Comm
	peer   *peer // nil for a wildcard that has not matched
	buf    Buffer
	order  uint64
	result Result

	claim  *message
	parent *request // the schedule that this is a step of
	step   *Step
	staged bool // the step combines, but its message goes to Dst whole first
	run    *run
	watch  *watch
	note   *note
}

// requestPool has its own free list, since the collector empties a sync.Pool.
type requestPool struct {
	all  []*request
	free *request
}

const generation = 1 << 32

func (p *requestPool) get() *request {
	r := p.free
	if r == nil {
		return p.grow()
	}
	p.free = r.next
	return r
}

func (p *requestPool) grow() *request {
	r := &request{handle: generation | Handle(len(p.all))}
	r.node.owner = r
	p.all = append(p.all, r)
	return r
}

func (p *requestPool) put(r *request) {
	r.operation = operation{}
	if r.handle += generation; r.handle < generation {
		r.handle += generation
	}
	r.next, p.free = p.free, r
}

func (p *requestPool) find(h Handle) *request {
	if i := int(uint32(h)); i < len(p.all) && p.all[i].handle == h && p.all[i].state != unused {
		return p.all[i]
	}
	return nil
}

// eachActive serves the rare events, such as a lost peer, so that no index slows the common ones.
func (p *requestPool) eachActive(visit func(*request)) {
	for _, r := range p.all {
		if r.state.active() {
			visit(r)
		}
	}
}

// begin counts a request as started.
func (e *Engine) begin(r *request, s state) {
	r.state = s
	e.active++
	if e.current != nil {
		e.observeBegin(r)
	}
}

func (e *Engine) startMoving(r *request) {
	if r.state != moving {
		r.state = moving
		e.moving++
	}
}

// end finishes a request that has begun. A failure outranks an earlier truncation,
// which would promise that the buffer is full.
func (e *Engine) end(r *request, err error) {
	if err != nil {
		r.result.Err = err
	}
	if r.state == moving {
		e.moving--
	}
	r.state, r.inQueue = ended, false
	e.active--
	if r.note != nil {
		e.observeEnd(r)
	}
	e.signalWaiters(r)
	e.nudgeCloser()
	if r.watch != nil {
		e.notify(r)
	}
	if r.parent != nil {
		e.stepEnded(r)
	} else if r.freed {
		e.requests.put(r)
	}
}

// collect takes the result of a request that is not active, and releases it unless it is persistent.
func (e *Engine) collect(r *request) (Status, error) {
	if r.note != nil {
		e.observeCollect(r)
	}
	status, err := r.outcome()
	if r.persistent {
		r.state = inactive
	} else {
		e.requests.put(r)
	}
	return status, err
}

// cancel ends r with err if it is not matched yet. For an offered send, the receiver decides.
func (e *Engine) cancel(r *request, err error) {
	switch r.state {
	case queued, posted:
		if r.inQueue && r.persistent {
			r.peer.unqueue(r.handle)
		}
		e.abort(r, err)
	case offered:
		if r.retraction == nil {
			r.retraction = err
			r.peer.send(control{kind: kindRetract, sender: r.handle, offset: r.node.key.context, length: r.node.key.packed()})
		}
	case stepped:
		e.failSchedule(r, Result{Source: ProcNull, Err: err})
	}
}

// abort ends a send, receive or probe with err, as soon as no module uses its buffer.
func (e *Engine) abort(r *request, err error) {
	switch {
	case r.state == claimed:
		return // its caller is about to find the peer lost
	case r.state == posted && r.role == probing:
		e.removeProbe(r)
	case r.state == posted:
		e.posted.remove(r)
	case r.rdmaOps > 0:
		r.result.Err = err
		return
	}
	e.endTransfer(r, err)
}
