package pml

import "github.com/rankwire/rankwire/btl"

// With Config.Observe, each entry point brackets its work with enter and leave, and each
// request that begins in between gets a note. Without it, every hook is one branch.

// Call follows one call of the program. Its methods run under the engine's lock.
type Call interface {
	// String names the function and its place in the program.
	String() string
	// Started tells of a send that this call has started, other than a step.
	Started(Operation)
	// Ended tells of a send or receive that this call started, and that has succeeded.
	Ended(Operation)
	// Delivered tells of a received message that the program learns of through this
	// call. If the call has been left, the program does not wait for the message.
	Delivered(Operation)
	// Fault tells what Config.Strict has found wrong with an operation that this call started.
	Fault(op Operation, what string)
	// Leave ends the call. One that only looked, and found nothing, is idle.
	Leave(idle bool)
}

// Observe sets Config.Observe, unless it is set.
func (e *Engine) Observe(start func() Call) {
	e.progress.lock()
	defer e.progress.unlock()
	if e.cfg.Observe == nil {
		e.cfg.Observe = start
	}
}

// Kind says what an Operation does.
type Kind uint8

// The kinds of Operation.
const (
	Sending Kind = iota
	Receiving
	Collective // as a whole. Its steps are sends and receives
	Closing    // Drain's wait for a peer
)

// Operation describes a request or a message.
type Operation struct {
	Kind Kind
	// Peer has the Rank AnySource or ProcNull if there is none.
	Peer btl.Name
	Comm uint64
	// Step says that it is part of a collective. Tag then counts the communicator's collectives.
	Step      bool
	Tag, Size int
	// Serial tells a message from the others that go the same way between two ranks.
	Serial uint32
	Path   Path
	// Held says that a small send waits because the receiver's Credit is used up.
	Held    bool
	Matched bool
	// RDMAErrors counts this side's failures of RDMA, whose data went in fragments instead.
	RDMAErrors int
	// OneSided marks RDMA on exposed memory, which is no message. Its Size is 0 if it failed.
	OneSided bool
	// Origin started it. It is nil without Config.Observe.
	Origin Call
}

// call is a pointer, so that an entry point keeps and tests just one word.
type call struct {
	Call
	left, idle bool
}

// note is what is known of an observed request.
type note struct {
	origin     *call
	collector  *call // the latest call to ask for the result
	method     Method
	rdmaErrors int
	delivered  bool
	audit
}

// observeBegin relies on the lock having been held since enter, except for a schedule's steps.
func (r *request) observeBegin() {
	origin := r.e.current
	if r.parent != nil && r.parent.note != nil {
		origin = r.parent.note.origin
	}
	r.note = &note{origin: origin, collector: origin}
	if r.e.cfg.Strict {
		r.auditBegin()
	}
	if r.role == sending && !r.isStep() {
		origin.Started(r.describe())
	}
}

func (r *request) observeEnd() {
	if r.e.cfg.Strict {
		r.auditEnd()
	}
	if !r.carriedMessage() {
		return
	}
	r.note.origin.Ended(r.describe())
	if r.freed || r.watch != nil && r.watch.callback != nil {
		r.observeDelivery()
	}
}

func (r *request) observeCollect() {
	if r.e.cfg.Strict {
		r.auditCollect()
	}
	if r.carriedMessage() {
		r.observeDelivery()
	}
	r.note = nil
}

func (r *request) observeDelivery() {
	if n := r.note; r.role == receiving && !r.isStep() && !n.delivered {
		n.delivered = true
		n.collector.Delivered(r.describe())
	}
}

func (r *request) observeRDMA(err error) {
	if err != nil && r.note != nil {
		r.note.rdmaErrors++
	}
}

func (r *request) carriedMessage() bool {
	return (r.role == sending || r.role == receiving) && r.rank != ProcNull && r.result.Err == nil && !r.note.verifies
}

// isStep reports whether r is a message of a collective.
func (r *request) isStep() bool { return r.role != scheduling && r.node.key.context&collectiveBit != 0 }

func (r *request) describe() Operation {
	op := Operation{
		Kind: Receiving, Peer: btl.Name{Rank: r.rank}, Comm: r.comm.id, Step: r.isStep(), Tag: int(r.node.key.tag),
		Size: r.buf.size(), Serial: r.serial, Matched: r.state == moving || r.state == claimed || r.state == reserved,
	}
	if r.node.key.context&collectiveBit != 0 {
		op.Tag &^= persistentBit
	}
	switch {
	case r.role == scheduling || r.role == voting:
		op.Kind, op.Peer.Rank = Collective, ProcNull
	case r.role == sending || r.role == putting:
		op.Kind = Sending
		op.Held = r.state == announced && !r.synchronous && op.Size <= r.peer.best.EagerLimit
	case r.state == ended && r.result.Err == nil:
		op.Peer.Rank, op.Tag, op.Size = int32(r.result.Source), r.result.Tag, r.result.Stored
	}
	// A source comes off the wire.
	if uint(op.Peer.Rank) < uint(len(r.comm.members)) {
		op.Peer = r.comm.members[op.Peer.Rank]
	}
	if n := r.note; n != nil {
		op.Origin, op.RDMAErrors, op.Path = n.origin.Call, n.rdmaErrors, Path{Eager: n.method == Auto, Method: n.method}
		if p := r.e.peers.byName[op.Peer]; p != nil && p.best != nil {
			op.Path.Module = p.best.module.Name()
		}
	}
	return op
}
